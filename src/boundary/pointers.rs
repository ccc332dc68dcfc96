//! Types for the arguments of C entry points that point to one value or one string.

use std::ffi::{CStr, c_char};

use super::entry::required;
use ibmad_engine::address::{Gid, PortId};
use ibmad_engine::error::Result;

/// A `T *` argument that is only read, though the C library's prototype lacks the `const`. It must
/// not be written, because callers pass constants and share them between threads.
pub type In<'a, T> = Option<&'a T>;

/// A `T *` argument. It is null or valid for a `T`, which may be uninitialised or lie within
/// another argument.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Ptr<T>(*mut T);

/// An `ibmad_gid_t` argument. That type is an array, so C passes a pointer to it.
pub type GidArgument = Ptr<Gid>;

impl<T: Copy> Ptr<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn required(self) -> Result<Self> {
        required((!self.0.is_null()).then_some(self))
    }

    pub fn read(self) -> Option<T> {
        // SAFETY: a pointer that is not null is valid for a `T`.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    /// Stores `value`, or does nothing if the pointer is null.
    pub fn write(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: a pointer that is not null is valid for a `T`.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// Runs `change` on a copy of the value, and writes the copy back even if `change` fails.
    pub fn edit<R>(self, change: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let mut value = required(self.read())?;
        let outcome = change(&mut value);
        self.write(value);
        outcome
    }
}

impl Ptr<PortId> {
    /// Runs `call` on a copy of the address. The call may change the LID, QP, Q_Key and SL, to fill
    /// in defaults or to follow a redirect.
    ///
    /// The copy is written back only if one of those changed. So an address that needs no change
    /// may be a constant, or be shared between threads.
    #[inline]
    pub fn follow<R>(self, call: impl FnOnce(&mut PortId) -> Result<R>) -> Result<R> {
        let changeable = |to: &PortId| (to.lid, to.qp, to.qkey, to.sl);
        let mut to = required(self.read())?;
        let before = changeable(&to);
        let outcome = call(&mut to);
        if changeable(&to) != before {
            self.write(to);
        }
        outcome
    }
}

/// A `char *` argument. It is null, or a zero-terminated string that the call does not change.
#[repr(transparent)]
pub struct Str(*const c_char);

/// A `const char *` argument. It differs from [`Str`] only in the generated header.
pub type ConstStr = Str;

impl Str {
    pub fn get(&self) -> Option<&CStr> {
        // SAFETY: a string that is not null is terminated, and lasts as long as the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}
