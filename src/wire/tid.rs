//! Transaction ids. Only the low 32 bits are ours: the kernel writes its own into the rest.
//!
//! Ids for the library's own exchanges have bit 31 set and those for the program have it clear.
//! A late reply to a finished exchange is therefore known by its id alone.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

const OWN: u32 = 1 << 31;
/// How many of the latest exchanges are recognised. The rest of the range stays free for programs
/// that make up their own ids.
const RECOGNISED: u64 = 1 << 24;

/// Random, so that a restarted program does not repeat its ids, and apart from C's `random()`.
static START: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0) >> 33);
static PROGRAM_IDS: AtomicU64 = AtomicU64::new(0);
static EXCHANGE_IDS: AtomicU64 = AtomicU64::new(0);
/// The exchanges' ids that the program has used again, each in the place that its low bits name.
static REUSED: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

/// Draws the start now, so that no request pays for it.
pub fn prepare() {
    LazyLock::force(&START);
}

/// An id, never 0, for a request whose reply the program reads itself.
pub fn for_program() -> u64 {
    (*START + PROGRAM_IDS.fetch_add(1, Relaxed)) % u64::from(OWN - 1) + 1
}

/// The same, unless the program has chosen one. That may be an exchange's, left in a struct that it
/// uses again, and then the reply is wanted after all.
#[inline(always)]
pub fn chosen_by_program(tid: u64) -> u64 {
    if tid as u32 & OWN != 0 {
        REUSED[tid as usize % REUSED.len()].store(tid as u32, Relaxed);
    }
    if tid == 0 { for_program() } else { tid }
}

/// An id for a request whose reply the library waits for.
#[inline]
pub fn for_exchange() -> u64 {
    ((*START + EXCHANGE_IDS.fetch_add(1, Relaxed)) as u32 | OWN).into()
}

/// Whether a reply that no call awaits is a late one.
pub fn is_from_recent_exchange(tid: u32) -> bool {
    let drawn = EXCHANGE_IDS.load(Relaxed);
    let age = ((*START + drawn) as u32).wrapping_sub(tid) & !OWN;
    tid & OWN != 0
        && (1..=drawn.min(RECOGNISED)).contains(&age.into())
        && REUSED[tid as usize % REUSED.len()].load(Relaxed) != tid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ids_of_exchanges_are_recognised() {
        assert!(is_from_recent_exchange(for_exchange() as u32));
        assert!(!is_from_recent_exchange(for_program() as u32));
        assert!(!is_from_recent_exchange(for_exchange() as u32 ^ 1 << 30));
    }
}
