//! Transaction ids. Only the low 32 bits are ours: the kernel writes its own into the rest
//! (`ib_umad_write` in Linux's `user_mad.c`).
//!
//! A port draws the TIDs of its own requests with bit 31 set, and `mad_trid` draws those for the
//! program with that bit clear. The bit only keeps the two kinds apart, and never decides who gets
//! a packet.

use std::num::NonZeroU64;

use crate::wire::{Class, Mad};

/// This bit is set in every TID that a port draws.
pub const LIBRARY_BIT: u32 = 1 << 31;
/// A port recognises this many of its latest TIDs when the program passes one in again.
const RECOGNISED: u32 = 1 << 28;

/// The class and the TID, which tie a reply or a timeout notice to its request (`ib_find_send_mad`
/// in Linux's `mad.c`). The source address is left out, because redirects, LMC and routers all
/// change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TidKey(NonZeroU64);

impl TidKey {
    /// This bit is set in every key, so that an `Option` of one takes no more room.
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
    own: Drawn,
    /// In the child of a fork, the program's structs can still hold the TIDs of the parent.
    of_parent: Drawn,
}

/// A run of consecutive TIDs, which ends before `next`.
#[derive(Clone, Copy, Default)]
struct Drawn {
    next: u32,
    count: u32,
}

impl TidSequence {
    pub fn starting_at(next: u32) -> Self {
        Self { own: Drawn { next, count: 0 }, of_parent: Drawn::default() }
    }

    pub fn draw(&mut self) -> u64 {
        let Drawn { next, count } = self.own;
        self.own = Drawn { next: next.wrapping_add(1), count: RECOGNISED.min(count + 1) };
        (next | LIBRARY_BIT).into()
    }

    /// Goes on from another TID, in the child of a fork.
    pub fn restart(&mut self, next: u32) {
        *self = Self { of_parent: self.own, ..Self::starting_at(next) };
    }

    pub fn has_drawn(&self, tid: u64) -> bool {
        let is_in = |run: Drawn| {
            run.next.wrapping_sub(tid as u32).wrapping_sub(1) & !LIBRARY_BIT < run.count
        };
        tid >> 31 == 1 && (is_in(self.own) || is_in(self.of_parent))
    }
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
    fn after_a_restart_it_knows_the_tids_from_before_and_after_and_no_others() {
        let mut tids = TidSequence::starting_at(5);
        tids.draw();
        tids.restart(900);
        assert_eq!(tids.draw(), 0x8000_0384);
        let asked = [0x8000_0005, 0x8000_0384, 0x8000_0006, 0xdead_0002, 5];
        assert_eq!(asked.map(|tid| tids.has_drawn(tid)), [true, true, false, false, false]);
    }
}
