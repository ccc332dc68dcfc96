//! Ids in the order of a time that each has. Setting a time never allocates.

use crate::error::Result;
use crate::memory::Id;
use crate::time::Time;

const UNSET: u32 = u32::MAX;

/// A binary heap that knows where each id is.
#[derive(Default)]
pub struct Timers {
    heap: Vec<(Time, Id)>,
    positions: Vec<u32>,
}

impl Timers {
    /// Makes room for the ids up to this one.
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        let len = id as usize + 1;
        if len > self.positions.len() {
            self.heap.try_reserve(len - self.heap.len())?;
            self.positions.try_reserve(len - self.positions.len())?;
            self.positions.resize(len, UNSET);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.heap.len()
    }

    pub fn first(&self) -> Option<(Time, Id)> {
        self.heap.first().copied()
    }

    pub fn earliest(&self) -> Time {
        self.first().map_or(Time::NEVER, |(time, _)| time)
    }

    pub fn due(&self, now: Time) -> Option<Id> {
        self.first().filter(|&(time, _)| time <= now).map(|(_, id)| id)
    }

    /// `Time::NEVER` takes the id out.
    pub fn set(&mut self, id: Id, time: Time) {
        let position = std::mem::replace(&mut self.positions[id as usize], UNSET);
        match (position, time) {
            (UNSET, Time::NEVER) => {}
            (UNSET, _) => {
                self.heap.push((time, id));
                self.sift(self.heap.len() - 1, (time, id));
            }
            (_, Time::NEVER) => {
                if let Some(last) = self.heap.pop().filter(|last| last.1 != id) {
                    self.sift(position as usize, last);
                }
            }
            _ => self.sift(position as usize, (time, id)),
        }
    }

    /// Puts `entry` where it belongs, starting from the free position `at`.
    fn sift(&mut self, mut at: usize, entry: (Time, Id)) {
        while at > 0 && entry.0 < self.heap[(at - 1) / 2].0 {
            self.place(at, self.heap[(at - 1) / 2]);
            at = (at - 1) / 2;
        }
        loop {
            let child = match self.heap.get(2 * at + 1..) {
                Some([left, right, ..]) => 2 * at + 1 + usize::from(right.0 < left.0),
                Some([_]) => 2 * at + 1,
                _ => break,
            };
            if entry.0 <= self.heap[child].0 {
                break;
            }
            self.place(at, self.heap[child]);
            at = child;
        }
        self.place(at, entry);
    }

    fn place(&mut self, at: usize, entry: (Time, Id)) {
        self.heap[at] = entry;
        self.positions[entry.1 as usize] = at as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_always_the_earliest() {
        let (mut rng, mut timers) = (fastrand::Rng::with_seed(4), Timers::default());
        let mut times = [Time::NEVER; 40];
        timers.reserve(39).unwrap();
        for _ in 0..20_000 {
            let id = match timers.first() {
                Some((_, first)) if rng.bool() => first,
                _ => rng.u32(..40),
            };
            times[id as usize] = if rng.u8(..3) == 0 { Time::NEVER } else { Time(rng.u64(..99)) };
            timers.set(id, times[id as usize]);
            assert_eq!(timers.earliest(), times.into_iter().min().unwrap());
            assert_eq!(timers.len(), times.iter().filter(|&&time| time != Time::NEVER).count());
            assert!(timers.first().is_none_or(|(time, id)| times[id as usize] == time));
        }
    }
}
