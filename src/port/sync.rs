//! The lock that ports use.

pub use std::sync::Arc;
use std::sync::PoisonError;
#[cfg(not(all(test, feature = "model-check")))]
use std::sync::{Mutex, MutexGuard};

#[cfg(all(test, feature = "model-check"))]
use loom::sync::{Mutex, MutexGuard};

pub type Guard<'a, T> = MutexGuard<'a, T>;

/// A mutex without poisoning, which cannot happen where a panic aborts.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
