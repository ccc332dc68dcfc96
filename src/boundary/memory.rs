//! Types for the arguments of C entry points that point to a buffer.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::slice;

use super::entry::required;
use crate::frame;
use ibmad_engine::error::{Error, Result};
use ibmad_engine::proto::class::Data;
use ibmad_engine::text::Text;
use ibmad_engine::umad::{BUFFER_SIZE, Buffer};
use ibmad_engine::wire::{MAD_SIZE, Sink};

/// A `void *` argument that is null or valid for `SIZE` bytes.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Bytes<const SIZE: usize>(*mut c_void);

impl<const SIZE: usize> Bytes<SIZE> {
    pub fn region(self) -> Region {
        Region { start: self.0.cast(), len: SIZE }
    }
}

/// A buffer of the caller's that is no longer than one MAD. If the caller passed null, reading the
/// region gives no bytes and writing it does nothing.
#[derive(Clone, Copy)]
pub struct Region {
    start: *mut u8,
    len: usize,
}

impl Region {
    /// # Safety
    /// While the region is used, `start` is null or readable for `len` bytes, and writable too if
    /// the region is written.
    pub unsafe fn new<T>(start: *const T, len: usize) -> Self {
        Self { start: start.cast_mut().cast(), len }
    }

    /// Returns the pointer that the caller passed, which many entry points return on success.
    pub fn start<T>(self) -> *mut T {
        self.start.cast()
    }

    pub fn required(self) -> Result<Self> {
        required((!self.start.is_null()).then_some(self))
    }

    #[inline]
    pub fn read(self) -> Data {
        let mut data = Data::zeros(if self.start.is_null() { 0 } else { self.len });
        self.read_into(&mut data);
        data
    }

    /// Copies the region to the start of `bytes`, as far as it fits.
    #[inline]
    pub fn read_into(self, bytes: &mut [u8]) {
        if !self.start.is_null() {
            let len = bytes.len().min(self.len);
            // SAFETY: the region is readable, and neither it nor `bytes` is shorter than `len`.
            unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(self.start, len) };
        }
    }

    /// Stores as much of `bytes` as the region holds.
    #[inline]
    pub fn write(self, bytes: &[u8]) {
        if !self.start.is_null() {
            // SAFETY: the region is writable, and no more than its length is copied.
            unsafe { self.start.copy_from(bytes.as_ptr(), bytes.len().min(self.len)) };
        }
    }

    /// Runs `change` on a copy of the bytes, and writes the copy back even if `change` fails.
    #[inline]
    pub fn edit<R>(self, change: impl FnOnce(&mut [u8]) -> Result<R>) -> Result<R> {
        let mut data = self.read();
        let outcome = change(&mut data);
        self.write(&data);
        outcome
    }
}

/// A buffer of the caller's that a MAD is written into. It is never read, so it may be
/// uninitialised.
pub struct MadBuffer(*mut u8);

impl MadBuffer {
    /// # Safety
    /// While the result is used, `start` is writable for one MAD.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }
}

impl Sink for MadBuffer {
    #[inline]
    fn put(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= MAD_SIZE);
        // SAFETY: the buffer is writable for one MAD, and the bytes end within that.
        unsafe { self.0.add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
    }
}

/// A `void *` argument that is null or a libibumad buffer, which holds a header of `umad_size()`
/// bytes and one MAD.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct UmadPtr(*mut c_void);

impl UmadPtr {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn buffer(self) -> Result<Buffer> {
        // SAFETY: a pointer that is not null is valid for `umad_size()` bytes and one MAD.
        required((!self.0.is_null()).then(|| unsafe { Buffer::at(self.0) }))
    }

    /// Returns this buffer, or a new zeroed one if the pointer is null.
    pub fn or_allocate(self) -> Result<Self> {
        // This size holds one MAD whichever value `umad_size()` has.
        if self.0.is_null() { allocate_result(BUFFER_SIZE).map(Self) } else { Ok(self) }
    }

    pub fn start(self) -> *mut c_void {
        self.0
    }
}

/// Returns zeroed memory for the result of a call that can no longer fail. It comes
/// from `calloc`, because programs pass it to `free`, as libibumad's `umad_free` does.
pub fn allocate_result(size: usize) -> Result<*mut c_void> {
    // SAFETY: calloc has no precondition, and nothing else owns its block until the call returns
    // it.
    unsafe {
        let start = std::ptr::NonNull::new(libc::calloc(1, size)).ok_or(Error::NoMemory)?.as_ptr();
        frame::own(start.cast(), |start, _| libc::free(start.cast()));
        Ok(start)
    }
}

/// A buffer of the caller's that text is written into.
pub struct TextBuffer<'a>(Option<&'a mut [MaybeUninit<u8>]>);

impl TextBuffer<'_> {
    /// Wraps the caller's buffer. If `size` is 0 or less, nothing is ever written to it.
    ///
    /// # Safety
    /// `start` is null, or writable for `size` bytes that nothing else refers to while this lives.
    pub unsafe fn new(start: *mut c_char, size: c_int) -> Self {
        let len = size.max(0) as usize;
        // SAFETY: the pointer is not null, so it is valid for `len` bytes of any content.
        Self((!start.is_null()).then(|| unsafe { slice::from_raw_parts_mut(start.cast(), len) }))
    }

    /// Runs `write` on the buffer, and terminates the text even if `write` fails.
    #[inline]
    pub fn fill(self, write: impl FnOnce(&mut Text) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        Text::fill(required(self.0)?, |text| outcome = write(text));
        outcome
    }
}

/// Returns an array of the caller's as a slice, without copying it. This suits an input of any
/// length that the call reads in full. A null `start` is an error unless `len` is 0.
///
/// # Safety
/// `start` is null, or points to `len` initialised items that do not change while the slice lives.
pub unsafe fn items<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    match start.is_null() {
        _ if len == 0 => Ok(&[]),
        true => Err(Error::Invalid),
        false if len > isize::MAX as usize / size_of::<T>() => Err(Error::Invalid),
        // SAFETY: the pointer is not null, so it points to `len` initialised items.
        false => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}
