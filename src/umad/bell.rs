//! A bell on a futex, the one sleep that another thread and a signal can both end.

use std::sync::atomic::{AtomicU32, Ordering::Release};

use super::errno;
use crate::error::{Error, Result};
use crate::transport::Bell;

#[derive(Default)]
pub struct Futex(AtomicU32);

impl Futex {
    fn call(&self, operation: i32, value: u32, timeout: Option<&libc::timespec>) -> libc::c_long {
        let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the word and the timeout outlive the call, and waiting and waking only read them.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.0.as_ptr(),
                operation | libc::FUTEX_PRIVATE_FLAG,
                value,
                timeout,
            )
        }
    }
}

impl Bell for Futex {
    fn ring(&self) {
        self.0.store(1, Release);
        self.call(libc::FUTEX_WAKE, 1, None);
    }

    fn sleep(&self, timeout_ms: i32) -> Result<()> {
        // Always with a timeout: without one, SA_RESTART would hide the signal.
        let timeout_ms = if timeout_ms < 0 { i32::MAX } else { timeout_ms };
        let timeout = libc::timespec {
            tv_sec: (timeout_ms / 1000).into(),
            tv_nsec: (timeout_ms % 1000 * 1_000_000).into(),
        };
        match self.call(libc::FUTEX_WAIT, 0, Some(&timeout)) {
            -1 if errno() == libc::EINTR => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }
}
