//! How long the kernel may keep a request from the wire.
//!
//! Since Linux 6.17, an agent may have only so many SA or SMP requests outstanding. The rest wait
//! with no timer running, and `write` does not say so (`get_sol_fc_max_outstanding` in its
//! `mad.c`). Their timeout notices still come, so only our own deadlines must allow for the wait.

use std::collections::VecDeque;

use super::tid::TidKey;
use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::time::{Micros, Time};
use crate::wire::Class;

/// The classes that have a quota, each with its size at the kernel's default `recv_queue_size`.
const QUOTAS: [(Class, usize); 3] =
    [(Class::SA, 16), (Class::SMP, 128), (Class::DIRECTED_SMP, 128)];
/// Each class always has room for this many sends, so that a few threads' calls allocate nothing.
const FEW_SENDS: usize = 8;
/// Room for more sends than this is given back when none is left.
const MOST_KEPT: usize = 1024;

fn index_of(class: Class) -> Option<usize> {
    QUOTAS.iter().position(|&(limited, _)| limited == class)
}

pub fn applies_to(class: Class) -> bool {
    index_of(class).is_some()
}

/// What the kernel may be holding of a port's sends, for each class in [`QUOTAS`].
pub struct SendQuota([ClassSends; QUOTAS.len()]);

struct ClassSends {
    quota: usize,
    /// The sends that count against the quota, in the order of the time by which each is surely
    /// over.
    sends: VecDeque<(Time, TidKey)>,
    /// The longest duration of any send since there last was none.
    longest: Micros,
    /// The send that was admitted last.
    latest: Option<TidKey>,
}

impl SendQuota {
    pub fn new() -> Result<Self> {
        let [sa, smp, directed] = QUOTAS.map(|(_, quota)| ClassSends::new(quota));
        Ok(Self([sa?, smp?, directed?]))
    }

    /// Notes a send that is over `duration` after it reaches the wire, and returns when it reaches
    /// the wire at the latest.
    #[inline]
    pub fn admit(&mut self, now: Time, key: TidKey, duration: Micros) -> Time {
        index_of(key.class()).map_or(now, |index| self.0[index].admit(now, key, duration))
    }

    /// Threads write with no lock held, so sends that were admitted later can reach the kernel
    /// first. This says whether that could have delayed the send with this key.
    #[inline]
    pub fn may_be_overtaken(&self, key: TidKey) -> bool {
        let class = index_of(key.class()).map(|index| &self.0[index]);
        class.is_some_and(|class| class.sends.len() > class.quota && class.latest != Some(key))
    }

    /// Notes that a reply, a timeout notice or a refusal has ended one send.
    #[inline]
    pub fn settle(&mut self, key: TidKey) {
        if let Some(index) = index_of(key.class()) {
            self.0[index].settle(key);
        }
    }
}

impl ClassSends {
    fn new(quota: usize) -> Result<Self> {
        Ok(Self { quota, sends: try_with_capacity(FEW_SENDS)?.into(), longest: 0, latest: None })
    }

    fn admit(&mut self, now: Time, key: TidKey, duration: Micros) -> Time {
        while self.sends.front().is_some_and(|&(end, _)| end <= now) {
            self.sends.pop_front();
        }
        self.longest = if self.sends.is_empty() { duration } else { self.longest.max(duration) };
        self.latest = Some(key);
        let start = self.next_start(now);
        // Without memory the send goes uncounted, and later ones may then time out a little early.
        if self.sends.try_reserve(1).is_ok() {
            let end = start + duration;
            self.sends.insert(self.sends.partition_point(|send| send.0 <= end), (end, key));
        }
        start
    }

    /// A new send goes out when all but `quota - 1` of the sends ahead of it are over.
    fn next_start(&self, now: Time) -> Time {
        let Some(last_to_wait_for) = self.sends.len().checked_sub(self.quota) else { return now };
        // The listed ends allow for sends that have been answered since, and so grow without limit
        // in a busy queue. But each quota of the sends that are left is over within one duration.
        let rounds = (self.sends.len() / self.quota) as u64;
        self.sends[last_to_wait_for].0.min(now + rounds.saturating_mul(self.longest))
    }

    fn settle(&mut self, key: TidKey) {
        if let Some(position) = self.sends.iter().position(|send| send.1 == key) {
            self.sends.remove(position);
        }
        if self.sends.is_empty() && self.sends.capacity() > MOST_KEPT {
            if let Ok(smaller) = Self::new(self.quota) {
                *self = smaller;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(quota: &mut SendQuota, class: Class, tids: std::ops::Range<u64>) -> Vec<u64> {
        tids.map(|tid| quota.admit(Time(1), TidKey::new(class, tid), 100).0).collect()
    }

    #[test]
    fn each_quota_of_silent_requests_ahead_adds_one_timeout() {
        let mut quota = SendQuota::new().unwrap();
        assert_eq!(
            starts(&mut quota, Class::SA, 0..33),
            [&[1; 16][..], &[101; 16], &[201]].concat()
        );
        assert_eq!(starts(&mut quota, Class::SMP, 0..129), [&[1; 128][..], &[101]].concat());
        assert_eq!(starts(&mut quota, Class::PERFORMANCE, 0..200), [1; 200]);
    }

    #[test]
    fn sends_that_are_answered_or_over_hold_up_nothing() {
        let mut quota = SendQuota::new().unwrap();
        starts(&mut quota, Class::SA, 0..16);
        quota.settle(TidKey::new(Class::SA, 3));
        assert_eq!(starts(&mut quota, Class::SA, 16..18), [1, 101]);
        assert_eq!(quota.admit(Time(101), TidKey::new(Class::SA, 18), 100), Time(101));
    }

    #[test]
    fn the_wait_grows_by_one_timeout_for_each_quota_however_many_are_ahead() {
        let found = starts(&mut SendQuota::new().unwrap(), Class::SMP, 0..5000);
        assert!(found.iter().zip(0..).all(|(&start, ahead)| start == 1 + ahead / 128 * 100));
    }
}
