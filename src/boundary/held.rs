//! A call's own count of a port, queue or server.
//!
//! A cancelled thread runs no destructor of the frames that it leaves, and neither does
//! `siglongjmp`. So each thread lists its counts, and gives back what is left of them when it ends.

use std::cell::Cell;
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::sync::Arc;

use once_cell::race::OnceNonZeroUsize;

use ibmad_engine::port::{Queue, Server};
use ibmad_engine::umad::Umad;

/// `struct ibmad_port`.
pub type Port = ibmad_engine::port::Port<Umad>;

/// More are left only by jumps. The count that makes room is never given back, since its call
/// cannot be told from one that a signal handler has merely interrupted.
const MOST_LISTED: usize = 8;

/// What a program has a handle to.
pub trait OnPort {
    fn port(&self) -> &Port;
}

impl OnPort for Port {
    fn port(&self) -> &Port {
        self
    }
}

impl OnPort for Queue<Umad> {
    fn port(&self) -> &Port {
        self.port()
    }
}

impl OnPort for Server<Umad> {
    fn port(&self) -> &Port {
        self.port()
    }
}

/// The object of a count, and the function that gives the count back.
type Entry = Cell<Option<(*const (), unsafe fn(*const ()))>>;

struct List {
    entries: [Entry; MOST_LISTED],
    next_to_replace: Cell<usize>,
    has_destructor: Cell<bool>,
}

thread_local! {
    static LIST: List = const {
        List {
            entries: [const { Cell::new(None) }; MOST_LISTED],
            next_to_replace: Cell::new(0),
            has_destructor: Cell::new(false),
        }
    };
}

pub struct Held<T> {
    object: Arc<T>,
    entry: *const Entry,
}

impl<T: OnPort> Held<T> {
    pub fn new(object: Arc<T>) -> Self {
        LIST.with(|list| {
            let entry = list.free_entry();
            entry.set(Some((Arc::as_ptr(&object).cast(), give_back::<T>)));
            Self { object, entry }
        })
    }
}

impl<T> Deref for Held<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.object
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        // SAFETY: the entry lasts as long as its thread, and a `Held` cannot leave that thread.
        let entry = unsafe { &*self.entry };
        if entry.get().is_some_and(|(object, _)| object == Arc::as_ptr(&self.object).cast()) {
            entry.set(None);
        }
    }
}

impl List {
    fn free_entry(&self) -> &Entry {
        if !self.has_destructor.replace(true) {
            call_at_thread_exit();
        }
        self.entries.iter().find(|entry| entry.get().is_none()).unwrap_or_else(|| {
            &self.entries
                [self.next_to_replace.replace((self.next_to_replace.get() + 1) % MOST_LISTED)]
        })
    }
}

/// By a key, because a destructor of Rust's own would allocate, and would also run in `exit`.
#[cold]
fn call_at_thread_exit() {
    static KEY_PLUS_ONE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let key = KEY_PLUS_ONE.get_or_try_init(|| {
        let mut key = 0;
        // SAFETY: `key` is a place for the result, and the library is never unloaded.
        match unsafe { libc::pthread_key_create(&mut key, Some(give_all_back)) } {
            0 => Ok(NonZeroUsize::MIN.saturating_add(key as usize)),
            errno => Err(errno),
        }
    });
    if let Ok(key) = key {
        // SAFETY: the key has been created. Its value is never read, but must not be null.
        unsafe { libc::pthread_setspecific((key.get() - 1) as _, std::ptr::dangling()) };
    }
}

extern "C" fn give_all_back(_: *mut c_void) {
    LIST.with(|list| {
        list.has_destructor.set(false);
        for (object, give_back) in list.entries.iter().filter_map(Cell::take) {
            // SAFETY: a listed count has not been dropped, and its frame is gone with the thread.
            unsafe { give_back(object) };
        }
    });
}

/// # Safety
/// `object` is a count of an `Arc<T>` that nothing else will drop.
unsafe fn give_back<T: OnPort>(object: *const ()) {
    // SAFETY: the count is this function's, and has this type.
    unsafe { Arc::from_raw(object.cast::<T>()) }.port().abandon_calls();
}
