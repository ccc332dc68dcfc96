//! Shows link widths and speeds as text. Each value is a mask, in which one bit stands for one
//! width or speed. The arrays of names start with bit 0.

use super::{Oddity, OnOddity};
use crate::text::Text;

const WIDTHS: [&str; 5] = ["1X", "4X", "8X", "12X", "2X"];
const SPEEDS: [&str; 3] = ["2.5 Gbps", "5.0 Gbps", "10.0 Gbps"];
const EXTENDED_SPEEDS: [&str; 4] = ["14.0625 Gbps", "25.78125 Gbps", "53.125 Gbps", "106.25 Gbps"];
const SECOND_EXTENDED_SPEEDS: [&str; 1] = ["212.5 Gbps"];
const EXTENSION: &str = " (IBA extension)";

pub fn width(text: &mut Text, bits: u32, odd: OnOddity) {
    if name_of(bits, &WIDTHS).is_none() {
        odd(Oddity::LinkWidth(bits as i32));
    }
    one_of(text, bits, &WIDTHS);
}

pub fn widths_enabled(text: &mut Text, bits: u32) {
    any_of(text, bits, &WIDTHS);
}

pub fn widths_supported(text: &mut Text, bits: u32) {
    any_of(text, bits, &WIDTHS);
    if bits < 32 && !matches!(bits, 1 | 3 | 7 | 11 | 15 | 17 | 19 | 23 | 27 | 31) {
        text.push(EXTENSION);
    }
}

pub fn speed(text: &mut Text, bits: u32) {
    match bits {
        0 => text.push("Extended speed"),
        _ => one_of(text, bits, &SPEEDS),
    }
}

pub fn speeds(text: &mut Text, bits: u32) {
    any_of(text, bits, &SPEEDS);
    if matches!(bits, 0 | 2 | 4 | 6) {
        text.push(EXTENSION);
    }
}

pub fn extended_speed(text: &mut Text, bits: u32) {
    match bits {
        0 => text.push("No Extended Speed"),
        _ => one_of(text, bits, &EXTENDED_SPEEDS),
    }
}

pub fn extended_speeds_supported(text: &mut Text, bits: u32) {
    match bits {
        0 => text.push("0"),
        _ => any_of(text, bits, &EXTENDED_SPEEDS),
    }
}

pub fn extended_speeds_enabled(text: &mut Text, bits: u32) {
    match bits {
        30 => text.push("Extended link speeds disabled"),
        _ => extended_speeds_supported(text, bits),
    }
}

pub fn second_extended_speed(text: &mut Text, bits: u32) {
    match bits {
        0 => text.push("No Extended Speed 2"),
        _ => one_of(text, bits, &SECOND_EXTENDED_SPEEDS),
    }
}

pub fn second_extended_speeds(text: &mut Text, bits: u32) {
    match bits {
        0 => text.push("0"),
        1 => text.push(SECOND_EXTENDED_SPEEDS[0]),
        _ => {
            text.push(" ");
            undefined(text, bits);
        }
    }
}

fn name_of(bits: u32, names: &[&'static str]) -> Option<&'static str> {
    names.get(bits.trailing_zeros() as usize).filter(|_| bits.is_power_of_two()).copied()
}

fn one_of(text: &mut Text, bits: u32, names: &[&'static str]) {
    match name_of(bits, names) {
        Some(name) => text.push(name),
        None => undefined(text, bits),
    }
}

fn any_of(text: &mut Text, bits: u32, names: &[&str]) {
    let mut left = bits;
    while let Some(name) = names.get(left.trailing_zeros() as usize) {
        text.push(name);
        left &= left - 1;
        if left == 0 {
            return;
        }
        text.push(" or ");
    }
    undefined(text, bits);
}

fn undefined(text: &mut Text, bits: u32) {
    text.push("undefined (");
    text.decimal(bits as i32);
    text.push(")");
}
