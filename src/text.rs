//! Text in a buffer that it can never overrun.

/// Appends until the buffer is full and drops the rest, always keeping room for C's terminator.
pub struct Text<'a> {
    buffer: &'a mut [u8],
    len: usize,
    /// The longest that the text may become.
    limit: usize,
}

impl<'a> Text<'a> {
    /// Runs `write` on the buffer, terminates the text and returns its length.
    #[inline]
    pub fn fill(buffer: &'a mut [u8], write: impl FnOnce(&mut Self)) -> usize {
        let limit = buffer.len().saturating_sub(1);
        let mut text = Self { buffer, len: 0, limit };
        write(&mut text);
        if let Some(end) = text.buffer.get_mut(text.len) {
            *end = 0;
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

    #[inline(always)]
    pub fn push(&mut self, piece: impl AsRef<[u8]>) {
        let piece = piece.as_ref();
        // Apart from the cut, so that a piece of constant length is copied inline.
        if piece.len() <= self.room() {
            self.buffer[self.len..][..piece.len()].copy_from_slice(piece);
            self.len += piece.len();
        } else {
            self.push_cut(piece);
        }
    }

    #[cold]
    fn push_cut(&mut self, piece: &[u8]) {
        let room = self.room();
        self.buffer[self.len..self.limit].copy_from_slice(&piece[..room]);
        self.len = self.limit;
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
            *digit = b"0123456789abcdef"[(left >> 60) as usize];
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

impl std::fmt::Write for Text<'_> {
    fn write_str(&mut self, piece: &str) -> std::fmt::Result {
        self.push(piece);
        Ok(())
    }
}

/// What `write` produces in a buffer of `size` bytes.
#[cfg(test)]
pub fn written(size: usize, write: impl FnOnce(&mut Text)) -> String {
    let mut buffer = vec![0xff; size];
    let len = Text::fill(&mut buffer, write);
    assert!(size == 0 || buffer[len] == 0);
    String::from_utf8_lossy(&buffer[..len]).into_owned()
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
