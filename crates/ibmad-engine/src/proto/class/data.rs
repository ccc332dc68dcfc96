//! A buffer for the data of one MAD, which needs no allocation.

use std::ops::{Deref, DerefMut};

use crate::wire::MAD_SIZE;

/// Up to one MAD's worth of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    bytes: [u8; MAD_SIZE],
    len: usize,
}

impl Data {
    /// Returns `len` zero bytes, or a whole MAD of them if `len` is larger than that.
    pub fn zeros(len: usize) -> Self {
        Self { bytes: [0; MAD_SIZE], len: len.min(MAD_SIZE) }
    }

    /// Returns a copy of `part`, which must not be longer than one MAD.
    pub fn copy_of(part: &[u8]) -> Self {
        let mut data = Self::zeros(part.len());
        data.copy_from_slice(part);
        data
    }
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DerefMut for Data {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}
