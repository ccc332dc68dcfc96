//! The lock under which a process opens and writes its capture file.
//!
//! The lock holds the id of the process that took it. A child that was forked while another thread
//! held the lock sees its parent's id there, and so treats the lock as free.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// The id of the process that holds the lock, or 0 if none does.
static HOLDER: AtomicU32 = AtomicU32::new(0);

/// Runs `work` while holding the lock.
///
/// The thread must not be cancelled during `work`, nor run a signal handler there, since either
/// could leave the lock taken for good.
pub fn locked<R>(work: impl FnOnce() -> R) -> R {
    let process = std::process::id();
    while HOLDER.swap(process, SeqCst) == process {
        std::thread::sleep(Duration::from_micros(20));
    }
    let result = work();
    HOLDER.store(0, SeqCst);
    result
}
