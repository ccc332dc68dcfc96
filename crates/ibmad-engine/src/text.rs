//! Writes text into a buffer of fixed size, without ever overrunning it.

use std::ffi::c_char;
use std::fmt;
use std::mem::MaybeUninit;

/// A writer that appends to a buffer until it is full and drops the rest. It always keeps room for
/// the zero that terminates a C string.
pub struct Text<'a> {
    buffer: &'a mut [MaybeUninit<u8>],
    /// The number of bytes that have been written.
    len: usize,
    /// The length that the text may not exceed.
    limit: usize,
}

impl<'a> Text<'a> {
    /// Runs `write` on the buffer, terminates the text and returns its length.
    #[inline]
    pub fn fill(buffer: &'a mut [MaybeUninit<u8>], write: impl FnOnce(&mut Self)) -> usize {
        let limit = buffer.len().saturating_sub(1);
        let mut text = Self { buffer, len: 0, limit };
        write(&mut text);
        if let Some(end) = text.buffer.get_mut(text.len) {
            end.write(0);
        }
        text.len
    }

    /// Returns how many more bytes fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit - self.len
    }

    /// Runs `write`, and drops whatever it writes beyond `most` bytes.
    #[inline]
    pub fn within(&mut self, most: usize, write: impl FnOnce(&mut Self)) {
        let outer = self.limit;
        self.limit = self.len + most.min(self.room());
        write(self);
        self.limit = outer;
    }

    #[inline]
    pub fn push(&mut self, piece: impl AsRef<[u8]>) {
        let piece = piece.as_ref();
        let len = piece.len().min(self.room());
        copy(&mut self.buffer[self.len..][..len], &piece[..len]);
        self.len += len;
    }

    #[inline]
    pub fn decimal(&mut self, value: impl itoa::Integer + TryInto<u8>) {
        match value.try_into() {
            Ok(digit @ 0..=9) => self.push([b'0' + digit]),
            _ => self.push(itoa::Buffer::new().format(value)),
        }
    }

    /// Appends the lowest `digits` hex digits of `value`. `digits` must be from 1 to 16.
    #[inline]
    pub fn hex(&mut self, value: u64, digits: u32) {
        let (mut left, len) = (value << (64 - 4 * digits), self.room().min(digits as usize));
        for digit in &mut self.buffer[self.len..][..len] {
            digit.write(b"0123456789abcdef"[(left >> 60) as usize]);
            left <<= 4;
        }
        self.len += len;
    }

    /// Appends `0x` and the value in hex, with no leading zeros.
    pub fn short_hex(&mut self, value: u32) {
        self.push("0x");
        self.hex(value.into(), (value | 1).ilog2() / 4 + 1);
    }
}

impl fmt::Write for Text<'_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.push(piece);
        Ok(())
    }
}

#[inline]
fn copy(to: &mut [MaybeUninit<u8>], from: &[u8]) {
    for (to, &from) in to.iter_mut().zip(from) {
        to.write(from);
    }
}

/// A C string that is built on the stack, and so needs no allocation. Its text is cut to fit `SIZE`
/// bytes together with the terminator.
pub struct Line<const SIZE: usize>([MaybeUninit<u8>; SIZE]);

impl<const SIZE: usize> Line<SIZE> {
    #[inline]
    pub fn new(write: impl FnOnce(&mut Text)) -> Self {
        const { assert!(SIZE > 0) };
        let mut line = Self([MaybeUninit::uninit(); SIZE]);
        Text::fill(&mut line.0, write);
        line
    }

    /// Returns a pointer to the text, which always ends with a zero byte.
    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// Displays bytes as `String::from_utf8_lossy` would, but without allocating.
pub struct Lossy<'a>(pub &'a [u8]);

impl fmt::Display for Lossy<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            out.write_str(chunk.valid())?;
            out.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
        })
    }
}

/// Returns the text that `write` produces in a buffer of `size` bytes.
#[cfg(test)]
#[allow(unsafe_code)]
pub fn written(size: usize, write: impl FnOnce(&mut Text)) -> String {
    let mut buffer = vec![MaybeUninit::new(0xff); size];
    let len = Text::fill(&mut buffer, write);
    // SAFETY: every byte of the buffer was initialised to 0xff above.
    let buffer: Vec<u8> = buffer.iter().map(|byte| unsafe { byte.assume_init() }).collect();
    assert!(size == 0 || buffer[len] == 0);
    Lossy(&buffer[..len]).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_gives_a_terminated_prefix() {
        let whole = "-12 00ab 0x0 0x1f";
        for size in 0..whole.len() + 3 {
            let cut = written(size, |text| {
                text.decimal(-12);
                text.push(" ");
                text.hex(0xab, 4);
                text.push(" ");
                text.short_hex(0);
                text.push(" ");
                text.short_hex(31);
            });
            assert_eq!(cut, whole[..size.saturating_sub(1).min(whole.len())]);
        }
    }
}
