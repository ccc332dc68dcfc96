//! Named bit fields of MADs and their attributes.
//!
//! Nothing here may lock, allocate or need setting up, because ibsim's preload calls the field
//! functions from inside its own `write()`.

mod table;

use std::ffi::CStr;
use std::ops::Range;

use crate::error::{Error, Result};
pub use table::*;

/// In a dump, a label with its colon and its padding of dots takes this many characters.
pub const LABEL_COLUMN: usize = 33;

/// Says how a dump shows a field's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Int,
    Uint,
    Hex,
    BareHex,
    Bits,
    Array,
    Quoted,
    NodeType,
    Mtu,
    VlCap,
    OperVls,
    PortState,
    PhysState,
    LinkDownState,
    CapMask,
    CapMask2,
    Width,
    WidthSupported,
    WidthEnabled,
    Speed,
    Speeds,
    ExtSpeed,
    ExtSpeedSupported,
    ExtSpeedEnabled,
    Ext2Speed,
    Ext2Speeds,
}

/// One entry of `enum MAD_FIELDS`. It is a field, or a *marker* of width 0, such as
/// `IB_PORT_LAST_F`, which only bounds a range of fields.
///
/// The *word* of a field is what the 32-bit accessors see: the field itself, or the first 32 bits
/// of a wider one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub id: u16,
    pub format: Format,
    /// The width is counted in bits.
    pub width: u16,
    first_byte: u8,
    word_bytes: u8,
    word_shift: u8,
    word_mask: u32,
}

impl Field {
    const fn marker(id: u16) -> Self {
        Self {
            id,
            format: Format::Uint,
            width: 0,
            first_byte: 0,
            word_bytes: 0,
            word_shift: 0,
            word_mask: 0,
        }
    }

    const fn at(self, offset: u16, width: u16, format: Format) -> Self {
        let word_width = if width < 32 { width } else { 32 };
        let end = offset % 8 + word_width;
        // The table is a constant, so a wrong entry makes one of these assertions fail the build.
        assert!(offset / 8 <= u8::MAX as u16, "the field's first byte does not fit its type");
        assert!(width > 0 && end <= 32, "the field's word does not lie in 1 to 4 bytes");
        assert!(width <= 32 || (offset | width) % 8 == 0, "a wide field is not whole bytes");
        Self {
            id: self.id,
            format,
            width,
            first_byte: (offset / 8) as u8,
            word_bytes: end.div_ceil(8) as u8,
            word_shift: (end.next_multiple_of(8) - end) as u8,
            word_mask: u32::MAX >> (32 - word_width),
        }
    }

    /// Returns the field or the marker with this id.
    #[inline]
    pub fn slot(id: u32) -> Option<&'static Self> {
        FIELDS.get(id as usize)
    }

    /// Returns the field with this id, or none if the id is unknown or a marker's.
    #[inline]
    pub fn with_id(id: u32) -> Option<&'static Self> {
        Self::slot(id).filter(|field| field.width != 0)
    }

    /// Returns the fields that have these ids, and leaves out the markers.
    #[inline]
    pub fn among(ids: Range<u16>) -> impl Iterator<Item = &'static Self> {
        let slots = FIELDS.get(ids.start.into()..ids.end.into()).unwrap_or_default();
        slots.iter().filter(|field| field.width != 0)
    }

    pub fn label(&self) -> &'static CStr {
        static STARTS: [u16; COUNT] = label_starts();
        let rest = &TERMINATED_LABELS.as_bytes()[STARTS[usize::from(self.id)].into()..];
        CStr::from_bytes_until_nul(rest).unwrap_or_default()
    }

    #[inline]
    pub fn padded_label(&self) -> &'static [u8; LABEL_COLUMN] {
        static PADDED: [[u8; LABEL_COLUMN]; COUNT] = padded_labels();
        &PADDED[usize::from(self.id)]
    }

    /// Returns how many bytes the field's value needs.
    #[inline]
    pub const fn size(&self) -> usize {
        self.width.div_ceil(8) as usize
    }

    /// Returns the range of the attribute's bytes that hold the field.
    #[inline]
    pub const fn span(&self) -> Range<usize> {
        let len = if self.width > 32 { self.size() } else { self.word_bytes as usize };
        self.first_byte as usize..self.first_byte as usize + len
    }

    /// Returns [`Self::span`] of the field or marker with this id, and panics if there is none.
    pub const fn span_of(id: u16) -> Range<usize> {
        FIELDS[id as usize].span()
    }

    /// Returns the range of the attribute's bytes that hold the field's word.
    #[inline]
    pub const fn word_span(&self) -> Range<usize> {
        self.first_byte as usize..self.first_byte as usize + self.word_bytes as usize
    }

    /// Says whether the word's bytes lie at `base` plus [`Self::word_span`], where `base` is the
    /// `base_offs` of a C caller. If they do not, [`Self::scattered`] finds them.
    #[inline]
    pub fn is_contiguous_at(&self, base: i32) -> bool {
        base % 4 == 0 && self.first_byte % 4 + self.word_bytes <= 4
    }

    /// Returns the position of the word's lowest byte, counted as if each group of 4 bytes were
    /// reversed. The C library adds `base_offs` to this position and only then undoes the reversal,
    /// which shows when `base_offs` is no multiple of 4.
    pub fn swapped_position(&self) -> usize {
        if self.width >= 32 {
            self.first_byte.into()
        } else {
            3 ^ self.word_span().end.saturating_sub(1)
        }
    }

    /// Returns the offsets of the word's bytes for any `base`, beginning with the most significant.
    pub fn scattered(&self, base: i32) -> impl Iterator<Item = isize> + use<> {
        let lowest = base as isize + self.swapped_position() as isize;
        (0..isize::from(self.word_bytes)).rev().map(move |byte| 3 ^ (lowest + byte))
    }

    /// Returns the offsets of the bytes that a field of more than 32 bits has beyond its word,
    /// with the same reversal as in [`Self::scattered`].
    pub fn past_word(&self, base: i32) -> impl Iterator<Item = isize> + use<> {
        let lowest = base as isize + self.swapped_position() as isize;
        (4..self.size() as isize).map(move |byte| 3 ^ (lowest + byte))
    }

    /// Returns the word's value. `bytes` holds the bytes of [`Self::word_span`] as a big-endian
    /// number.
    #[inline]
    pub fn extract(&self, bytes: u32) -> u32 {
        (bytes >> self.word_shift) & self.word_mask
    }

    /// Returns `bytes` with the word replaced by `value`, of which only the bits that fit are
    /// taken.
    #[inline]
    pub fn insert(&self, bytes: u32, value: u32) -> u32 {
        bytes & !(self.word_mask << self.word_shift) | (value & self.word_mask) << self.word_shift
    }

    // For a constant field, `get` and `set` shrink to an instruction or two. The compiler does not
    // foresee that, and would not inline them by itself.
    #[inline(always)]
    pub fn get(&self, data: &[u8]) -> u32 {
        self.extract(load(&data[self.word_span()]))
    }

    #[inline(always)]
    pub fn set(&self, data: &mut [u8], value: u32) {
        let word = &mut data[self.word_span()];
        store(word, self.insert(load(word), value));
    }

    #[inline]
    pub fn get64(&self, data: &[u8]) -> u64 {
        u64::from_be_bytes(self.array(data))
    }

    #[inline]
    pub fn set64(&self, data: &mut [u8], value: u64) {
        self.set_array(data, &value.to_be_bytes());
    }

    /// Returns the value of a field of up to 64 bits. Unlike [`Self::get`], it fails instead of
    /// panicking if `data` is too short.
    pub fn number(&self, data: &[u8]) -> Result<u64> {
        match (self.width, data.get(self.span())) {
            (65.., _) => Err(Error::TooWide),
            (_, None) => Err(Error::Invalid),
            (..=32, _) => Ok(self.get(data).into()),
            (_, Some(bytes)) => Ok(bytes.iter().fold(0, |high, &byte| high << 8 | u64::from(byte))),
        }
    }

    #[inline]
    pub fn array<const N: usize>(&self, data: &[u8]) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&data[self.first_byte.into()..][..N]);
        bytes
    }

    #[inline]
    pub fn set_array<const N: usize>(&self, data: &mut [u8], bytes: &[u8; N]) {
        data[self.first_byte.into()..][..N].copy_from_slice(bytes);
    }
}

// Only the word's own bytes are read, never a whole 4, because the caller's buffer may end with
// them.
#[inline(always)]
fn load(word: &[u8]) -> u32 {
    match *word {
        [a] => a.into(),
        [a, b] => u16::from_be_bytes([a, b]).into(),
        [a, b, c] => u32::from_be_bytes([0, a, b, c]),
        [a, b, c, d] => u32::from_be_bytes([a, b, c, d]),
        _ => 0,
    }
}

#[inline(always)]
fn store(word: &mut [u8], value: u32) {
    let bytes = value.to_be_bytes();
    match word.len() {
        1 => word.copy_from_slice(&bytes[3..]),
        2 => word.copy_from_slice(&bytes[2..]),
        3 => word.copy_from_slice(&bytes[1..]),
        4 => word.copy_from_slice(&bytes),
        _ => {}
    }
}

// The two tables of labels hold bytes and offsets instead of pointers, because the loader would
// have to relocate each pointer at every program's start.
const fn padded_labels() -> [[u8; LABEL_COLUMN]; COUNT] {
    let mut rows = [[b'.'; LABEL_COLUMN]; COUNT];
    let mut id = 0;
    while id < COUNT {
        let label = LABELS[id].as_bytes();
        let mut column = 0;
        while column < label.len() {
            rows[id][column] = label[column];
            column += 1;
        }
        rows[id][column] = b':';
        id += 1;
    }
    rows
}

const fn label_starts() -> [u16; COUNT] {
    let mut starts = [0; COUNT];
    let mut id = 1;
    while id < COUNT {
        starts[id] = starts[id - 1] + LABELS[id - 1].len() as u16 + 1;
        id += 1;
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_fields_across_and_within_bytes() {
        let mut port_info = [0; 64];
        port_info[16..20].copy_from_slice(&[0x12, 0x34, 0x56, 0x78]);
        port_info[42] = 0b101_10011;
        assert_eq!(IB_PORT_SMLID_F.get(&port_info), 0x5678);
        assert_eq!(IB_PORT_VL_STALL_COUNT_F.get(&port_info), 0b101);
        assert_eq!(IB_PORT_HOQ_LIFE_F.get(&port_info), 0b10011);
    }

    #[test]
    fn a_wide_value_sets_exactly_the_fields_own_bits() {
        let narrow = Field::among(0..IB_FIELD_LAST_.id).filter(|field| field.width <= 32);
        for field in narrow {
            let mut data = vec![0u8; field.span().end];
            field.set(&mut data, u32::MAX);
            let ones: u32 = data.iter().map(|byte| byte.count_ones()).sum();
            assert_eq!(ones, u32::from(field.width), "{field:?}");
            assert_eq!(field.get(&data).count_ones(), ones);
            assert!(field.scattered(0).map(|at| at as usize).eq(field.span()));
        }
    }

    #[test]
    fn a_position_that_does_not_fit_is_refused() {
        let fits = |offset, width| {
            std::panic::catch_unwind(|| Field::marker(1).at(offset, width, Format::Uint)).is_ok()
        };
        assert!(fits(2040, 8) && fits(7, 25) && fits(8, 64));
        assert!(!fits(2048, 8) && !fits(7, 26) && !fits(8, 0) && !fits(8, 65));
    }

    #[test]
    fn the_table_has_every_field() {
        assert_eq!(Field::among(0..IB_FIELD_LAST_.id).count(), 621);
        assert_eq!(IB_PORT_LAST_F.label(), c"");
        assert_eq!(IB_PORT_LID_F.padded_label(), b"Lid:.............................");
    }
}
