//! The TIDs of the packets whose replies the program reads itself. `mad_trid` and `mad_build_pkt`
//! take no port, so these belong to the process.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::forks;
use ibmad_engine::process::first_tid;
use ibmad_engine::proto::tid::LIBRARY_BIT;

/// The TIDs that the program has lately put into packets.
pub static IN_PACKETS: RecentTids = RecentTids::new();
/// The TIDs that the library has lately drawn, and written back into the program's structs.
pub static WRITTEN_BACK: RecentTids = RecentTids::new();

/// A set of recent TIDs. Each is in the place that its low bits name, until a later TID takes that
/// place.
pub struct RecentTids([AtomicU32; 4096]);

impl RecentTids {
    const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; 4096])
    }

    pub fn insert(&self, tid: u32) {
        self.0[tid as usize % self.0.len()].store(tid, Relaxed);
    }

    pub fn contains(&self, tid: u32) -> bool {
        tid != 0 && self.0[tid as usize % self.0.len()].load(Relaxed) == tid
    }
}

/// Returns a new TID, which is never 0 and never one that a port draws.
pub fn draw() -> u64 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    static STARTED_IN_GENERATION: AtomicU32 = AtomicU32::new(u32::MAX);
    let generation = forks::counted().as_child;
    if STARTED_IN_GENERATION.load(Relaxed) != generation {
        forks::watch();
        // Threads that get here at once each advance the counter, which repeats no TID.
        NEXT.fetch_add(first_tid(), Relaxed);
        STARTED_IN_GENERATION.store(generation, Relaxed);
    }
    (NEXT.fetch_add(1, Relaxed) % (LIBRARY_BIT - 1) + 1).into()
}

/// Returns the TID for a packet: the one that the program has chosen, or a new one for 0.
#[inline]
pub fn chosen_or_drawn(chosen: u64) -> u64 {
    let tid = if chosen == 0 { draw() } else { chosen };
    if chosen == 0 {
        WRITTEN_BACK.insert(tid as u32);
    }
    IN_PACKETS.insert(tid as u32);
    tid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_tids_differ_and_are_never_a_ports() {
        let tids = [draw(), chosen_or_drawn(0)];
        assert!(tids[0] != tids[1] && tids.iter().all(|tid| (1..1 << 31).contains(tid)));
        let known = |tid: u64| [&IN_PACKETS, &WRITTEN_BACK].map(|set| set.contains(tid as u32));
        assert_eq!(tids.map(known), [[false; 2], [true; 2]]);
        assert_eq!(chosen_or_drawn(0x9234_5678), 0x9234_5678);
        assert_eq!(known(0x9234_5678), [true, false]);
    }
}
