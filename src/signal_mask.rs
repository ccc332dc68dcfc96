//! The signals that a call blocks, and the mask that the program had set.

use std::cell::Cell;
use std::ffi::c_ulong;
use std::ptr;

use libc::sigset_t;

/// Every signal but those of faults: the kernel kills a thread that causes one while it is blocked.
/// glibc leaves out the signals that it needs itself.
pub static BLOCKED: sigset_t = {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let faults =
        1 << SIGSEGV | 1 << SIGBUS | 1 << SIGFPE | 1 << SIGILL | 1 << SIGTRAP | 1 << SIGSYS;
    let mut words = [c_ulong::MAX; size_of::<sigset_t>() / size_of::<c_ulong>()];
    words[0] ^= faults >> 1;
    // SAFETY: a `sigset_t` is an array of such words, in which signal 1 has the lowest bit.
    unsafe { std::mem::transmute(words) }
};

/// Returns [`BLOCKED`] without the signals by which a user ends or stops a program, and without
/// SIGALRM if an alarm is running.
pub fn all_but_those_that_end_a_wait() -> sigset_t {
    use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    let mut signals = BLOCKED;
    // SAFETY: zeros are a timer that is not running, and both pointers are to valid places.
    unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        libc::getitimer(libc::ITIMER_REAL, &mut timer);
        let alarm = (timer.it_value.tv_sec != 0 || timer.it_value.tv_usec != 0).then_some(SIGALRM);
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter().chain(alarm) {
            libc::sigdelset(&mut signals, signal);
        }
    }
    signals
}

/// A thread's signal mask. It is read and written in place, since it has 128 bytes.
pub struct SavedMask(Cell<sigset_t>);

impl Default for SavedMask {
    fn default() -> Self {
        // SAFETY: zeros are the empty set.
        Self(Cell::new(unsafe { std::mem::zeroed() }))
    }
}

impl SavedMask {
    pub fn save_and_block(&self, signals: &sigset_t) {
        // SAFETY: both sets are valid, and nothing else refers to the cell's content.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, self.0.as_ptr()) };
    }

    pub fn copy_from(&self, other: &Self) {
        self.0.set(other.0.get());
    }

    pub fn restore(&self) {
        // SAFETY: the set is valid, and is only read.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.0.as_ptr(), ptr::null_mut()) };
    }
}
