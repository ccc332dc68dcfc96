//! Arguments that point to one value or one string.

use std::ffi::{CStr, c_char};

use super::entry::required;
use ibmad_engine::address::{Gid, PortId};
use ibmad_engine::error::Result;

/// `T *` that is only read, though the C library's prototype lacks the `const`. Callers pass
/// constants, and share them between threads.
pub type In<'a, T> = Option<&'a T>;

/// `T *`: null, or valid for a `T`, which may be uninitialised or lie within another argument.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Ptr<T>(*mut T);

/// `ibmad_gid_t` as a parameter.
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

    /// Does nothing for null.
    pub fn write(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: a pointer that is not null is valid for a `T`.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// Lets `change` work on a copy, which is written back even if it fails.
    pub fn edit<R>(self, change: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let mut value = required(self.read())?;
        let outcome = change(&mut value);
        self.write(value);
        outcome
    }
}

impl Ptr<PortId> {
    /// For a call that changes an address only to complete it or to follow a redirect. It is written
    /// only then, so a complete one may be a constant, or be shared between threads.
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

/// `char *`: null, or a terminated string that the call does not change.
#[repr(transparent)]
pub struct Str(*const c_char);

/// `const char *`, with the same rule.
pub type ConstStr = Str;

impl Str {
    pub fn get(&self) -> Option<&CStr> {
        // SAFETY: a string that is not null is terminated, and lasts as long as the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}
