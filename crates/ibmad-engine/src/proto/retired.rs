//! The TIDs that no request holds, but under which a packet may still come.

use rustc_hash::FxHashMap;

use super::tid::{self, TidKey};
use crate::error::Result;
use crate::memory::try_array;
use crate::time::{Micros, SECOND, Time};

/// A duplicate of a reply is known as such for this many further requests.
const RECENT: usize = 1024;
/// Longer than a peer keeps a request, or goes on with a transfer (`recv_timeout_handler` in
/// Linux's `mad_rmpp.c` gives up after 40 seconds).
const LIFETIME: Micros = 60 * SECOND;
/// As many as one queue can have in flight. Past it, all are forgotten.
const MOST_UNSETTLED: usize = 1 << 17;

/// What has been sent under one TID, and has not come back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outstanding {
    /// Sends for which the kernel has passed on neither a reply nor a timeout notice.
    pub in_kernel: u32,
    /// Sends without a reply. A slow peer may yet answer them, timeout notice or not.
    pub unanswered: u32,
}

#[derive(Clone, Copy)]
struct Unsettled {
    in_kernel: u32,
    /// Whether the program sent it with `mad_send_via`, and so reads what comes back.
    is_programs: bool,
    expiry: Time,
}

pub struct RetiredTids {
    /// The latest that the port drew, each in the place that its low bits name. None is 0.
    recent: Box<[u32; RECENT]>,
    unsettled: FxHashMap<TidKey, Unsettled>,
    /// How many `unsettled` may hold before the expired ones are looked for.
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

    /// A request has ended. Its TID `was_drawn` by the port, or else chosen by the program.
    #[inline]
    pub fn retire(&mut self, now: Time, key: TidKey, was_drawn: bool, left: Outstanding) {
        if was_drawn {
            self.note_drawn(key.tid());
        }
        // A drawn TID never goes out again, so its unanswered sends can mislead nobody.
        if left.in_kernel > 0 || (left.unanswered > 0 && !was_drawn) {
            self.remember(now, key, left.in_kernel, false);
        }
    }

    /// The program sends a request, and will read the reply itself.
    pub fn reserve_for_program(&mut self, now: Time, key: TidKey) {
        if self.is_recent(key.tid()) {
            self.recent[key.tid() as usize % RECENT] = 0;
        }
        self.remember(now, key, 1, true);
    }

    /// Whether a reply to an earlier request may still come under this key.
    pub fn may_be_answered(&self, now: Time, key: TidKey) -> bool {
        !self.unsettled.is_empty() && self.unsettled.get(&key).is_some_and(|left| now < left.expiry)
    }

    /// Takes a reply or timeout notice that no request has claimed, and says whether it belongs to
    /// one that has ended. If not, it is the program's.
    pub fn absorb(&mut self, key: TidKey, is_reply: bool) -> bool {
        let is_recent = self.is_recent(key.tid());
        if let Some(left) = self.unsettled.get_mut(&key).filter(|left| left.in_kernel > 0) {
            left.in_kernel -= 1;
            let is_programs = left.is_programs;
            if left.in_kernel == 0 && (is_recent || (is_programs && is_reply)) {
                self.unsettled.remove(&key);
            }
            return !is_programs;
        }
        is_recent && !tid::is_in_programs_packet(key.tid())
    }

    #[cold]
    fn remember(&mut self, now: Time, key: TidKey, in_kernel: u32, is_programs: bool) {
        if self.unsettled.len() >= self.purge_at {
            self.unsettled.retain(|_, left| now < left.expiry);
            if self.unsettled.len() >= MOST_UNSETTLED {
                self.unsettled.clear();
            }
            self.purge_at = (2 * self.unsettled.len()).clamp(64, MOST_UNSETTLED);
        }
        if self.unsettled.try_reserve(1).is_ok() {
            self.unsettled
                .insert(key, Unsettled { in_kernel, is_programs, expiry: now + LIFETIME });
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

    #[test]
    fn duplicates_of_a_drawn_tid_are_absorbed_until_its_place_is_taken() {
        let mut retired = RetiredTids::new().unwrap();
        retired.retire(NOW, key(0x8000_0007), true, Outstanding::default());
        assert!(retired.absorb(key(0x8000_0007), true) && retired.absorb(key(0x8000_0007), true));
        for other in [key(7), key(0x8000_0407), key(0)] {
            assert!(!retired.absorb(other, true), "{other:?}");
        }
        retired.retire(NOW, key(0x8000_0407), true, Outstanding::default());
        assert!(!retired.absorb(key(0x8000_0007), true));
    }

    #[test]
    fn a_chosen_tid_absorbs_what_the_kernel_owes_and_stays_unsafe_for_a_minute() {
        let mut retired = RetiredTids::new().unwrap();
        retired.retire(NOW, key(1), false, Outstanding::default());
        retired.retire(NOW, key(2), false, Outstanding { in_kernel: 1, unanswered: 1 });
        retired.retire(NOW, key(3), false, Outstanding { in_kernel: 0, unanswered: 1 });
        assert_eq!(
            [1, 2, 2, 3].map(|tid| retired.absorb(key(tid), false)),
            [false, true, false, false]
        );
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
        retired.retire(NOW, key(0x8000_0009), true, Outstanding::default());
        retired.reserve_for_program(NOW, key(0x8000_0009));
        assert!(retired.may_be_answered(NOW, key(0x8000_0009)));
        assert_eq!([(); 2].map(|()| retired.absorb(key(0x8000_0009), true)), [false; 2]);
        assert!(!retired.may_be_answered(NOW, key(0x8000_0009)));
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
