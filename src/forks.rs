//! Counts the process's forks, so that a child can draw TIDs of its own. The handlers only count,
//! which is safe whatever other threads were doing.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use ibmad_engine::process::Forks;

static AS_PARENT: AtomicU32 = AtomicU32::new(0);
static AS_CHILD: AtomicU32 = AtomicU32::new(0);

/// Starts the counting. Threads that get here at once may each do so, which only counts faster.
pub fn watch() {
    extern "C" fn in_parent() {
        AS_PARENT.fetch_add(1, Relaxed);
    }
    extern "C" fn in_child() {
        AS_CHILD.fetch_add(1, Relaxed);
    }
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Relaxed) {
        // SAFETY: the handlers touch only atomics, and the library is never unloaded.
        let failure = unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
        IS_WATCHING.fetch_or(failure == 0, Relaxed);
    }
}

pub fn counted() -> Forks {
    Forks { as_parent: AS_PARENT.load(Relaxed), as_child: AS_CHILD.load(Relaxed) }
}
