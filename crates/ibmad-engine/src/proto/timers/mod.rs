//! Ids in the order of a time that each has. Setting a time never allocates.

mod heap;
mod list;

use crate::error::Result;
use crate::memory::Id;
use crate::time::Time;
use heap::Heap;
use list::List;

/// Requests with the same timeout set their timers in order, and those cost no sorting.
#[derive(Default)]
pub struct Timers {
    in_order: List,
    out_of_order: Heap,
}

impl Timers {
    /// Makes room for the ids up to this one.
    #[inline]
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        if self.in_order.has_room_for(id) {
            return Ok(());
        }
        self.out_of_order.reserve(id)?;
        self.in_order.reserve(id)
    }

    pub fn len(&self) -> usize {
        self.in_order.len() + self.out_of_order.len()
    }

    pub fn first(&self) -> Option<(Time, Id)> {
        match (self.in_order.first(), self.out_of_order.first()) {
            (Some(one), Some(other)) => Some(one.min(other)),
            (one, other) => one.or(other),
        }
    }

    pub fn earliest(&self) -> Time {
        self.first().map_or(Time::NEVER, |(time, _)| time)
    }

    pub fn due(&self, now: Time) -> Option<Id> {
        self.first().filter(|&(time, _)| time <= now).map(|(_, id)| id)
    }

    /// `Time::NEVER` takes the id out.
    pub fn set(&mut self, id: Id, time: Time) {
        if !self.in_order.remove(id) && self.out_of_order.len() > 0 {
            self.out_of_order.remove(id);
        }
        if time != Time::NEVER && !self.in_order.append(id, time) {
            self.out_of_order.insert(id, time);
        }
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
        for step in 0..20_000 {
            let id = match timers.first() {
                Some((_, first)) if rng.bool() => first,
                _ => rng.u32(..40),
            };
            let choices = [Time::NEVER, Time(step + rng.u64(..99)), Time(step + 50)];
            times[id as usize] = choices[rng.usize(..3)];
            timers.set(id, times[id as usize]);
            assert_eq!(timers.earliest(), times.into_iter().min().unwrap());
            assert_eq!(timers.len(), times.iter().filter(|&&time| time != Time::NEVER).count());
            assert!(timers.first().is_none_or(|(time, id)| times[id as usize] == time));
        }
    }
}
