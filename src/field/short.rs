//! Fields of one or two bytes, as most are, in a form that is read and written without a branch.

use super::table::{COUNT, FIELDS};

/// A field of one byte has it as both its first and its last; the mask removes the copy.
#[repr(align(8))]
#[derive(Clone, Copy)]
pub struct ShortField {
    pub first_byte: u8,
    pub last_byte: u8,
    shift: u8,
    /// The field's bits in those two bytes; none for a slot that is no short field.
    mask: u16,
}

static SHORT_FIELDS: [ShortField; COUNT] = {
    let mut table = [ShortField { first_byte: 0, last_byte: 0, shift: 0, mask: 0 }; COUNT];
    let mut id = 0;
    while id < COUNT {
        let field = &FIELDS[id];
        if matches!(field.word_bytes, 1 | 2) {
            table[id] = ShortField {
                first_byte: field.first_byte,
                last_byte: field.first_byte + (field.word_bytes - 1),
                shift: field.word_shift,
                mask: (field.word_mask << field.word_shift) as u16,
            };
        }
        id += 1;
    }
    table
};

impl ShortField {
    #[inline(always)]
    pub fn with_id(id: u32) -> Option<&'static Self> {
        SHORT_FIELDS.get(id as usize).filter(|field| field.mask != 0)
    }

    #[inline(always)]
    pub fn extract(&self, [first, last]: [u8; 2]) -> u32 {
        u32::from(u16::from_be_bytes([first, last]) & self.mask) >> self.shift
    }

    /// The two bytes with `value` in them. Store the last one last.
    #[inline(always)]
    pub fn insert(&self, [first, last]: [u8; 2], value: u32) -> [u8; 2] {
        let [high, low] = ((value << self.shift) as u16).to_be_bytes();
        let [in_first, in_last] = self.mask.to_be_bytes();
        [first ^ (first ^ high) & in_first, last ^ (last ^ low) & in_last]
    }
}
