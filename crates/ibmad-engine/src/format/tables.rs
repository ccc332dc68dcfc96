//! Shows SL-to-VL tables, VL arbitration tables and raw bytes as rows of cells.

use std::fmt::Write;

use crate::text::Text;

pub fn sl_to_vl(text: &mut Text, table: &[u8]) {
    text.push("|");
    for pair in table {
        let _ = write!(text, "{:2}|{:2}|", pair >> 4, pair & 0xf);
    }
    text.push("\n");
}

pub fn vl_arbitration(text: &mut Text, table: &[u8]) {
    text.push("\nVL    : |");
    for entry in table.chunks_exact(2) {
        let _ = write!(text, "0x{:<2X}|", entry[0] & 0xf);
    }
    text.push("\nWEIGHT: |");
    for entry in table.chunks_exact(2) {
        let _ = write!(text, "0x{:<2X}|", entry[1]);
    }
    text.push("\n");
}

/// Writes bytes in hex, sixteen to a line, in groups of two.
pub fn hex_lines(text: &mut Text, bytes: &[u8]) {
    for line in bytes.chunks(16) {
        for (column, &byte) in line.iter().enumerate() {
            text.hex(byte.into(), 2);
            if column % 2 == 1 && column != 15 {
                text.push(" ");
            }
        }
        text.push("\n");
    }
}
