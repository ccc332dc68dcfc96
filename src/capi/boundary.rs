//! Pointers on the way in, and `errno` on the way out.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;
use std::{ptr, slice};

use crate::error::{Errno, Error, Result};
use crate::text::Text;

/// The value that a C function returns for failure.
pub trait Failure {
    const VALUE: Self;
}

impl Failure for c_int {
    const VALUE: Self = -1;
}

impl Failure for u32 {
    const VALUE: Self = 0;
}

impl Failure for u64 {
    const VALUE: Self = 0;
}

impl Failure for () {
    const VALUE: Self = ();
}

impl<T> Failure for *mut T {
    const VALUE: Self = ptr::null_mut();
}

impl<T> Failure for *const T {
    const VALUE: Self = ptr::null();
}

/// Runs an entry point's body. A failure sets `errno` last, when nothing can overwrite it.
#[inline(always)]
pub fn entry<T: Failure>(body: impl FnOnce() -> Result<T>) -> T {
    body().unwrap_or_else(fail)
}

/// The same for a call that uses the device, whose success leaves `errno` 0: callers from Go take
/// any other value for failure.
#[inline(always)]
pub fn io_entry<T: Failure>(body: impl FnOnce() -> Result<T>) -> T {
    entry(|| {
        let outcome = body();
        super::report::capture_trouble();
        outcome.inspect(|_| Errno::clear())
    })
}

#[cold]
fn fail<T: Failure>(error: Error) -> T {
    error.errno().set();
    T::VALUE
}

#[inline(always)]
pub fn required<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or(Error::Invalid)
}

/// Hands the program one count of a shared object.
pub fn into_handle<T>(object: Arc<T>) -> *mut T {
    Arc::into_raw(object).cast_mut()
}

/// A count of the call's own, so that another thread may close the handle meanwhile.
///
/// # Safety
/// The pointer rules.
#[inline]
pub unsafe fn hold<T>(handle: *const T) -> Result<Arc<T>> {
    if handle.is_null() {
        return Err(Error::Invalid);
    }
    // SAFETY: a handle is a live pointer from `into_handle`.
    unsafe {
        Arc::increment_strong_count(handle);
        Ok(Arc::from_raw(handle))
    }
}

/// Takes back the program's count.
///
/// # Safety
/// The pointer rules; the program does not use the handle again.
pub unsafe fn reclaim<T>(handle: *const T) -> Option<Arc<T>> {
    // SAFETY: a handle is a live pointer from `into_handle`.
    (!handle.is_null()).then(|| unsafe { Arc::from_raw(handle) })
}

/// # Safety
/// `start` is null, or readable for `len` items while the slice lives.
#[inline]
pub unsafe fn items<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    match start.is_null() {
        _ if len == 0 => Ok(&[]),
        true => Err(Error::Invalid),
        false if len > isize::MAX as usize / size_of::<T>() => Err(Error::Invalid),
        // SAFETY: the caller's promise.
        false => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}

/// # Safety
/// As for [`items`].
#[inline]
pub unsafe fn bytes<'a, T>(start: *const T, len: usize) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { items(start.cast(), len) }
}

/// A payload, where null means none.
///
/// # Safety
/// As for [`items`].
#[inline]
pub unsafe fn payload<'a, T>(start: *const T, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { bytes(start, len) }.unwrap_or_default()
}

/// # Safety
/// `start` is null, or writable for `len` bytes and not otherwise used while the slice lives.
#[inline]
pub unsafe fn bytes_mut<'a, T>(start: *mut T, len: usize) -> Result<&'a mut [u8]> {
    // SAFETY: the caller's promise.
    required((!start.is_null()).then(|| unsafe { slice::from_raw_parts_mut(start.cast(), len) }))
}

/// Copies a result to a buffer, unless that is null.
///
/// # Safety
/// `to` is null, or writable for all of `result`.
#[inline]
pub unsafe fn copy_out<T>(to: *mut T, result: &[u8]) {
    if !to.is_null() {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<u8>().copy_from(result.as_ptr(), result.len()) };
    }
}

/// # Safety
/// The pointer rules.
pub unsafe fn string<'a>(start: *const c_char) -> Option<&'a CStr> {
    // SAFETY: a string is terminated.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) })
}

/// Lets `write` fill a caller's text buffer. A size of 0 or less gets nothing.
///
/// # Safety
/// `buffer` is null, or writable for `size` bytes.
#[inline]
pub unsafe fn write_text(
    buffer: *mut c_char,
    size: c_int,
    write: impl FnOnce(&mut Text) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let buffer = unsafe { bytes_mut(buffer, size.max(0) as usize) }?;
    let mut outcome = Ok(());
    Text::fill(buffer, |text| outcome = write(text));
    outcome
}
