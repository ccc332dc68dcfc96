//! A waker on a futex, the one sleep that another thread and a signal can both end.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use nix::sys::time::{TimeSpec, TimeValLike};

use super::ffi;
use crate::error::{Errno, Error, Result};
use crate::transport::Waker;

#[derive(Default)]
pub struct Futex(AtomicU32);

impl Futex {
    fn call(
        &self,
        operation: i32,
        value: u32,
        timeout: Option<&libc::timespec>,
    ) -> nix::Result<()> {
        let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call, and waiting and waking only read them.
        let result =
            unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, timeout) };
        Errno::result(result).map(drop)
    }

    /// Sleeps while the count is `count`. This is a cancellation point, as `poll` is, though a
    /// cancelled thread notices only when it wakes.
    pub fn sleep(&self, count: u32, timeout_ms: i32) -> Result<()> {
        // The wait always has a timeout, because without one SA_RESTART would hide a signal.
        let timeout = TimeSpec::milliseconds(timeout_ms.max(0).into());
        let slept = self.call(libc::FUTEX_WAIT, count, Some(timeout.as_ref()));
        ffi::pthread_testcancel();
        if slept == Err(Errno::EINTR) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Waker for Futex {
    fn count(&self) -> u32 {
        self.0.load(SeqCst)
    }

    fn wake_all(&self) {
        self.0.fetch_add(1, SeqCst);
        let _ = self.call(libc::FUTEX_WAKE, i32::MAX as u32, None);
    }
}
