//! The peers that have lately been silent through all the tries that a program has set.
//!
//! Such a program waits several timeouts for a dead peer, where the C library gives up after one.
//! Some ask that peer again and again: mstflint tries a vendor class before each access.

use rustc_hash::FxHashMap;

use crate::address::PATH_ENTRIES;
use crate::time::{Micros, SECOND, Time};
use crate::wire::{Class, Packet, Peer};

const LIFETIME: Micros = 60 * SECOND;
/// While this many peers are remembered, further ones are not.
const MOST: usize = 4096;

/// The agent of one class at one port of the fabric.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RemoteAgent {
    class: Class,
    oui: u32,
    peer: Peer,
    /// The number of hops of a directed route, and then its ports.
    route: [u8; PATH_ENTRIES],
}

impl RemoteAgent {
    /// Returns the agent that a request goes to, or that a reply comes from.
    fn of(packet: &Packet) -> Self {
        let (mad, mut route) = (&packet.mad, [0; PATH_ENTRIES]);
        if let Some(path) = mad.directed_path() {
            let hops = (path.hop_count as usize).min(PATH_ENTRIES - 1);
            route[..=hops].copy_from_slice(&path.ports[..=hops]);
            route[0] = hops as u8;
        }
        Self { class: mad.class(), oui: mad.oui(), peer: packet.header.route.peer(), route }
    }
}

#[derive(Default)]
pub struct SilentPeers {
    expiries: FxHashMap<RemoteAgent, Time>,
}

impl SilentPeers {
    pub fn has_peer_of(&self, now: Time, request: &Packet) -> bool {
        !self.expiries.is_empty()
            && self.expiries.get(&RemoteAgent::of(request)).is_some_and(|&expiry| now < expiry)
    }

    pub fn note_silence(&mut self, now: Time, request: &Packet) {
        self.expiries.retain(|_, expiry| now < *expiry);
        if self.expiries.len() < MOST && self.expiries.try_reserve(1).is_ok() {
            self.expiries.insert(RemoteAgent::of(request), now + LIFETIME);
        }
    }

    /// Forgets that a peer was silent. `packet` is the peer's reply, or the request that it has
    /// answered.
    #[inline]
    pub fn note_answer(&mut self, packet: &Packet) {
        if !self.expiries.is_empty() {
            self.expiries.remove(&RemoteAgent::of(packet));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Mad;

    fn request(class: u8, lid: u16, route: &[u8]) -> Packet {
        let mut packet = Packet { mad: Mad::starting_with(&[1, class, 1, 1]), ..Packet::empty() };
        packet.header.route.set(lid, 0, 0, 0);
        packet.mad[7] = route.len() as u8;
        packet.mad[129..][..route.len()].copy_from_slice(route);
        packet
    }

    #[test]
    fn silence_is_remembered_for_one_class_and_address_until_an_answer_or_for_a_minute() {
        let silent = [request(0x0a, 5, &[]), request(0x81, 0xffff, &[1, 2])];
        let others = [request(0x04, 5, &[]), request(0x0a, 6, &[]), request(0x81, 0xffff, &[1, 3])];
        let mut peers = SilentPeers::default();
        silent.iter().for_each(|request| peers.note_silence(Time(0), request));
        assert!(silent.iter().all(|request| peers.has_peer_of(Time(60 * SECOND - 1), request)));
        assert!(!silent.iter().any(|request| peers.has_peer_of(Time(60 * SECOND), request)));
        assert!(!others.iter().any(|request| peers.has_peer_of(Time(0), request)));
        peers.note_answer(&silent[0]);
        assert_eq!(silent.map(|request| peers.has_peer_of(Time(0), &request)), [false, true]);
    }

    #[test]
    fn the_table_is_bounded_and_makes_room_as_time_passes() {
        let mut peers = SilentPeers::default();
        (0..=MOST as u16).for_each(|lid| peers.note_silence(Time(0), &request(4, lid, &[])));
        assert_eq!(peers.expiries.len(), MOST);
        peers.note_silence(Time(LIFETIME), &request(4, 1, &[]));
        assert_eq!(peers.expiries.len(), 1);
    }
}
