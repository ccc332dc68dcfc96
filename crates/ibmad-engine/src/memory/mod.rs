//! Allocations that fail with `Error::NoMemory`, where the standard ones would end the process.

mod slab;

use std::ops::{Deref, DerefMut};

pub use slab::{Id, Slab};
pub use triomphe::Arc;

use crate::error::{Error, Result};

pub fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity)?;
    Ok(items)
}

/// Returns the parts, one after the other.
pub fn try_concat<T: Clone>(parts: &[&[T]]) -> Result<Vec<T>> {
    let mut whole = try_with_capacity(parts.iter().map(|part| part.len()).sum())?;
    parts.iter().for_each(|part| whole.extend_from_slice(part));
    Ok(whole)
}

pub fn try_filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = try_with_capacity(len)?;
    items.resize(len, value);
    Ok(items)
}

/// Makes a boxed array that is never on the stack.
pub fn try_array<T: Clone, const LEN: usize>(value: T) -> Result<Box<[T; LEN]>> {
    try_filled(value, LEN)?.try_into().map_err(|_| Error::NoMemory)
}

/// The `Arc` is triomphe's, because the standard one has no stable `try_new`.
pub fn try_arc<T>(value: T) -> Result<Arc<T>> {
    Arc::try_new(value).map_err(|_| Error::NoMemory)
}

/// A `Box`, made through a `Vec` because `Box::try_new` is not stable.
pub struct TryBox<T>(Box<[T; 1]>);

/// The memory for a [`TryBox`], for a value that must not be lost for want of it.
pub struct BoxSpace<T>(Vec<T>);

impl<T> BoxSpace<T> {
    pub fn new() -> Result<Self> {
        try_with_capacity(1).map(Self)
    }

    pub fn fill(mut self, value: T) -> TryBox<T> {
        self.0.push(value);
        TryBox(self.0.try_into().unwrap_or_else(|_| unreachable!("it holds one value")))
    }
}

impl<T> TryBox<T> {
    pub fn new(value: T) -> Result<Self> {
        Ok(BoxSpace::new()?.fill(value))
    }

    /// A pointer for `Box::from_raw`.
    pub fn into_raw(self) -> *mut T {
        Box::into_raw(self.0).cast()
    }
}

impl<T> Deref for TryBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0[0]
    }
}

impl<T> DerefMut for TryBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_cannot_be_had_is_an_error() {
        assert_eq!(try_filled(0u8, usize::MAX), Err(Error::NoMemory));
    }
}
