//! Two pointers that are read and replaced together without a lock, such as a function and its
//! context.
//!
//! A process-wide lock cannot be used, because it would stay taken in a child that is forked while
//! another thread holds it.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst};

pub type Pair = [*mut c_void; 2];

const SLOTS: usize = u32::BITS as usize;

/// A writer fills a free slot and then makes that slot the current one. A writer that never
/// finishes, such as a thread that is missing after a fork, uses up one slot but blocks nobody.
pub struct AtomicPair {
    slots: [[AtomicPtr<c_void>; 2]; SLOTS],
    /// This mask has a bit set for the current slot and for each slot that a writer owns.
    taken: AtomicU32,
    /// This is the index of the current slot, plus `SLOTS` times the number of changes so far. The
    /// count lets a reader notice that its slot was reused while it was reading.
    current: AtomicUsize,
}

impl AtomicPair {
    /// Returns a pair of null pointers.
    pub const fn new() -> Self {
        Self {
            slots: [const { [const { AtomicPtr::new(null_mut()) }; 2] }; SLOTS],
            taken: AtomicU32::new(1),
            current: AtomicUsize::new(0),
        }
    }

    pub fn load(&self) -> Pair {
        loop {
            let current = self.current.load(SeqCst);
            let pair = self.read(current % SLOTS);
            if self.current.load(SeqCst) == current {
                return pair;
            }
        }
    }

    pub fn swap(&self, [first, second]: Pair) -> Pair {
        let slot = self.take_slot();
        self.slots[slot][0].store(first, SeqCst);
        self.slots[slot][1].store(second, SeqCst);
        let next = |current: usize| Some((current - current % SLOTS).wrapping_add(SLOTS) + slot);
        let (Ok(previous) | Err(previous)) = self.current.fetch_update(SeqCst, SeqCst, next);
        let replaced = self.read(previous % SLOTS);
        self.taken.fetch_and(!(1 << (previous % SLOTS)), SeqCst);
        replaced
    }

    fn read(&self, slot: usize) -> Pair {
        [self.slots[slot][0].load(SeqCst), self.slots[slot][1].load(SeqCst)]
    }

    fn take_slot(&self) -> usize {
        let take_lowest = |taken: u32| Some(taken | 1u32.checked_shl(taken.trailing_ones())?);
        loop {
            match self.taken.fetch_update(SeqCst, SeqCst, take_lowest) {
                Ok(before) => return before.trailing_ones() as usize,
                Err(_) => std::thread::yield_now(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(number: usize) -> Pair {
        [std::ptr::without_provenance_mut(number); 2]
    }

    #[test]
    fn no_thread_sees_half_a_change_and_each_pair_is_replaced_once() {
        let (pair, sum) = (AtomicPair::new(), AtomicUsize::new(0));
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    for number in 1..=20_000 {
                        sum.fetch_add(pair.swap(both(number))[1].addr(), SeqCst);
                        let [first, second] = pair.load();
                        assert_eq!(first, second);
                    }
                });
            }
        });
        assert_eq!(sum.into_inner() + pair.load()[0].addr(), 4 * (1..=20_000).sum::<usize>());
    }

    #[test]
    fn a_writer_that_never_finishes_holds_nobody_up() {
        let pair = AtomicPair::new();
        pair.take_slot();
        pair.swap(both(7));
        assert_eq!(pair.load(), both(7));
    }
}
