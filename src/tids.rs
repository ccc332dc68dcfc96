//! The TIDs of the packets whose replies the program reads itself. `mad_trid` and `mad_build_pkt`
//! take no port, so these belong to the process.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::forks;
use ibmad_engine::process::first_tid;
use ibmad_engine::proto::tid::LIBRARY_BIT;

/// The TIDs of a port's own kind that the program has put into packets, each in the place that its
/// low bits name.
static REUSED: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

/// Returns a new TID, which is never 0 and never one that a port draws.
pub fn draw() -> u64 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    static STARTED_IN_GENERATION: AtomicU32 = AtomicU32::new(u32::MAX);
    let generation = forks::counted().as_child;
    if STARTED_IN_GENERATION.load(Relaxed) != generation {
        forks::watch();
        // Threads that get here at once each jump ahead, which repeats no TID.
        NEXT.fetch_add(first_tid(), Relaxed);
        STARTED_IN_GENERATION.store(generation, Relaxed);
    }
    (NEXT.fetch_add(1, Relaxed) % (LIBRARY_BIT - 1) + 1).into()
}

/// Returns the TID that the program has chosen, or a new one for 0. The program may choose one that
/// a blocking call wrote back, and the next reply under it is then wanted after all.
#[inline]
pub fn chosen_or_drawn(tid: u64) -> u64 {
    if tid as u32 & LIBRARY_BIT != 0 {
        REUSED[tid as usize % REUSED.len()].store(tid as u32, Relaxed);
    }
    if tid == 0 { draw() } else { tid }
}

pub fn is_reused(tid: u32) -> bool {
    tid != 0 && REUSED[tid as usize % REUSED.len()].load(Relaxed) == tid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_tids_differ_and_are_never_a_ports() {
        let tids = [draw(), chosen_or_drawn(0)];
        assert!(tids[0] != tids[1] && tids.iter().all(|tid| (1..1 << 31).contains(tid)));
        assert!(!is_reused(0x9234_5678));
        assert_eq!(chosen_or_drawn(0x9234_5678), 0x9234_5678);
        assert!(is_reused(0x9234_5678));
    }
}
