//! Shows one value as text. The wording is the C library's, misspellings included, because scripts
//! match it.

mod capabilities;
mod link;
pub mod tables;

use crate::field::{Field, Format};
use crate::text::Text;

/// A fault in a value that the caller should warn about, in addition to any text that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// The value has this many bytes, which is a size that the format cannot show.
    Size(Format, i32),
    /// The active link width has this code, which names no width.
    LinkWidth(i32),
}

pub type OnOddity = fn(Oddity);

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A number and its size in bytes.
    Number(u64, i32),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Reads the value of `field` from the bytes of an attribute.
    #[inline]
    pub fn of(field: &Field, attribute: &'a [u8]) -> Self {
        match field.width {
            ..=32 => Self::Number(field.get(attribute).into(), field.size() as i32),
            64 => Self::Number(field.get64(attribute), 8),
            _ => Self::Bytes(&attribute[field.span()]),
        }
    }
}

#[inline]
pub fn value(text: &mut Text, format: Format, value: Value, odd: OnOddity) {
    match (value, format) {
        (Value::Number(number, size), _) => self::number(text, format, number, size, odd),
        (Value::Bytes(bytes), Format::Quoted) => quoted(text, bytes, bytes.len()),
        (Value::Bytes(bytes), Format::Array) => array(text, bytes),
        (Value::Bytes(bytes), _) => odd(Oddity::Size(format, bytes.len() as i32)),
    }
}

#[inline]
fn number(text: &mut Text, format: Format, number: u64, size: i32, odd: OnOddity) {
    let word = number as u32;
    match (format, size) {
        (Format::Int | Format::Uint, 1) => text.decimal(word & 0xff),
        (Format::Int | Format::Uint, 2) => text.decimal(word & 0xffff),
        (Format::Int, 3 | 4) => text.decimal(word as i32),
        (Format::Uint, 3 | 4) => text.decimal(word),
        (Format::Int | Format::Uint, 5..=8) => text.decimal(number),
        (Format::BareHex, 1..=8) => text.hex(number, 2 * size as u32),
        (Format::Hex, 1..=8) => {
            text.push("0x");
            text.hex(number, 2 * size as u32);
        }
        // The OUI field is decoded to a `uint32_t` but has the array format. So, as in the C
        // library, the bytes of that number are shown in the host's byte order.
        (Format::Array | Format::Quoted, 1..=4) => {
            array(text, &word.to_ne_bytes()[..size as usize])
        }
        (
            Format::Int
            | Format::Uint
            | Format::Hex
            | Format::BareHex
            | Format::Array
            | Format::Quoted,
            _,
        ) => {
            odd(Oddity::Size(format, size));
        }
        (Format::Bits, _) => text.short_hex(word),
        (Format::NodeType, _) => {
            named(text, word, 1, &["Channel Adapter", "Switch", "Router"], ")?")
        }
        (Format::Mtu, _) => named(text, word, 1, &["256", "512", "1024", "2048", "4096"], ")"),
        (Format::VlCap, _) => named(text, word, 1, &VIRTUAL_LANES[1..], ")"),
        (Format::OperVls, _) => named(text, word, 0, &VIRTUAL_LANES, ")"),
        (Format::PortState, _) => named(text, word, 0, &PORT_STATES, ")"),
        (Format::PhysState, _) => named(text, word, 0, &PHYSICAL_STATES, ")"),
        (Format::LinkDownState, _) => named(text, word, 0, &PHYSICAL_STATES[..3], ")"),
        (Format::CapMask, _) => capabilities::mask(text, word, &capabilities::FIRST),
        (Format::CapMask2, _) => capabilities::mask(text, word, &capabilities::SECOND),
        (Format::Width, _) => link::width(text, word, odd),
        (Format::WidthSupported, _) => link::widths_supported(text, word),
        (Format::WidthEnabled, _) => link::widths_enabled(text, word),
        (Format::Speed, _) => link::speed(text, word),
        (Format::Speeds, _) => link::speeds(text, word),
        (Format::ExtSpeed, _) => link::extended_speed(text, word),
        (Format::ExtSpeedSupported, _) => link::extended_speeds_supported(text, word),
        (Format::ExtSpeedEnabled, _) => link::extended_speeds_enabled(text, word),
        (Format::Ext2Speed, _) => link::second_extended_speed(text, word),
        (Format::Ext2Speeds, _) => link::second_extended_speeds(text, word),
    }
}

const VIRTUAL_LANES: [&str; 6] = ["No change", "VL0", "VL0-1", "VL0-3", "VL0-7", "VL0-14"];
const PORT_STATES: [&str; 5] = ["NoChange", "Down", "Initialize", "Armed", "Active"];
const PHYSICAL_STATES: [&str; 8] = [
    "NoChange",
    "Sleep",
    "Polling",
    "Disabled",
    "PortConfigurationTraining",
    "LinkUp",
    "LinkErrorRecovery",
    "PhyTest",
];

/// Writes the name of `code`, where `names[0]` belongs to the code `first`. A code without a name
/// is written as `?(`, its number and `unknown_end`.
fn named(text: &mut Text, code: u32, first: u32, names: &[&str], unknown_end: &str) {
    if let Some(name) = names.get(code.wrapping_sub(first) as usize) {
        return text.push(name);
    }
    text.push("?(");
    text.decimal(code as i32);
    text.push(unknown_end);
}

pub fn array(text: &mut Text, bytes: &[u8]) {
    for &byte in bytes {
        text.hex(byte.into(), 2);
    }
}

/// Writes `bytes`, up to the first zero, in single quotes. As in the C library, the result is cut
/// so that it fits `size` bytes together with its terminator.
pub fn quoted(text: &mut Text, bytes: &[u8], size: usize) {
    text.within(size.saturating_sub(1), |text| {
        text.push("'");
        text.push(bytes.split(|&byte| byte == 0).next().unwrap_or_default());
        text.push("'");
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::written;

    fn shown(format: Format, shown: Value) -> String {
        written(200, |text| value(text, format, shown, |_| {}))
    }

    #[test]
    fn numbers_follow_their_size() {
        let number = |format, size| shown(format, Value::Number(0xb5a6_9788, size));
        assert_eq!(number(Format::Uint, 1), "136");
        assert_eq!(number(Format::Int, 4), "-1247373432");
        assert_eq!(number(Format::Hex, 3), "0xa69788");
        assert_eq!(number(Format::Hex, 9), "");
    }

    #[test]
    fn codes_are_named_or_marked_unknown() {
        let code = |format, code| shown(format, Value::Number(code, 1));
        assert_eq!(code(Format::Mtu, 5), "4096");
        assert_eq!(code(Format::NodeType, 0), "?(0)?");
        assert_eq!(code(Format::WidthSupported, 6), "4X or 8X (IBA extension)");
        assert_eq!(code(Format::Speeds, 9), "2.5 Gbps or undefined (9)");
        assert_eq!(code(Format::CapMask, 3), "0x3\n\t\t\t\tIsSM");
    }

    #[test]
    fn text_is_not_read_past_its_size() {
        assert_eq!(shown(Format::Quoted, Value::Bytes(b"ab\0cdef")), "'ab'");
        assert_eq!(shown(Format::Quoted, Value::Bytes(b"abcd")), "'ab");
    }
}
