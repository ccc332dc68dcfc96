//! The destinations that have requests waiting or under way, and whose turn it is.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::address::Address;
use super::requests::List;
use crate::error::Result;
use crate::memory::{Id, Slab};
use crate::wire::Class;

/// The QP that a request goes to. SMPs wait apart from the rest, so that their small window holds
/// up nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Qp {
    Smi,
    #[default]
    Gsi,
}

impl Qp {
    pub fn of(class: Class) -> Self {
        if class.is_smp() { Self::Smi } else { Self::Gsi }
    }

    /// This one, and then the other.
    pub fn first(self) -> [Self; 2] {
        [self, self.other()]
    }

    pub fn other(self) -> Self {
        if self == Self::Smi { Self::Gsi } else { Self::Smi }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Live,
    /// It gets one request at a time, after the live ones.
    Silent,
}

pub struct Destination {
    pub address: Address,
    /// For each QP.
    pub waiting: [List; 2],
    /// How many packets it has answered with.
    pub answers: u32,
    pub health: Health,
    /// Its requests that have begun and not ended.
    started: u32,
    /// For each QP and health, whether that line has its id. After a change of health the id stays
    /// in the old line, until it is passed over at the front.
    is_in_line: [[bool; 2]; 2],
    favoured: Qp,
}

impl Destination {
    fn has_room(&self, places: usize) -> bool {
        (self.started as usize) < if self.health == Health::Live { places } else { 1 }
    }
}

/// In all that follows, `places` is how many requests a live destination may have under way.
#[derive(Default)]
pub struct Destinations {
    all: Slab<Destination>,
    ids: FxHashMap<Address, Id>,
    /// For each QP and health. One of them always begins with a destination that may send.
    lines: [[VecDeque<Id>; 2]; 2],
}

impl Destinations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&mut self, id: Id) -> &mut Destination {
        &mut self.all[id]
    }

    pub fn has_line(&self, qp: Qp, health: Health) -> bool {
        !self.lines[qp as usize][health as usize].is_empty()
    }

    /// [`Self::review`] must follow, which forgets one that was given no request.
    pub fn find_or_add(
        &mut self,
        address: Address,
        health: impl FnOnce(&Address) -> Health,
    ) -> Result<Id> {
        if let Some(&id) = self.ids.get(&address) {
            return Ok(id);
        }
        self.ids.try_reserve(1)?;
        for line in self.lines.as_flattened_mut() {
            if line.capacity() <= self.all.len() {
                line.try_reserve_exact(self.all.len() * 5 / 4 + 2 - line.len())?;
            }
        }
        let id = self.all.insert(Destination {
            address: address.try_clone()?,
            waiting: Default::default(),
            answers: 0,
            health: health(&address),
            started: 0,
            is_in_line: Default::default(),
            favoured: Qp::Gsi,
        })?;
        self.ids.insert(address, id);
        Ok(id)
    }

    /// Takes the destination whose turn it is, which must then begin a request and be reviewed.
    pub fn next(&mut self, qp: Qp, health: Health) -> Option<Id> {
        let id = self.lines[qp as usize][health as usize].pop_front()?;
        let destination = &mut self.all[id];
        destination.is_in_line[qp as usize][health as usize] = false;
        (destination.started, destination.favoured) = (destination.started + 1, qp.other());
        Some(id)
    }

    /// One of its requests has ended. It must then be reviewed.
    pub fn note_end(&mut self, id: Id) {
        self.all[id].started -= 1;
    }

    /// Gives the turn to those at the far end of the line.
    pub fn reverse(&mut self, qp: Qp, places: usize) {
        self.lines[qp as usize][Health::Live as usize].make_contiguous().reverse();
        self.pass_over_unready(places);
    }

    pub fn for_each(&mut self, places: usize, mut change: impl FnMut(&mut Destination)) {
        for id in self.all.id_range() {
            if let Some(destination) = self.all.get_mut(id) {
                change(destination);
                self.review(id, places);
            }
        }
    }

    /// Brings the lines up to date after any change of a destination.
    pub fn review(&mut self, id: Id, places: usize) {
        self.join_lines(id, places);
        self.pass_over_unready(places);
    }

    /// Forgets a destination that has nothing left.
    fn join_lines(&mut self, id: Id, places: usize) {
        let destination = &mut self.all[id];
        let health = destination.health as usize;
        let places = if destination.health == Health::Live { places } else { 1 };
        // A place in a line reserves one of the destination's, so that its QPs take turns.
        let lines = destination.is_in_line.iter().filter(|is_in| is_in[health]).count();
        let mut taken = destination.started as usize + lines;
        for qp in destination.favoured.first().map(|qp| qp as usize) {
            let may_join =
                !destination.is_in_line[qp][health] && !destination.waiting[qp].is_empty();
            if may_join && taken < places {
                destination.is_in_line[qp][health] = true;
                self.lines[qp][health].push_back(id);
                taken += 1;
            }
        }
        if destination.started == 0 && destination.is_in_line == [[false; 2]; 2] {
            self.ids.remove(&destination.address);
            self.all.remove(id);
        }
    }

    fn pass_over_unready(&mut self, places: usize) {
        for health in [Health::Live, Health::Silent] {
            for qp in [Qp::Smi as usize, Qp::Gsi as usize] {
                while let Some(&id) = self.lines[qp][health as usize].front() {
                    let first = &mut self.all[id];
                    if first.health == health
                        && first.has_room(places)
                        && !first.waiting[qp].is_empty()
                    {
                        break;
                    }
                    first.is_in_line[qp][health as usize] = false;
                    self.lines[qp][health as usize].pop_front();
                    self.join_lines(id, places);
                }
            }
        }
    }
}
