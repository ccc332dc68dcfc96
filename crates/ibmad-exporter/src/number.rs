//! Whole numbers as people type them.

/// Reads a decimal number, or a hexadecimal one after `0x`. Spaces around it do not count.
pub fn parse(text: &str) -> Option<u64> {
    let text = text.trim();
    after_hex_prefix(text).map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

pub fn up_to(text: &str, most: u64) -> Result<u64, String> {
    parse(text)
        .filter(|&value| value <= most)
        .ok_or_else(|| format!("not a number from 0 to {most}"))
}

pub fn after_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}
