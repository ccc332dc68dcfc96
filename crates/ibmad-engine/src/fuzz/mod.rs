//! What must hold for any bytes from a user or a peer. `make fuzz` searches for bytes that break
//! it, and the unit tests try a few thousand.

pub mod addresses;
pub mod packets;
pub mod segments;
#[cfg(test)]
mod tests;

use crate::wire::{Mad, Packet, Route};

/// Bytes that are used up as choices. Past their end, each is 0.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn take(&mut self, most: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(most.min(self.0.len()));
        taken
    }

    fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    /// Mostly one of `likely`, but any number can come.
    fn number(&mut self, likely: &[u32]) -> u32 {
        match self.byte() {
            0xf0.. => u32::from_le_bytes([(); 4].map(|()| self.byte())),
            choice => likely[usize::from(choice) % likely.len()],
        }
    }
}

/// As the device hands it over: `head`, cut to `len` bytes or extended with `filler`.
fn received(route: Route, head: &Mad, len: usize, filler: u8) -> Packet {
    let mut bytes = head.to_vec();
    bytes.resize(len, filler);
    let mut packet = Packet { len, mad: Mad::starting_with(&bytes), ..Packet::empty() };
    packet.header.route = route;
    if packet.is_long() {
        packet.long = bytes;
    }
    packet
}
