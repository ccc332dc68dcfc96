//! The lock under which a process opens and writes its capture file.
//!
//! It names the process that holds it. So a child that was forked while another thread held it
//! finds it free.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// A process id, or 0.
static HOLDER: AtomicU32 = AtomicU32::new(0);

/// The thread must not be cancelled in `work`, nor run a signal handler there.
pub fn locked<R>(work: impl FnOnce() -> R) -> R {
    let process = std::process::id();
    while HOLDER.swap(process, SeqCst) == process {
        std::thread::sleep(Duration::from_micros(20));
    }
    let result = work();
    HOLDER.store(0, SeqCst);
    result
}
