//! The TIDs that no request holds, but under which a packet may still come.

use rustc_hash::FxHashMap;

use super::tid::TidKey;
use crate::error::Result;
use crate::memory::try_array;
use crate::time::{Micros, SECOND, Time};

/// A duplicate of a reply is recognised until the port has drawn this many further TIDs.
const RECENT: usize = 1024;
/// A TID is remembered for longer than a peer keeps a request, or goes on with a transfer
/// (`recv_timeout_handler` in Linux's `mad_rmpp.c` gives up after 40 seconds).
pub const LIFETIME: Micros = 60 * SECOND;
/// At most this many TIDs are remembered, which is as many requests as one queue can have in
/// flight. When there are more, all are forgotten.
const MOST_UNSETTLED: usize = 1 << 17;

/// The sends under one TID for which a packet may still come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outstanding {
    /// This counts the sends for which the kernel has passed on neither a reply nor a timeout
    /// notice.
    pub in_kernel: u32,
    /// This counts the sends without a reply. A slow peer may yet answer them, even after a timeout
    /// notice.
    pub unanswered: u32,
}

#[derive(Clone, Copy)]
struct Unsettled {
    in_kernel: u32,
    expiry: Time,
}

pub struct RetiredTids {
    /// The latest TIDs that the port drew, each in the place that its low bits name. A free place
    /// has 0.
    recent: Box<[u32; RECENT]>,
    unsettled: FxHashMap<TidKey, Unsettled>,
    /// When `unsettled` holds this many entries, the expired ones are removed.
    purge_at: usize,
}

impl RetiredTids {
    pub fn new() -> Result<Self> {
        Ok(Self { recent: try_array(0)?, unsettled: <_>::default(), purge_at: 0 })
    }

    pub fn note_drawn(&mut self, tid: u32) {
        self.recent[tid as usize % RECENT] = tid;
    }

    fn is_recent(&self, tid: u32) -> bool {
        tid != 0 && self.recent[tid as usize % RECENT] == tid
    }

    /// Notes that a request has ended. `was_drawn` is true if the port drew its TID, and false if
    /// the program chose it.
    #[inline]
    pub fn retire(&mut self, now: Time, key: TidKey, was_drawn: bool, left: Outstanding) {
        if was_drawn {
            self.note_drawn(key.tid());
        }
        // A drawn TID never goes out again, so its unanswered sends can mislead nobody.
        if left.in_kernel > 0 || (left.unanswered > 0 && !was_drawn) {
            self.remember(now, key, left.in_kernel);
        }
    }

    /// Forgets a TID that the program takes over for a request of its own.
    pub fn forget(&mut self, key: TidKey) {
        if self.is_recent(key.tid()) {
            self.recent[key.tid() as usize % RECENT] = 0;
        }
        self.unsettled.remove(&key);
    }

    /// Says whether a reply to an earlier request may still come under this key, or lie unread.
    pub fn may_be_answered(&self, now: Time, key: TidKey) -> bool {
        !self.unsettled.is_empty()
            && self.unsettled.get(&key).is_some_and(|left| left.in_kernel > 0 || now < left.expiry)
    }

    /// Says whether a packet under this key belongs to a request that has ended.
    pub fn owns(&self, key: TidKey) -> bool {
        self.is_recent(key.tid()) || self.unsettled.get(&key).is_some_and(|left| left.in_kernel > 0)
    }

    /// Notes that the kernel has passed on a reply or a timeout notice under this key.
    pub fn settle(&mut self, key: TidKey) {
        let is_recent = self.is_recent(key.tid());
        if let Some(left) = self.unsettled.get_mut(&key) {
            left.in_kernel = left.in_kernel.saturating_sub(1);
            if left.in_kernel == 0 && is_recent {
                self.unsettled.remove(&key);
            }
        }
    }

    #[cold]
    fn remember(&mut self, now: Time, key: TidKey, in_kernel: u32) {
        if self.unsettled.len() >= self.purge_at {
            self.unsettled.retain(|_, left| now < left.expiry);
            if self.unsettled.len() >= MOST_UNSETTLED {
                self.unsettled.clear();
            }
            self.purge_at = (2 * self.unsettled.len()).clamp(64, MOST_UNSETTLED);
        }
        if self.unsettled.try_reserve(1).is_ok() {
            self.unsettled.insert(key, Unsettled { in_kernel, expiry: now + LIFETIME });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Class;

    const NOW: Time = Time(5);

    fn key(tid: u64) -> TidKey {
        TidKey::new(Class::PERFORMANCE, tid)
    }

    impl RetiredTids {
        fn absorb(&mut self, key: TidKey) -> bool {
            let is_stale = self.owns(key);
            self.settle(key);
            is_stale
        }
    }

    #[test]
    fn duplicates_of_a_drawn_tid_are_absorbed_until_its_place_is_taken() {
        let mut retired = RetiredTids::new().unwrap();
        retired.retire(NOW, key(0x8000_0007), true, Outstanding::default());
        assert!(retired.absorb(key(0x8000_0007)) && retired.absorb(key(0x8000_0007)));
        for other in [key(7), key(0x8000_0407), key(0)] {
            assert!(!retired.absorb(other), "{other:?}");
        }
        retired.retire(NOW, key(0x8000_0407), true, Outstanding::default());
        assert!(!retired.absorb(key(0x8000_0007)));
    }

    #[test]
    fn a_chosen_tid_absorbs_what_the_kernel_owes_and_stays_unsafe_for_a_minute() {
        let mut retired = RetiredTids::new().unwrap();
        retired.retire(NOW, key(1), false, Outstanding::default());
        retired.retire(NOW, key(2), false, Outstanding { in_kernel: 1, unanswered: 1 });
        retired.retire(NOW, key(3), false, Outstanding { in_kernel: 0, unanswered: 1 });
        assert_eq!([1, 2, 2, 3].map(|tid| retired.absorb(key(tid))), [false, true, false, false]);
        assert_eq!(
            [1, 2, 3].map(|tid| retired.may_be_answered(NOW, key(tid))),
            [false, true, true]
        );
        assert_eq!(
            [59, 60].map(|seconds| retired.may_be_answered(NOW + seconds * SECOND, key(2))),
            [true, false]
        );
    }

    #[test]
    fn what_the_program_sends_is_its_own_even_under_a_tid_that_the_port_drew() {
        let mut retired = RetiredTids::new().unwrap();
        retired.retire(NOW, key(0x8000_0009), true, Outstanding { in_kernel: 1, unanswered: 1 });
        retired.forget(key(0x8000_0009));
        assert!(!retired.absorb(key(0x8000_0009)));
    }

    #[test]
    fn the_store_is_bounded_by_age_and_by_number() {
        let left = Outstanding { in_kernel: 1, unanswered: 1 };
        for (pause, most) in [(SECOND, 128), (0, MOST_UNSETTLED)] {
            let mut retired = RetiredTids::new().unwrap();
            for tid in 0..MOST_UNSETTLED as u64 + 9 {
                retired.retire(Time(tid * pause), key(tid), false, left);
                assert!(retired.unsettled.len() <= most);
            }
        }
    }
}
