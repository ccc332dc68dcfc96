//! Transaction ids. Only the low 32 bits are ours: the kernel writes its own into the rest
//! (`ib_umad_write` in Linux's `user_mad.c`).
//!
//! A port draws the TIDs of its own requests with bit 31 set, and `mad_trid` those for the program
//! with it clear. That only keeps the two apart: no packet is routed by it.

use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceNonZeroUsize;

use crate::wire::{Class, Mad};

const LIBRARY_BIT: u32 = 1 << 31;
/// How many of its latest TIDs a port knows again when the program hands one back.
const RECOGNISED: u32 = 1 << 28;

/// What ties a reply, or a timeout notice, to its request (`ib_find_send_mad` in Linux's `mad.c`).
/// The source is left out: redirects, LMC and routers all change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TidKey(NonZeroU64);

impl TidKey {
    /// Set in every key, so that an `Option` of one takes no more room.
    const TOP_BIT: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();

    pub fn new(class: Class, tid: u64) -> Self {
        Self(Self::TOP_BIT | u64::from(class.0) << 32 | u64::from(tid as u32))
    }

    pub fn of(mad: &Mad) -> Self {
        Self::new(mad.class(), mad.tid())
    }

    pub fn class(self) -> Class {
        Class((self.0.get() >> 32) as u8)
    }

    pub fn tid(self) -> u32 {
        self.0.get() as u32
    }
}

/// The TIDs that one port draws for its own requests.
pub struct TidSequence {
    next: u32,
    drawn: u32,
}

impl TidSequence {
    pub fn starting_at(next: u32) -> Self {
        Self { next, drawn: 0 }
    }

    pub fn draw(&mut self) -> u64 {
        let tid = self.next | LIBRARY_BIT;
        (self.next, self.drawn) = (self.next.wrapping_add(1), RECOGNISED.min(self.drawn + 1));
        tid.into()
    }

    pub fn has_drawn(&self, tid: u64) -> bool {
        let age = self.next.wrapping_sub(tid as u32) & !LIBRARY_BIT;
        tid >> 31 == 1 && (1..=self.drawn).contains(&age)
    }
}

/// So that a restarted program does not repeat its TIDs. C's `random()` is the program's.
pub fn random() -> u32 {
    RandomState::new().hash_one(0) as u32
}

/// A TID, never 0, for a request whose reply the program reads itself.
pub fn for_program() -> u64 {
    static START: OnceNonZeroUsize = OnceNonZeroUsize::new();
    static DRAWN: AtomicUsize = AtomicUsize::new(0);
    let start = START.get_or_init(|| NonZeroUsize::MIN | random() as usize);
    (start.get().wrapping_add(DRAWN.fetch_add(1, Relaxed)) % (LIBRARY_BIT as usize - 1) + 1) as u64
}

/// The TIDs that the program has put into packets for libibumad, each in the place that its low
/// bits name. `mad_build_pkt` takes no port, so this is the process's.
static IN_PROGRAMS_PACKETS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

/// As [`for_program`], unless the program has chosen a TID. That may be one that a blocking call
/// wrote back, and then its next reply is wanted after all.
pub fn chosen_by_program(tid: u64) -> u64 {
    if tid as u32 & LIBRARY_BIT != 0 {
        IN_PROGRAMS_PACKETS[tid as usize % IN_PROGRAMS_PACKETS.len()].store(tid as u32, Relaxed);
    }
    if tid == 0 { for_program() } else { tid }
}

pub fn is_in_programs_packet(tid: u32) -> bool {
    IN_PROGRAMS_PACKETS[tid as usize % IN_PROGRAMS_PACKETS.len()].load(Relaxed) == tid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_knows_just_the_tids_that_it_drew_across_the_wrap() {
        let mut tids = TidSequence::starting_at(u32::MAX);
        assert!(!tids.has_drawn(0xffff_fffe));
        assert_eq!([tids.draw(), tids.draw()], [0xffff_ffff, 0x8000_0000]);
        let asked = [0xffff_fffe, 0xffff_ffff, 0x8000_0000, 0x8000_0001, 0, 0x1_8000_0000];
        assert_eq!(asked.map(|tid| tids.has_drawn(tid)), [false, true, true, false, false, false]);
    }

    #[test]
    fn the_programs_tids_differ_and_are_never_a_ports() {
        let tids = [for_program(), chosen_by_program(0)];
        assert!(tids[0] != tids[1] && tids.iter().all(|tid| (1..1 << 31).contains(tid)));
        assert!(!is_in_programs_packet(0x9234_5678));
        assert_eq!(chosen_by_program(0x9234_5678), 0x9234_5678);
        assert!(is_in_programs_packet(0x9234_5678));
    }
}
