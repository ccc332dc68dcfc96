//! The locks of a port. The model check swaps in loom's.

#[cfg(not(all(test, feature = "model-check")))]
use std::sync as contended;
use std::sync::PoisonError;

pub use contended::MutexGuard as ContendedGuard;
#[cfg(all(test, feature = "model-check"))]
use loom::sync as contended;
pub use parking_lot::Mutex;

/// The type of the one lock that threads meet at. parking_lot queues its waiters in a table for the whole
/// process, which it allocates on first use, and whose own locks a `fork` can catch. This one is a
/// bare futex.
pub struct ContendedMutex<T>(contended::Mutex<T>);

impl<T> ContendedMutex<T> {
    pub fn new(value: T) -> Self {
        Self(contended::Mutex::new(value))
    }

    /// Poisoning is ignored. No code of the program's runs under this lock, so its panics leave the
    /// state whole, and a destructor that runs during one must still be able to lock.
    pub fn lock(&self) -> ContendedGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
