//! Text in a buffer that it can never overrun.

use std::ffi::c_char;
use std::fmt;
use std::mem::MaybeUninit;

/// Appends until the buffer is full and drops the rest, always keeping room for C's terminator.
pub struct Text<'a> {
    buffer: &'a mut [MaybeUninit<u8>],
    /// This many bytes have been written.
    len: usize,
    /// The longest that the text may become.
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

    /// How many more bytes fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit - self.len
    }

    /// Lets `write` add at most `most` bytes.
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

    /// The low `digits` hex digits of `value`, from 1 to 16.
    #[inline]
    pub fn hex(&mut self, value: u64, digits: u32) {
        let (mut left, len) = (value << (64 - 4 * digits), self.room().min(digits as usize));
        for digit in &mut self.buffer[self.len..][..len] {
            digit.write(b"0123456789abcdef"[(left >> 60) as usize]);
            left <<= 4;
        }
        self.len += len;
    }

    /// `0x` and as few digits as the value needs.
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

/// A text for C, of fewer than `SIZE` bytes, which needs no allocation.
pub struct Line<const SIZE: usize>([MaybeUninit<u8>; SIZE]);

impl<const SIZE: usize> Line<SIZE> {
    #[inline]
    pub fn new(write: impl FnOnce(&mut Text)) -> Self {
        const { assert!(SIZE > 0) };
        let mut line = Self([MaybeUninit::uninit(); SIZE]);
        Text::fill(&mut line.0, write);
        line
    }

    /// It is terminated.
    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// Bytes shown as text, as `String::from_utf8_lossy` shows them but with no allocation.
pub struct Lossy<'a>(pub &'a [u8]);

impl fmt::Display for Lossy<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            out.write_str(chunk.valid())?;
            out.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
        })
    }
}

/// What `write` produces in a buffer of `size` bytes.
#[cfg(test)]
#[allow(unsafe_code)]
pub fn written(size: usize, write: impl FnOnce(&mut Text)) -> String {
    let mut buffer = vec![MaybeUninit::new(0xff); size];
    let len = Text::fill(&mut buffer, write);
    // SAFETY: every byte began as 0xff.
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
