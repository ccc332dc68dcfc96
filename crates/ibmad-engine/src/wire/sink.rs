//! Where headers are written: a MAD of ours, or a program's buffer, which may be uninitialised and
//! so cannot be read or lent as a slice.

use super::MAD_SIZE;
use crate::field::Field;

/// Room for one MAD.
pub trait Sink {
    fn put(&mut self, offset: usize, bytes: &[u8]);

    /// Sets a field of whole bytes, 8 at most.
    #[inline]
    fn put_field(&mut self, field: Field, value: impl Into<u64>) {
        debug_assert!(field.span().len() * 8 == usize::from(field.width));
        self.put(field.span().start, &value.into().to_be_bytes()[8 - field.size()..]);
    }
}

impl Sink for [u8; MAD_SIZE] {
    #[inline]
    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}
