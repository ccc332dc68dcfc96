//! The TIDs of the packets whose replies the program reads itself. `mad_trid` and `mad_build_pkt`
//! take no port, so these belong to the process.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::forks;
use ibmad_engine::process::{TidOrigin, first_tid};
use ibmad_engine::proto::tid::LIBRARY_BIT;

/// The latest TIDs that the program has put into packets, each in the place that its low bits name.
static IN_PACKETS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
/// This is set in the place of a TID that was drawn for its packet.
const WRITTEN_BACK: u64 = 1 << 32;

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

/// Returns the TID for a packet: the one that the program has chosen, or a new one for 0.
#[inline]
pub fn chosen_or_drawn(chosen: u64) -> u64 {
    let (tid, flag) = if chosen == 0 { (draw(), WRITTEN_BACK) } else { (chosen, 0) };
    if origin(tid as u32).is_none() {
        place(tid as u32).store(u64::from(tid as u32) | flag, Relaxed);
    }
    tid
}

pub fn origin(tid: u32) -> Option<TidOrigin> {
    let entry = place(tid).load(Relaxed);
    let origin = match entry & WRITTEN_BACK {
        0 => TidOrigin::ChosenByProgram,
        _ => TidOrigin::WrittenBack,
    };
    (tid != 0 && entry as u32 == tid).then_some(origin)
}

fn place(tid: u32) -> &'static AtomicU64 {
    &IN_PACKETS[tid as usize % IN_PACKETS.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_tids_differ_and_are_never_a_ports() {
        let tids = [draw(), chosen_or_drawn(0)];
        assert!(tids[0] != tids[1] && tids.iter().all(|tid| (1..1 << 31).contains(tid)));
        assert_eq!(chosen_or_drawn(tids[1]), tids[1]);
        assert_eq!(tids.map(|tid| origin(tid as u32)), [None, Some(TidOrigin::WrittenBack)]);
        assert_eq!(chosen_or_drawn(0x9234_5678), 0x9234_5678);
        assert_eq!(origin(0x9234_5678), Some(TidOrigin::ChosenByProgram));
    }
}
