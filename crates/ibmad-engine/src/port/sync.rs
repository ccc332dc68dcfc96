//! The locks of a port. The model check swaps in loom's.

#[cfg(not(all(test, feature = "model-check")))]
use std::sync as contended;
use std::sync::PoisonError;

pub use contended::MutexGuard as ContendedGuard;
#[cfg(all(test, feature = "model-check"))]
use loom::sync as contended;
pub use parking_lot::Mutex;

/// The type of the port's main lock, the only one that threads contend for. It is the standard
/// library's mutex, a bare futex. parking_lot's would queue its waiters in a table for the whole
/// process, which it allocates on first use, and whose own locks may be held during a `fork`.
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

    pub fn try_lock(&self) -> Option<ContendedGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}
