//! Ports, queues and servers in the program's hands. Its pointer to one is a count of an `Arc`.

use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::entry::{FailureValue, required};
use super::held::{Held, Holdable};
use crate::frame;
use ibmad_engine::error::Result;
use ibmad_engine::memory::Arc;
use ibmad_engine::process::FrameId;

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

    /// Lends the object to a call that neither waits nor takes the port's lock.
    pub fn get(&self) -> Result<&T> {
        // SAFETY: a handle that is not null is a count that the program still owns.
        required(unsafe { self.0.as_ref() })
    }

    /// Returns a count of the call's own, so that another thread may close the handle meanwhile.
    /// The call must have a frame.
    pub fn hold(self) -> Result<Held<T>>
    where
        T: Holdable,
    {
        self.get()?;
        // SAFETY: the pointer came from `Arc::into_raw`, and the program's count is not dropped
        // here.
        let programs = ManuallyDrop::new(unsafe { Arc::from_raw(self.0) });
        Ok(Held::new(Arc::clone(&programs)))
    }
}

/// `T *` that changes hands: null, or the program's count, which it gets from an open and does not
/// use again after a close.
#[repr(transparent)]
pub struct OwnedHandle<T>(*mut T);

impl<T> OwnedHandle<T> {
    /// Makes the result of an open, which is closed if a signal handler jumps out before it
    /// returns.
    pub fn new(object: Arc<T>) -> Self {
        unsafe fn close<T>(object: *mut (), _: FrameId) {
            // SAFETY: the pointer came from `Arc::into_raw`, and the program has never seen it.
            drop(unsafe { Arc::from_raw(object.cast::<T>()) });
        }
        let object = Arc::into_raw(object).cast_mut();
        // SAFETY: nothing else owns the count until the call has returned it.
        unsafe { frame::own(object.cast(), close::<T>) };
        Self(object)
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Stands for a port, and notes when its descriptor would be closed.
    struct Device<'a>(&'a Cell<bool>);

    impl Holdable for Device<'_> {}

    impl Drop for Device<'_> {
        fn drop(&mut self) {
            self.0.set(true);
        }
    }

    #[test]
    fn a_close_takes_effect_only_when_the_calls_under_way_have_ended() {
        let is_closed = Cell::new(false);
        let programs = frame::run(|| OwnedHandle::new(Arc::new(Device(&is_closed))));
        frame::run(|| {
            let _call = Handle(programs.0).hold().unwrap();
            let mut programs = Some(programs);
            frame::with_signals(&mut || drop(programs.take().and_then(OwnedHandle::reclaim)));
            assert!(!is_closed.get());
        });
        assert!(is_closed.get());
    }
}
