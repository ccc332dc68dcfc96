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
use std::ptr::{self, null_mut};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use ibmad_engine::process::FrameId;
use ibmad_engine::umad::without_cancellation;

/// No call owns more than this: a pair of ports and its struct, or a port, a queue and a reply.
const MOST_OWNED: usize = 4;

/// The kernel kills a thread that causes one of these while it is blocked.
const FAULTS: [Signal; 6] = {
    use Signal::*;
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS]
};

/// Frees an object of a call that will never return.
pub type Release = unsafe fn(*mut (), FrameId);

type Slot = Cell<Option<(*mut (), Release)>>;

struct Frame {
    /// The signals that the program has blocked.
    programs_mask: Cell<SigSet>,
    /// While this is true, signals are blocked, and so this frame's call is the code that runs.
    is_running: Cell<bool>,
    is_interruptible: bool,
    owned: [Slot; MOST_OWNED],
}

/// `struct _pthread_cleanup_buffer` of `<pthread.h>`.
#[repr(C)]
struct CleanupBuffer {
    routine: *const c_void,
    argument: *mut c_void,
    cancel_type: c_int,
    previous: *const CleanupBuffer,
}

type CleanupRoutine = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn _pthread_cleanup_push(
        buffer: *mut CleanupBuffer,
        routine: CleanupRoutine,
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, execute: c_int);
}

/// The chain is searched for this very pointer, since a function may have several addresses.
static CLEAN_UP: CleanupRoutine = clean_up;

/// Runs the body of a call that signals and cancellation may interrupt while it waits.
pub fn run<R>(body: impl FnOnce() -> R) -> R {
    call_through(body, |body| in_frame(true, body))
}

/// Runs the body of a call that must not be left half way, and that never waits for long.
pub fn run_to_the_end<R>(body: impl FnOnce() -> R) -> R {
    call_through(body, |body| in_frame(false, &mut || without_cancellation(&mut *body)))
}

/// Lets a function that is not generic run `body`, so that the library has one copy of it.
fn call_through<R>(body: impl FnOnce() -> R, runner: fn(&mut dyn FnMut())) -> R {
    let (mut body, mut result) = (Some(body), None);
    runner(&mut || result = body.take().map(|body| body()));
    result.expect("the runner calls the body once")
}

#[inline(never)]
fn in_frame(is_interruptible: bool, body: &mut dyn FnMut()) {
    let programs_mask = block_signals();
    if with_running(|_| ()).is_some() {
        return body();
    }
    let frame = Frame {
        programs_mask: programs_mask.into(),
        is_running: true.into(),
        is_interruptible,
        owned: Default::default(),
    };
    let mut buffer = MaybeUninit::uninit();
    // SAFETY: the buffer and the frame stay in place until the buffer is popped, or glibc has run it.
    unsafe {
        _pthread_cleanup_push(
            buffer.as_mut_ptr(),
            CLEAN_UP,
            ptr::from_ref(&frame).cast_mut().cast(),
        )
    };
    body();
    // A signal that has been held back arrives here, while the frame still owns the call's result.
    frame.let_signals_in();
    // SAFETY: the buffer is the latest on the chain, since all later ones have been popped or run.
    unsafe { _pthread_cleanup_pop(buffer.as_mut_ptr(), 0) };
}

/// Runs work that may take long with the program's own signal mask. A handler may jump out of it.
pub fn with_signals(work: &mut dyn FnMut()) {
    let interruptible = |frame: &Frame| {
        frame.is_interruptible.then(|| {
            frame.let_signals_in();
            work();
            frame.programs_mask.set(block_signals());
            frame.is_running.set(true);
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

/// Has `object` released if the running call never returns.
///
/// # Safety
/// Until the call returns or the listing is withdrawn, `release` may be called once with `object`
/// wherever the call can be interrupted.
pub unsafe fn own(object: *mut (), release: Release) -> Option<Listing> {
    let list = |frame: &Frame| {
        let slot = frame.owned.iter().find(|slot| slot.get().is_none())?;
        slot.set(Some((object, release)));
        Some(Listing(slot))
    };
    let listing = with_running(list).flatten();
    debug_assert!(listing.is_some(), "the call has no frame, or no room in it");
    listing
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
        self.is_running.set(false);
        let _ = self.programs_mask.get().thread_set_mask();
    }
}

/// Returns the mask that the thread had.
fn block_signals() -> SigSet {
    let mut signals = SigSet::all();
    FAULTS.into_iter().for_each(|fault| signals.remove(fault));
    signals.thread_swap_mask(SigmaskHow::SIG_BLOCK).expect("the arguments are valid")
}

/// Finds the thread's latest frame on the chain. A thread-local variable would do the same, but
/// after `dlopen` its first use allocates, and ends the process if that fails.
fn with_running<R>(work: impl FnOnce(&Frame) -> R) -> Option<R> {
    extern "C" fn nothing(_: *mut c_void) {}
    let mut probe = MaybeUninit::uninit();
    // SAFETY: the probe is popped while it is in place. Every buffer on the chain belongs to a call
    // that is still under way, and one with our routine has a frame as its argument.
    let frame = unsafe {
        _pthread_cleanup_push(probe.as_mut_ptr(), nothing, null_mut());
        _pthread_cleanup_pop(probe.as_mut_ptr(), 0);
        let latest = (*probe.as_ptr()).previous;
        let mut chain = std::iter::successors(latest.as_ref(), |buffer| buffer.previous.as_ref());
        &*chain.find(|buffer| buffer.routine == CLEAN_UP as *const c_void)?.argument.cast::<Frame>()
    };
    frame.is_running.get().then(|| work(frame))
}

/// glibc calls this before it discards the frame. A second jump can make it call this again.
///
/// # Safety
/// `frame` is the frame of a call that will never go on.
unsafe extern "C" fn clean_up(frame: *mut c_void) {
    let mask = block_signals();
    // SAFETY: the frame is still in place.
    let frame = unsafe { &*frame.cast::<Frame>() };
    // A thread that is cancelled outside a wait gets its own mask back for its cleanup handlers.
    let mask = if frame.is_running.replace(false) { frame.programs_mask.get() } else { mask };
    without_cancellation(|| {
        for (object, release) in frame.owned.iter().rev().filter_map(Cell::take) {
            // SAFETY: the object is listed, so its call still owned it, and it is released only once.
            unsafe { release(object, frame.id()) };
        }
    });
    let _ = mask.thread_set_mask();
}

#[cfg(test)]
mod tests {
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
        let (open, shut) = ([false, true, false], [true, true, false]);
        assert_eq!(run(|| [blocked(), while_waiting(blocked), blocked()]), [shut, open, shut]);
        assert_eq!(run(|| run(|| while_waiting(blocked))), open);
        assert_eq!(run_to_the_end(|| run(|| while_waiting(blocked))), shut);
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
