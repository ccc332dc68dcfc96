//! How an entry point ends: with its result, or with its failure value and `errno`.

use std::ffi::c_int;
use std::ptr;

use crate::report;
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

/// The same for a call that uses the device, whose success leaves `errno` 0: callers from Go take
/// any other value for failure.
#[inline]
pub fn io_entry<T: FailureValue>(body: impl FnOnce() -> Result<T>) -> T {
    let (value, errno) = match body() {
        Ok(value) => (value, 0),
        Err(error) => (T::VALUE, error.errno() as c_int),
    };
    report::capture_trouble();
    Errno::set_raw(errno);
    value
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
