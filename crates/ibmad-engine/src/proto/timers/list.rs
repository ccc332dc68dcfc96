//! Timers that are set in the order of their times: a list, from which any can be taken at once.

use crate::error::Result;
use crate::memory::Id;
use crate::time::Time;

/// Id `n` has link `n + 1`. This one closes the ring, and its time is before all others.
const HEAD: usize = 0;

#[derive(Clone, Copy)]
struct Link {
    /// `Time::NEVER` while the id is not in the list.
    time: Time,
    previous: u32,
    next: u32,
}

#[derive(Default)]
pub struct List {
    links: Vec<Link>,
    len: usize,
}

impl List {
    pub fn has_room_for(&self, id: Id) -> bool {
        id as usize + 1 < self.links.len()
    }

    /// Makes room for the ids up to this one, for which there is none yet.
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        let len = id as usize + 2;
        self.links.try_reserve(len - self.links.len())?;
        self.links.resize(len, Link { time: Time::NEVER, previous: 0, next: 0 });
        self.links[HEAD].time = Time::AT_ONCE;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<(Time, Id)> {
        let first = self.links.first()?.next;
        first.checked_sub(1).map(|id| (self.links[first as usize].time, id))
    }

    /// Adds an id that is not in the list, unless its time is before the last one's.
    pub fn append(&mut self, id: Id, time: Time) -> bool {
        let (own, last) = (id + 1, self.links[HEAD].previous);
        if time < self.links[last as usize].time {
            return false;
        }
        self.links[own as usize] = Link { time, previous: last, next: HEAD as u32 };
        (self.links[last as usize].next, self.links[HEAD].previous) = (own, own);
        self.len += 1;
        true
    }

    /// Says whether the id was in the list.
    pub fn remove(&mut self, id: Id) -> bool {
        let link = &mut self.links[id as usize + 1];
        if std::mem::replace(&mut link.time, Time::NEVER) == Time::NEVER {
            return false;
        }
        let Link { previous, next, .. } = *link;
        (self.links[previous as usize].next, self.links[next as usize].previous) = (next, previous);
        self.len -= 1;
        true
    }
}
