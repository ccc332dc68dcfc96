//! The destinations that have requests waiting or under way, and whose turn it is.

use super::address::{Address, AddressMap};
use super::classes::Classes;
use super::lines::{Health, Line, Lines, Qp};
use crate::error::Result;
use crate::memory::{Id, Slab};
use crate::time::Time;
use crate::wire::Class;

pub struct Destination {
    pub address: Address,
    pub classes: Classes,
    /// How many packets it has answered with.
    pub answers: u32,
    pub health: Health,
    /// While it is silent, when it was last asked.
    pub asked: Time,
    /// Its requests that have begun and not ended.
    started: u32,
    /// A bit for each line that has its id. After a change of health the id stays in the old line,
    /// until it is passed over at the front.
    lines: u8,
    favoured: Qp,
}

impl Destination {
    fn places(&self, of_live: usize) -> usize {
        if self.health == Health::Live { of_live } else { 1 }
    }

    fn is_in(&self, line: Line) -> bool {
        self.lines & line.bit() != 0
    }

    fn may_send_from(&self, Line(qp, health): Line, places: usize) -> bool {
        self.health == health
            && (self.started as usize) < self.places(places)
            && self.classes.may_start_on(qp)
    }
}

/// In all that follows, `places` is how many requests a live destination may have under way.
#[derive(Default)]
pub struct Destinations {
    all: Slab<Destination>,
    ids: AddressMap,
    /// Each is empty, or begins with a destination that may send.
    lines: Lines,
}

impl Destinations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&mut self, id: Id) -> &mut Destination {
        &mut self.all[id]
    }

    pub fn has_line(&self, qp: Qp, health: Health) -> bool {
        !self.lines[Line(qp, health)].is_empty()
    }

    pub fn live_in_line(&self, qp: Qp) -> usize {
        self.lines[Line(qp, Health::Live)].len()
    }

    /// [`Self::review`] must follow, which forgets one that was given no request.
    pub fn find_or_add(
        &mut self,
        address: Address,
        class: Class,
        silence: impl FnOnce(&Address) -> Option<Time>,
    ) -> Result<Id> {
        let known = self.ids.entry(&address)?;
        if let Some(id) = *known {
            return Ok(id);
        }
        let room =
            self.all.reserve().and_then(|id| self.lines.reserve(self.all.len() + 1).map(|()| id));
        *known = room.ok();
        room.inspect_err(|_| self.ids.remove(&address))?;
        let asked = silence(&address);
        self.all.insert(Destination {
            health: if asked.is_some() { Health::Silent } else { Health::Live },
            asked: asked.unwrap_or_default(),
            address,
            classes: Classes::new(class),
            answers: 0,
            started: 0,
            lines: 0,
            favoured: Qp::Gsi,
        })
    }

    /// Takes the destination whose turn it is, which must then begin a request and be reviewed.
    pub fn next(&mut self, qp: Qp, health: Health, places: usize) -> Option<Id> {
        let line = Line(qp, health);
        let id = self.lines[line].pop_front()?;
        let destination = &mut self.all[id];
        destination.lines &= !line.bit();
        (destination.started, destination.favoured) = (destination.started + 1, qp.other());
        self.pass_over_unready(line, places);
        Some(id)
    }

    /// One of its requests has ended. It must then be reviewed.
    pub fn note_end(&mut self, id: Id) {
        self.all[id].started -= 1;
    }

    /// Gives the turn to those at the far end of the line.
    pub fn reverse(&mut self, qp: Qp, places: usize) {
        let line = Line(qp, Health::Live);
        self.lines[line].make_contiguous().reverse();
        self.pass_over_unready(line, places);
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
        let stood_in = self.join_lines(id, places);
        if stood_in != 0 {
            for line in Line::ALL.into_iter().filter(|line| stood_in & line.bit() != 0) {
                self.pass_over_unready(line, places);
            }
        }
    }

    /// Returns the lines that it stood in before. A destination that has nothing left is forgotten.
    fn join_lines(&mut self, id: Id, places: usize) -> u8 {
        let Destination { lines: stood_in, health, favoured, .. } = self.all[id];
        for qp in favoured.first() {
            let (destination, line) = (&mut self.all[id], Line(qp, health));
            if destination.is_in(line) || !destination.classes.may_start_on(qp) {
                continue;
            }
            // A place in a line reserves one of the destination's, so that its QPs take turns.
            let reserved = usize::from(destination.is_in(Line(qp.other(), health)));
            if destination.started as usize + reserved < destination.places(places) {
                destination.lines |= line.bit();
                match health {
                    Health::Live => self.lines[line].push_back(id),
                    Health::Silent => self.join_silent_line(id, line),
                }
            }
        }
        let destination = &self.all[id];
        if destination.started == 0 && destination.lines == 0 {
            self.ids.remove(&destination.address);
            self.all.remove(id);
        }
        stood_in
    }

    /// A program that cancels its sweeps gets to only the first few of this line. So those go first
    /// that were asked longest ago.
    fn join_silent_line(&mut self, id: Id, line: Line) {
        let (all, line) = (&self.all, &mut self.lines[line]);
        line.insert(line.partition_point(|&other| all[other].asked <= all[id].asked), id);
    }

    fn pass_over_unready(&mut self, line: Line, places: usize) {
        while let Some(&id) = self.lines[line].front() {
            let first = &mut self.all[id];
            if first.may_send_from(line, places) {
                break;
            }
            first.lines &= !line.bit();
            self.lines[line].pop_front();
            self.join_lines(id, places);
        }
    }
}
