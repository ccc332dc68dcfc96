//! The frame of a call from C that uses a port. It decides where that call can be interrupted, and
//! cleans up if the call never returns.
//!
//! A signal handler may jump out of the library, or call it. Neither is safe under a port's lock or
//! inside `malloc`, so a frame blocks the thread's signals, and lets them in only while the call
//! waits or logs. A call that is left there, or by `pthread_cancel`, runs no Rust destructor. So
//! the frame lists what the call owns, and is on glibc's chain of cleanup buffers, which `longjmp`
//! and cancellation both run for the stack frames that they leave (`__pthread_cleanup_upto` and
//! `unwind_stop` in glibc).

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::signal_mask::{self, BLOCKED, SavedMask};
use ibmad_engine::process::FrameId;
use ibmad_engine::umad::without_cancellation;

/// No call owns more objects than this: a pair of ports and its struct, or a server's two counts
/// and a request, and the lock of `stderr` besides.
const MOST_OWNED: usize = 4;

/// Frees an object of a call that will never return.
pub type Release = unsafe fn(*mut (), FrameId);

type Slot = Cell<Option<(*mut (), Release)>>;

struct Frame {
    /// The signals that the program has blocked.
    programs_mask: SavedMask,
    /// While cancellation is switched off for an open, this is the state that the program had set.
    programs_cancel_state: Cell<Option<c_int>>,
    is_interruptible: bool,
    owned: [Slot; MOST_OWNED],
}

/// Room for the `struct _pthread_cleanup_buffer` of `<pthread.h>`: three pointers and an `int`.
type CleanupBuffer = MaybeUninit<[*mut c_void; 4]>;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn _pthread_cleanup_push(
        buffer: *mut CleanupBuffer,
        routine: unsafe extern "C" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, execute: c_int);
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

/// Runs the body of a call that signals and cancellation may interrupt while it waits.
pub fn run<R>(body: impl FnOnce() -> R) -> R {
    call_through(body, |body| in_frame(true, body))
}

/// Runs the body of a call that must not be left half way, and that never waits for long.
pub fn run_to_the_end<R>(body: impl FnOnce() -> R) -> R {
    call_through(body, |body| in_frame(false, &mut || without_cancellation(&mut *body)))
}

/// Runs the opening of a port, within a frame. Signals stay open, since libibumad may wait for a
/// simulator without end, and no other thread knows the port yet. Cancellation is switched off,
/// since the steps pass cancellation points while they hold descriptors and memory.
pub fn while_opening<R>(work: impl FnOnce() -> R) -> R {
    call_through(work, |work| {
        let mut state = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state);
        with_running(|frame| frame.programs_cancel_state.set(Some(state)));
        with_signals(work);
        with_running(|frame| frame.programs_cancel_state.take());
        pthread_setcancelstate(state, &mut 0);
    })
}

/// Runs work, within [`while_opening`], in which ibsim's preload may start its thread. That thread
/// inherits the signal mask. With signals open, it would get a watchdog's signal whenever a frame
/// blocks it. So only those stay open that may have to end the wait for a simulator that is not
/// running.
pub fn while_simulator_starts(work: impl FnOnce()) {
    unsafe extern "C" fn restore(mask: *mut c_void) {
        // SAFETY: the mask stays in place until the buffer has been run.
        unsafe { &*mask.cast::<SavedMask>() }.restore();
    }
    let (mask, mut buffer) = (SavedMask::default(), MaybeUninit::uninit());
    mask.save_and_block(&signal_mask::all_but_those_that_end_a_wait());
    // SAFETY: the buffer and the mask stay in place until the buffer is popped, or glibc has run
    // it.
    unsafe { _pthread_cleanup_push(&raw mut buffer, restore, (&raw const mask).cast_mut().cast()) };
    work();
    // SAFETY: the buffer is the latest on the chain.
    unsafe { _pthread_cleanup_pop(&raw mut buffer, 1) };
}

/// Lets a function that is not generic run `body`, so that the library has one copy of it.
fn call_through<R>(body: impl FnOnce() -> R, runner: fn(&mut dyn FnMut())) -> R {
    let (mut body, mut result) = (Some(body), None);
    runner(&mut || result = body.take().map(|body| body()));
    result.expect("the runner calls the body once")
}

#[inline(never)]
fn in_frame(is_interruptible: bool, body: &mut dyn FnMut()) {
    if with_running(|_| ()).is_some() {
        return body();
    }
    let frame = Frame {
        programs_mask: SavedMask::default(),
        programs_cancel_state: None.into(),
        is_interruptible,
        owned: Default::default(),
    };
    if !frame.shut_signals_out() {
        // Without a frame no wait could let signals in, so the call runs with them open.
        frame.let_signals_in();
        return body();
    }
    let (mut buffer, argument) = (MaybeUninit::uninit(), ptr::from_ref(&frame).cast_mut().cast());
    // SAFETY: the buffer and the frame stay in place until the buffer is popped, or glibc has run
    // it.
    unsafe { _pthread_cleanup_push(&raw mut buffer, clean_up, argument) };
    body();
    // A signal that has been held back arrives here, while the frame still owns the call's result.
    frame.let_signals_in();
    // SAFETY: the buffer is the latest on the chain, since all later ones have been popped or run.
    unsafe { _pthread_cleanup_pop(&raw mut buffer, 0) };
}

/// Runs work that may take long with the program's own signal mask. A handler may jump out of it.
pub fn with_signals(work: &mut dyn FnMut()) {
    let interruptible = |frame: &Frame| {
        frame.is_interruptible.then(|| {
            frame.let_signals_in();
            work();
            frame.shut_signals_out();
        })
    };
    if with_running(interruptible).flatten().is_none() {
        work();
    }
}

/// Returns the frame of the call that this thread is running.
pub fn current() -> Option<FrameId> {
    with_running(Frame::id)
}

/// An object's place on its frame's list.
pub struct Listing(*const Slot);

/// Has `object` released if the running call never returns. Outside a frame it does nothing.
///
/// # Safety
/// Until the call returns or the listing is withdrawn, `release` may be called once with `object`
/// wherever the call can be interrupted.
pub unsafe fn own(object: *mut (), release: Release) -> Option<Listing> {
    let list = |frame: &Frame| {
        let slot = frame.owned.iter().find(|slot| slot.get().is_none());
        debug_assert!(slot.is_some(), "the frame has no room");
        slot.inspect(|slot| slot.set(Some((object, release)))).map(|slot| Listing(slot))
    };
    with_running(list).flatten()
}

impl Listing {
    /// # Safety
    /// The call that made the listing is still under way.
    pub unsafe fn withdraw(&self) {
        // SAFETY: the slot is in that call's frame.
        unsafe { &*self.0 }.set(None);
    }
}

impl Frame {
    fn id(&self) -> FrameId {
        FrameId(ptr::from_ref(self).addr())
    }

    fn let_signals_in(&self) {
        set_running(None);
        self.programs_mask.restore();
    }

    /// This fails only when the process is out of keys or of memory.
    fn shut_signals_out(&self) -> bool {
        self.programs_mask.save_and_block(&BLOCKED);
        set_running(Some(self))
    }
}

/// Returns the key under which each thread has its running frame, which it has only while that
/// frame blocks signals. A thread-local variable would do the same, but after `dlopen` its first
/// use allocates, and ends the process if that fails.
fn key() -> Option<libc::pthread_key_t> {
    static KEY_PLUS_ONE: AtomicUsize = AtomicUsize::new(0);
    let mut new = 0;
    // SAFETY: `new` is a place for the key, which has no destructor and is deleted only if unused.
    unsafe {
        if KEY_PLUS_ONE.load(SeqCst) == 0
            && libc::pthread_key_create(&mut new, None) == 0
            && KEY_PLUS_ONE.compare_exchange(0, new as usize + 1, SeqCst, SeqCst).is_err()
        {
            libc::pthread_key_delete(new);
        }
    }
    KEY_PLUS_ONE.load(SeqCst).checked_sub(1).map(|key| key as _)
}

fn set_running(frame: Option<&Frame>) -> bool {
    let frame = frame.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the key has been created.
    key().is_some_and(|key| unsafe { libc::pthread_setspecific(key, frame.cast()) } == 0)
}

fn with_running<R>(work: impl FnOnce(&Frame) -> R) -> Option<R> {
    // SAFETY: the key's value is null, or a frame of this thread that clears it before it ends.
    unsafe { libc::pthread_getspecific(key()?).cast::<Frame>().as_ref() }.map(work)
}

/// glibc calls this before it discards the frame. A second jump can make it call this again.
///
/// # Safety
/// `frame` is the frame of a call that will never go on.
unsafe extern "C" fn clean_up(frame: *mut c_void) {
    let mask = SavedMask::default();
    mask.save_and_block(&BLOCKED);
    // SAFETY: the frame is still in place.
    let frame = unsafe { &*frame.cast::<Frame>() };
    // A thread that is cancelled outside a wait gets its own mask back for its cleanup handlers.
    with_running(|running| mask.copy_from(&running.programs_mask));
    set_running(None);
    without_cancellation(|| {
        for (object, release) in frame.owned.iter().rev().filter_map(Cell::take) {
            // SAFETY: the object is listed, so its call still owned it, and it is released only
            // once.
            unsafe { release(object, frame.id()) };
        }
    });
    frame.programs_cancel_state.take().map(|state| pthread_setcancelstate(state, &mut 0));
    mask.restore();
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::{SigSet, Signal};

    use super::*;

    fn is_blocked(signal: Signal) -> bool {
        SigSet::thread_get_mask().unwrap().contains(signal)
    }

    fn while_waiting<R>(work: impl FnOnce() -> R) -> R {
        call_through(work, with_signals)
    }

    #[test]
    fn signals_get_in_only_while_a_call_waits_and_the_programs_mask_is_kept() {
        SigSet::from(Signal::SIGUSR2).thread_block().unwrap();
        let blocked = || [Signal::SIGALRM, Signal::SIGUSR2, Signal::SIGSEGV].map(is_blocked);
        assert_eq!(run(|| Signal::iterator().filter(|&signal| !is_blocked(signal)).count()), 6 + 2);
        let (open, shut) = ([false, true, false], [true, true, false]);
        assert_eq!(run(|| [blocked(), while_waiting(blocked), blocked()]), [shut, open, shut]);
        assert_eq!(run(|| run(|| while_waiting(blocked))), open);
        assert_eq!(run_to_the_end(|| run(|| while_waiting(blocked))), shut);
        assert_eq!(run(|| [while_opening(blocked), blocked()]), [open, shut]);
        assert_eq!(blocked(), open);
    }

    #[test]
    fn a_call_from_a_handler_has_a_frame_of_its_own() {
        let (outer, (between, inner), after) =
            run(|| (current(), while_waiting(|| (current(), run(current))), current()));
        assert!(outer.is_some() && inner.is_some() && inner != outer);
        assert_eq!((between, after, current()), (None, outer, None));
    }

    #[test]
    fn a_call_that_is_left_releases_once_what_it_still_owns() {
        unsafe fn count(counter: *mut (), _: FrameId) {
            // SAFETY: the test lists only its counters, which outlive the frame.
            unsafe { *counter.cast::<u32>() += 1 };
        }
        let mut released = [0u32; 2];
        let [kept, withdrawn] = released.each_mut().map(|it| ptr::from_mut(it).cast());
        // SAFETY: the counters outlive the call, which does nothing after the cleanup but return.
        run(|| unsafe {
            own(kept, count);
            own(withdrawn, count).unwrap().withdraw();
            let frame = with_running(|frame| ptr::from_ref(frame).cast_mut()).unwrap();
            clean_up(frame.cast());
            assert!(!is_blocked(Signal::SIGALRM));
            clean_up(frame.cast());
        });
        assert_eq!(released, [1, 0]);
    }
}
