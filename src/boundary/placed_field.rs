//! Reads and writes a field in a caller's buffer. Only the field's own bytes are touched, since the
//! buffer may end where the field does.
//!
//! The *word* of a field is the field itself, or the first 32 bits of a wider one. It usually lies
//! in adjacent bytes. But the C library adds `base_offs` as if each 4 bytes were little-endian, so
//! a base that is no multiple of 4 scatters the word's bytes.

use std::ffi::{c_int, c_void};

use super::entry::required;
use super::structs::FieldId;
use ibmad_engine::error::Result;
use ibmad_engine::field::{Field, IB_NO_FIELD};

#[derive(Clone, Copy)]
pub struct PlacedField {
    buffer: *mut u8,
    base: c_int,
    field: &'static Field,
}

fn not_null(pointer: *const c_void) -> Result<*mut u8> {
    required((!pointer.is_null()).then_some(pointer.cast_mut().cast()))
}

impl PlacedField {
    /// # Safety
    /// While the result is used, `buffer` is null or holds the field of an attribute that starts at
    /// `base`. It is writable if the field is set.
    #[inline]
    pub unsafe fn new(buffer: *const c_void, base: c_int, id: FieldId) -> Result<Self> {
        Ok(Self { field: required(Field::slot(id))?, buffer: not_null(buffer)?, base })
    }

    #[inline]
    fn at(self, offset: usize) -> *mut u8 {
        self.buffer.wrapping_offset(self.base as isize).wrapping_add(offset)
    }

    /// Returns the field's value, or the first 32 bits of a field that is wider.
    #[inline]
    pub fn get(self) -> u32 {
        if !self.field.is_contiguous_at(self.base) {
            return self.field.extract(self.gather());
        }
        self.field.extract(self.load())
    }

    /// Sets the field. A field of more than 32 bits gets `value` in its first 32, and zeros after
    /// them.
    // The compiler would not inline this by itself, and callgrind then counts 8% more instructions
    // in `mad_set_field`.
    #[inline(always)]
    pub fn set(self, value: u32) {
        if !self.field.is_contiguous_at(self.base) || self.field.width > 32 {
            return self.scatter(value);
        }
        match self.field.word_span().len() {
            1 => self.store::<1>(value),
            2 => self.store::<2>(value),
            4 => self.store::<4>(value),
            // The other lengths are rare: a word of 3 bytes, or a marker, which has none.
            _ => self.scatter(value),
        }
    }

    /// Writes `value` into the field's word, which lies in `LEN` adjacent bytes.
    #[inline]
    fn store<const LEN: usize>(self, value: u32) {
        let (word, mut bytes) = (self.at(self.field.word_span().start), [0; 4]);
        // SAFETY: the buffer holds the word, which has `LEN` bytes.
        unsafe {
            bytes[4 - LEN..].copy_from_slice(&word.cast::<[u8; LEN]>().read());
            bytes = self.field.insert(u32::from_be_bytes(bytes), value).to_be_bytes();
            word.copy_from_nonoverlapping(bytes[4 - LEN..].as_ptr(), LEN);
        }
    }

    #[inline]
    fn load(self) -> u32 {
        let span = self.field.word_span();
        let append = |bytes: u32, offset| {
            // SAFETY: the buffer holds the word, and `offset` is that of one of its bytes.
            bytes << 8 | u32::from(unsafe { self.at(offset).read() })
        };
        span.fold(0, append)
    }

    #[cold]
    fn gather(self) -> u32 {
        self.field.scattered(self.base).fold(0, |bytes, position| {
            // SAFETY: the buffer holds the word, and `position` is that of one of its bytes.
            bytes << 8 | u32::from(unsafe { self.buffer.offset(position).read() })
        })
    }

    #[cold]
    fn scatter(self, value: u32) {
        let word = self.field.insert(self.gather(), value).to_be_bytes();
        let word = word[4 - self.field.word_span().len()..].iter().copied();
        let rest = self.field.past_word(self.base).map(|position| (position, 0));
        for (position, byte) in self.field.scattered(self.base).zip(word).chain(rest) {
            // SAFETY: the buffer holds the field, and `position` is that of one of its bytes.
            unsafe { self.buffer.offset(position).write(byte) };
        }
    }

    fn eight_bytes(self) -> Result<*mut [u8; 8]> {
        required((self.field.width != 0).then(|| self.at(self.field.swapped_position()).cast()))
    }

    /// # Safety
    /// The buffer has 8 bytes at the field's position, even if the field is narrower than that.
    pub unsafe fn get64(self) -> Result<u64> {
        // SAFETY: the buffer has 8 bytes at the field.
        Ok(u64::from_be_bytes(unsafe { self.eight_bytes()?.read() }))
    }

    /// # Safety
    /// The buffer has 8 bytes at the field's position, even if the field is narrower than that.
    pub unsafe fn set64(self, value: u64) -> Result<()> {
        // SAFETY: the buffer has 8 bytes at the field.
        self.eight_bytes().map(|bytes| unsafe { bytes.write(value.to_be_bytes()) })
    }

    fn whole_bytes(self) -> (*mut u8, usize) {
        (self.at(self.field.span().start), usize::from(self.field.width / 8))
    }

    /// # Safety
    /// `to` is null, or has room for the field's whole bytes.
    pub unsafe fn copy_to(self, to: *mut c_void) -> Result<()> {
        let (start, len) = self.whole_bytes();
        // SAFETY: both sides hold the field's whole bytes.
        not_null(to).map(|to| unsafe { start.copy_to(to, len) })
    }

    /// # Safety
    /// `from` is null, or holds the field's whole bytes.
    pub unsafe fn copy_from(self, from: *const c_void) -> Result<()> {
        let (start, len) = self.whole_bytes();
        // SAFETY: both sides hold the field's whole bytes.
        not_null(from).map(|from| unsafe { start.copy_from(from, len) })
    }

    /// # Safety
    /// `value` is null, or has room for the field's value: a `uint32_t` for up to 32 bits, a
    /// `uint64_t` for 64, and the field's bytes for more. For `IB_NO_FIELD`, both `value` and the
    /// buffer hold an `int`.
    pub unsafe fn decode(self, value: *mut c_void) -> Result<()> {
        let to = not_null(value)?;
        // SAFETY: each arm writes the kind of value that `value` has room for.
        unsafe {
            match self.field.width {
                _ if self.field.id == IB_NO_FIELD.id => {
                    to.copy_from(self.buffer, size_of::<c_int>())
                }
                ..=32 => to.cast::<u32>().write_unaligned(self.get()),
                64 => to.cast::<u64>().write_unaligned(self.get64()?),
                _ => self.copy_to(value)?,
            }
        }
        Ok(())
    }

    /// # Safety
    /// `value` is null, or holds what [`Self::decode`] would write.
    pub unsafe fn encode(self, value: *const c_void) -> Result<()> {
        let from = not_null(value)?;
        // SAFETY: each arm reads the kind of value that `value` holds.
        unsafe {
            match self.field.width {
                _ if self.field.id == IB_NO_FIELD.id => {
                    from.copy_to(self.buffer, size_of::<c_int>())
                }
                ..=32 => self.set(from.cast::<u32>().read_unaligned()),
                64 => self.set64(from.cast::<u64>().read_unaligned())?,
                _ => self.copy_from(value)?,
            }
        }
        Ok(())
    }
}
