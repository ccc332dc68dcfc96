//! Checks of properties that must hold for any bytes from a user or a peer. `make fuzz` searches
//! for bytes that fail a check, and the unit tests try a few thousand inputs.

pub mod addresses;
pub mod packets;
pub mod segments;
#[cfg(test)]
mod tests;

use crate::wire::{Mad, Packet, Route};

/// The fuzzer's bytes, which a check consumes one by one to make its choices. Once they are used
/// up, every further byte reads as 0.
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

    /// Returns one of the `likely` numbers most of the time, and otherwise an arbitrary number.
    fn number(&mut self, likely: &[u32]) -> u32 {
        match self.byte() {
            0xf0.. => u32::from_le_bytes([(); 4].map(|()| self.byte())),
            choice => likely[usize::from(choice) % likely.len()],
        }
    }
}

/// Builds a packet as the device would deliver it. Its bytes are `head`, cut to `len` bytes or
/// extended to that length with `filler`.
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
