//! Ports, queues and servers in the program's hands. Its pointer to one is a count of an `Arc`.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::entry::FailureValue;
use super::held::{Held, OnPort};
use ibmad_engine::error::{Error, Result};

/// `T *`: null, or a handle from this library that was not closed before the call began.
#[repr(transparent)]
pub struct Handle<T>(*mut T);

/// `const T *`, with the same rule.
pub type ConstHandle<T> = Handle<T>;

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Handle<T> {
    pub const NULL: Self = Self(null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// A count of the call's own, so that another thread may close the handle meanwhile.
    pub fn hold(self) -> Result<Held<T>>
    where
        T: OnPort,
    {
        if self.is_null() {
            return Err(Error::Invalid);
        }
        // SAFETY: the pointer came from `Arc::into_raw`, and the program still owns that count.
        unsafe {
            Arc::increment_strong_count(self.0);
            Ok(Held::new(Arc::from_raw(self.0)))
        }
    }
}

/// `T *` that changes hands: null, or the program's count, which it gets from an open and does not
/// use again after a close.
#[repr(transparent)]
pub struct OwnedHandle<T>(*mut T);

impl<T> OwnedHandle<T> {
    pub fn new(object: Arc<T>) -> Self {
        Self(Arc::into_raw(object).cast_mut())
    }

    /// Takes back the program's count.
    pub fn reclaim(self) -> Option<Arc<T>> {
        // SAFETY: the pointer came from `Arc::into_raw`, and the program has given that count up.
        (!self.0.is_null()).then(|| unsafe { Arc::from_raw(self.0) })
    }
}

impl<T> FailureValue for OwnedHandle<T> {
    const VALUE: Self = Self(null_mut());
}

/// A handle for the whole process. What it has once held is never closed.
pub struct GlobalHandle<T>(AtomicPtr<T>);

impl<T> GlobalHandle<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn set(&self, handle: OwnedHandle<T>) {
        self.0.store(handle.0, Ordering::Release);
    }

    pub fn get(&self) -> Handle<T> {
        Handle(self.0.load(Ordering::Acquire))
    }
}
