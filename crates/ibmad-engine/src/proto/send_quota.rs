//! How long the kernel may keep a request from the wire.
//!
//! Linux 7.3 lets an agent have only so many SA or SMP requests outstanding. The rest wait with no
//! timer running, and `write` does not say so (`get_sol_fc_max_outstanding` in its `mad.c`). Their
//! timeout notices still come, so only our own deadlines must allow for the wait.

use super::tid::TidKey;
use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::time::{Micros, Time};
use crate::wire::Class;

/// Sends past this many are not listed, which only makes the estimate longer.
const MOST_LISTED: usize = 1024;

fn quota(class: Class) -> Option<usize> {
    match class {
        Class::SA => Some(16),
        _ => class.is_smp().then_some(128),
    }
}

pub struct SendQuota {
    /// The sends that count, each with the time by which it is surely over.
    sends: Vec<(TidKey, Time)>,
    /// The same time for the sends that are not listed.
    unlisted_end: Time,
    /// Of any send since the list was last empty.
    longest: Micros,
    latest: Option<TidKey>,
}

impl SendQuota {
    pub fn new() -> Result<Self> {
        // With room for a few threads, so that their calls allocate nothing.
        let sends = try_with_capacity(8)?;
        Ok(Self { sends, unlisted_end: Time::AT_ONCE, longest: 0, latest: None })
    }

    /// Notes a send that is over `duration` after it reaches the wire, and returns when it reaches
    /// the wire at the latest.
    #[inline]
    pub fn admit(&mut self, now: Time, key: TidKey, duration: Micros) -> Time {
        match quota(key.class()) {
            Some(quota) => self.admit_within(quota, now, key, duration),
            None => now,
        }
    }

    fn admit_within(&mut self, quota: usize, now: Time, key: TidKey, duration: Micros) -> Time {
        self.sends.retain(|&(_, end)| end > now);
        self.longest = if self.sends.is_empty() { duration } else { self.longest.max(duration) };
        self.latest = Some(key);
        let mut start = now;
        if self.sends.len() >= quota {
            // It goes out when all but `quota - 1` of those ahead are over.
            self.sends.sort_unstable_by_key(|&(_, end)| end);
            let mut ahead = self.sends.iter().rev().filter(|send| send.0.class() == key.class());
            // Their ends allow for sends that have been answered since, and so grow without limit
            // in a busy queue. Each quota of those that are left is over within one duration.
            let by_count =
                now + ((ahead.clone().count() / quota) as u64).saturating_mul(self.longest);
            let by_ends = ahead.nth(quota - 1).map(|&(_, end)| end);
            start = by_ends.map_or(now, |end| end.min(by_count).max(self.unlisted_end));
        }
        if self.sends.len() < MOST_LISTED && self.sends.try_reserve(1).is_ok() {
            self.sends.push((key, start + duration));
        } else {
            self.unlisted_end = start + duration;
        }
        start
    }

    /// Threads write with no lock held, so sends that were admitted later can reach the kernel
    /// first. This says whether that would matter.
    #[inline]
    pub fn may_be_overtaken(&self, key: TidKey) -> bool {
        quota(key.class()).is_some_and(|quota| self.sends.len() > quota && self.latest != Some(key))
    }

    /// A reply, a timeout notice or a refusal has ended one send.
    #[inline]
    pub fn settle(&mut self, key: TidKey) {
        if let Some(position) = self.sends.iter().position(|send| send.0 == key) {
            self.sends.remove(position);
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
    fn past_the_lists_end_the_estimate_is_never_too_early() {
        let found = starts(&mut SendQuota::new().unwrap(), Class::SA, 0..2 * MOST_LISTED as u64);
        assert!(found.iter().zip(0..).all(|(&start, ahead)| start > ahead / 16 * 100));
    }
}
