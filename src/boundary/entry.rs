//! How an entry point ends: with its result, or with its failure value and `errno`.

use std::ffi::c_int;
use std::ptr;

use crate::{frame, report};
use ibmad_engine::error::{Errno, Error, Result};

/// The value that a C function returns for failure.
pub trait FailureValue {
    const VALUE: Self;
}

impl FailureValue for c_int {
    const VALUE: Self = -1;
}

impl FailureValue for u32 {
    const VALUE: Self = 0;
}

impl FailureValue for u64 {
    const VALUE: Self = 0;
}

impl FailureValue for () {
    const VALUE: Self = ();
}

impl<T> FailureValue for *mut T {
    const VALUE: Self = ptr::null_mut();
}

impl<T> FailureValue for *const T {
    const VALUE: Self = ptr::null();
}

/// Runs an entry point's body. A failure sets `errno` last, when nothing can overwrite it.
#[inline]
pub fn entry<T: FailureValue>(body: impl FnOnce() -> Result<T>) -> T {
    body().unwrap_or_else(fail)
}

/// Does the same in a frame, which every call needs that takes a port's lock.
pub fn port_entry<T: FailureValue>(body: impl FnOnce() -> Result<T>) -> T {
    frame::run(|| entry(body))
}

/// Does the same for a call that uses the device, whose success leaves `errno` 0: callers from Go
/// take any other value for failure.
pub fn io_entry<T: FailureValue>(body: impl FnOnce() -> Result<T>) -> T {
    let outcome = frame::run(|| {
        let outcome = body();
        report::capture_trouble();
        outcome
    });
    outcome.inspect(|_| Errno::clear()).unwrap_or_else(fail)
}

#[cold]
fn fail<T: FailureValue>(error: Error) -> T {
    error.errno().set();
    T::VALUE
}

#[inline]
pub fn required<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or(Error::Invalid)
}
