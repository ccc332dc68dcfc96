//! A timer for each of some ids, and which of them is due first.
//!
//! Setting a timer must not allocate, because nothing could report the failure, and a `BTreeMap`
//! cannot reserve memory. So the timers lie in a sorted `VecDeque`. Requests that have the same
//! timeout set theirs in order, which costs no sorting.

use std::collections::VecDeque;

use crate::error::Result;
use crate::memory::Id;
use crate::time::Time;

#[derive(Clone, Copy)]
struct Entry {
    time: Time,
    id: Id,
    /// The entry is outdated once its timer has another version.
    version: u32,
}

#[derive(Clone, Copy)]
struct Timer {
    /// This is `Time::NEVER` while the timer is not set.
    time: Time,
    version: u32,
}

#[derive(Default)]
pub struct Timers {
    by_id: Vec<Timer>,
    /// A changed timer leaves its old entry here, until that reaches the front or its room is
    /// needed.
    by_time: VecDeque<Entry>,
    len: usize,
}

impl Entry {
    fn is_current(&self, by_id: &[Timer]) -> bool {
        by_id[self.id as usize].version == self.version
    }
}

impl Timers {
    /// Makes room for the ids up to this one.
    #[inline]
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        let ids = id as usize + 1;
        if ids > self.by_id.len() {
            // With two entries for each id, dropping the outdated ones frees at least half the
            // room.
            self.by_time.try_reserve((2 * ids).saturating_sub(self.by_time.len()))?;
            self.by_id.try_reserve(ids - self.by_id.len())?;
            self.by_id.resize(ids, Timer { time: Time::NEVER, version: 0 });
        }
        Ok(())
    }

    /// Returns how many timers are set.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<(Time, Id)> {
        self.by_time.front().map(|entry| (entry.time, entry.id))
    }

    pub fn earliest(&self) -> Time {
        self.first().map_or(Time::NEVER, |(time, _)| time)
    }

    pub fn due(&self, now: Time) -> Option<Id> {
        self.first().filter(|&(time, _)| time <= now).map(|(_, id)| id)
    }

    /// Sets an id's timer, or clears it if the time is `Time::NEVER`.
    #[inline]
    pub fn set(&mut self, id: Id, time: Time) {
        let timer = &mut self.by_id[id as usize];
        let (was_set, version) = (timer.time != Time::NEVER, timer.version.wrapping_add(1));
        *timer = Timer { time, version };
        if was_set {
            self.len -= 1;
            while self.by_time.front().is_some_and(|entry| !entry.is_current(&self.by_id)) {
                self.by_time.pop_front();
            }
        }
        if time != Time::NEVER {
            self.len += 1;
            self.insert(Entry { time, id, version });
        }
    }

    #[inline]
    fn insert(&mut self, entry: Entry) {
        let is_last = self.by_time.back().is_none_or(|last| last.time <= entry.time);
        match is_last && self.by_time.len() < self.by_time.capacity() {
            true => self.by_time.push_back(entry),
            false => self.insert_anywhere(entry),
        }
    }

    #[cold]
    fn insert_anywhere(&mut self, entry: Entry) {
        let Self { by_id, by_time, .. } = self;
        if by_time.len() == by_time.capacity() {
            by_time.retain(|entry| entry.is_current(by_id));
        }
        by_time.insert(by_time.partition_point(|other| other.time <= entry.time), entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_always_the_earliest_and_setting_allocates_nothing() {
        let (mut rng, mut timers) = (fastrand::Rng::with_seed(4), Timers::default());
        let mut times = [Time::NEVER; 40];
        timers.reserve(39).unwrap();
        for step in 0..20_000 {
            // In the second half one timer stays at the front, so that outdated entries pile up.
            if step == 10_000 {
                times[0] = Time::AT_ONCE;
                timers.set(0, Time::AT_ONCE);
            }
            let id = match timers.first() {
                Some((_, first)) if rng.bool() && step < 10_000 => first,
                _ => rng.u32(1..40),
            };
            let choices = [Time::NEVER, Time(step + rng.u64(..99)), Time(step + 50)];
            times[id as usize] = choices[rng.usize(..3)];
            let memory = allocation_counter::measure(|| timers.set(id, times[id as usize]));
            assert_eq!(memory.count_total, 0);
            assert_eq!(timers.earliest(), times.into_iter().min().unwrap());
            assert_eq!(timers.len(), times.iter().filter(|&&time| time != Time::NEVER).count());
            assert!(timers.first().is_none_or(|(time, id)| times[id as usize] == time));
        }
    }
}
