//! What a call owns while it runs: its own count of a port, queue or server.
//!
//! A call that is cancelled or jumped out of runs no destructor, so each count is listed in its
//! frame.

use std::ops::Deref;

use crate::frame::{self, Listing};
use ibmad_engine::memory::Arc;
use ibmad_engine::port::{Queue, Server};
use ibmad_engine::process::FrameId;
use ibmad_engine::umad::Umad;

/// `struct ibmad_port`.
pub type Port = ibmad_engine::port::Port<Umad>;

/// An object that a call can hold.
pub trait Holdable {
    /// Gives up what a call that will never return has of the object's port.
    fn abandon_calls(&self, _: FrameId) {}
}

impl Holdable for Port {
    fn abandon_calls(&self, frame: FrameId) {
        self.abandon_calls(frame);
    }
}

impl Holdable for Queue<Umad> {
    fn abandon_calls(&self, frame: FrameId) {
        self.port().abandon_calls(frame);
    }
}

impl Holdable for Server<Umad> {
    fn abandon_calls(&self, frame: FrameId) {
        self.port().abandon_calls(frame);
    }
}

/// A count that lives no longer than the body of its entry point.
pub struct Held<T> {
    /// This comes first, so that the count is off the list before it is dropped.
    listed: Listed,
    object: Arc<T>,
}

struct Listed(Option<Listing>);

impl<T: Holdable> Held<T> {
    pub fn new(object: Arc<T>) -> Self {
        // SAFETY: the count is this `Held`'s, and is taken off the list when that gives it up.
        let listing = unsafe { frame::own(Arc::as_ptr(&object).cast_mut().cast(), give_back::<T>) };
        Self { object, listed: Listed(listing) }
    }

    /// Returns another count, for a result of the call.
    pub fn share(&self) -> Arc<T> {
        Arc::clone(&self.object)
    }

    /// Hands the count to `open`, which may wait before it has made the count's new owner.
    pub fn pass_to<R>(self, open: impl FnOnce(Arc<T>) -> R) -> R {
        let Self { object, listed: _until_it_returns } = self;
        open(object)
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        if let Some(listing) = &self.0 {
            // SAFETY: a `Held` does not outlive the body of its entry point.
            unsafe { listing.withdraw() };
        }
    }
}

/// # Safety
/// `object` is a count of an `Arc<T>` that nothing else will drop.
unsafe fn give_back<T: Holdable>(object: *mut (), frame: FrameId) {
    // SAFETY: the count is this function's, and has this type.
    unsafe { Arc::from_raw(object.cast::<T>()) }.abandon_calls(frame);
}
