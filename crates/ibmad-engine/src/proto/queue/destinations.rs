//! The destinations that have requests waiting or under way, and whose turn it is.

use super::address::{Address, AddressMap};
use super::classes::Classes;
use super::turns::{Group, Health, Qp, Turns};
use crate::error::Result;
use crate::memory::{Id, Slab};
use crate::time::Time;
use crate::wire::Class;

pub struct Destination {
    pub address: Address,
    pub classes: Classes,
    /// How many packets the destination has answered with.
    pub answers: u32,
    pub health: Health,
    /// When a silent destination was last asked.
    pub asked: Time,
    /// How many of its requests have begun and not ended.
    started: u32,
    /// The set of groups that hold its id. After a change of health the id stays in the old group,
    /// until it reaches the front and is passed over.
    groups: u8,
    /// The QP that gets its next free place, if requests for both are waiting.
    favoured: Qp,
}

impl Destination {
    /// Returns how many more of its requests may begin, where a live destination has `places`.
    fn free_places(&self, places: usize) -> usize {
        let all = if self.health == Health::Live { places } else { 1 };
        all.saturating_sub(self.started as usize)
    }

    fn may_send_from(&self, Group(qp, health): Group, places: usize) -> bool {
        self.health == health && self.free_places(places) > 0 && self.classes.may_start_on(qp)
    }

    /// Says whether it has a request for this group, and a free place that its turn in the other
    /// QP's group does not count on. So a destination's two QPs take turns.
    fn may_join(&self, group: Group, places: usize) -> bool {
        let Group(qp, health) = group;
        let promised = usize::from(self.groups & Group(qp.other(), health).bit() != 0);
        self.classes.may_start_on(qp)
            && self.groups & group.bit() == 0
            && self.free_places(places) > promised
    }
}

/// In its methods, `places` is how many requests a live destination may have under way.
#[derive(Default)]
pub struct Destinations {
    all: Slab<Destination>,
    ids: AddressMap,
    /// Each group is empty, or begins with a destination that may send.
    turns: Turns,
}

impl Destinations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&mut self, id: Id) -> &mut Destination {
        &mut self.all[id]
    }

    /// Says whether a destination of this health may send on this QP.
    pub fn has_ready(&self, qp: Qp, health: Health) -> bool {
        !self.turns[Group(qp, health)].is_empty()
    }

    /// Returns how many live destinations wait for a turn on this QP.
    pub fn live_ready(&self, qp: Qp) -> usize {
        self.turns[Group(qp, Health::Live)].len()
    }

    /// Returns the id of the destination at an address. `silence` tells when a new one was last
    /// asked, if it is known as silent. [`Self::review`] must follow, and forgets a destination
    /// that was given no request.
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
            self.all.reserve().and_then(|id| self.turns.reserve(self.all.len() + 1).map(|()| id));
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
            groups: 0,
            favoured: Qp::Gsi,
        })
    }

    /// Takes the destination whose turn it is, which must then begin a request and be reviewed.
    pub fn next(&mut self, qp: Qp, health: Health, places: usize) -> Option<Id> {
        let group = Group(qp, health);
        let id = self.turns[group].pop_front()?;
        let destination = &mut self.all[id];
        destination.groups &= !group.bit();
        (destination.started, destination.favoured) = (destination.started + 1, qp.other());
        self.pass_over_unready(group, places);
        Some(id)
    }

    /// Notes that one of a destination's requests has ended. [`Self::review`] must follow.
    pub fn note_end(&mut self, id: Id) {
        self.all[id].started -= 1;
    }

    /// Reverses the order in which the live destinations take their turns on this QP.
    pub fn reverse(&mut self, qp: Qp, places: usize) {
        let group = Group(qp, Health::Live);
        self.turns[group].make_contiguous().reverse();
        self.pass_over_unready(group, places);
    }

    /// Changes and reviews every destination.
    pub fn for_each(&mut self, places: usize, mut change: impl FnMut(&mut Destination)) {
        for id in self.all.id_range() {
            if let Some(destination) = self.all.get_mut(id) {
                change(destination);
                self.review(id, places);
            }
        }
    }

    /// Brings the turns up to date after any change of a destination.
    #[inline]
    pub fn review(&mut self, id: Id, places: usize) {
        let was_in = self.join_groups(id, places);
        if was_in != 0 {
            for group in Group::ALL.into_iter().filter(|group| was_in & group.bit() != 0) {
                self.pass_over_unready(group, places);
            }
        }
    }

    /// Adds a destination to the groups in which it may send, or forgets it if it has nothing left.
    /// Returns the set of groups that it was in before.
    #[inline]
    fn join_groups(&mut self, id: Id, places: usize) -> u8 {
        let destination = &self.all[id];
        let Destination { groups: was_in, health, favoured, started, .. } = *destination;
        if !destination.classes.has_waiting() {
            if started == 0 && was_in == 0 {
                self.ids.remove(&destination.address);
                self.all.remove(id);
            }
            return was_in;
        }
        for group in favoured.then_other().map(|qp| Group(qp, health)) {
            let destination = &mut self.all[id];
            if destination.may_join(group, places) {
                destination.groups |= group.bit();
                match health {
                    Health::Live => self.turns[group].push_back(id),
                    Health::Silent => self.join_silent_group(id, group),
                }
            }
        }
        was_in
    }

    /// A program that cancels its sweeps reaches only the first few silent destinations. So those
    /// that were asked longest ago go first.
    #[cold]
    fn join_silent_group(&mut self, id: Id, group: Group) {
        let (all, turns) = (&self.all, &mut self.turns[group]);
        turns.insert(turns.partition_point(|&other| all[other].asked <= all[id].asked), id);
    }

    /// Takes destinations from the front of a group until one may send.
    fn pass_over_unready(&mut self, group: Group, places: usize) {
        while let Some(&id) = self.turns[group].front() {
            let first = &mut self.all[id];
            if first.may_send_from(group, places) {
                break;
            }
            first.groups &= !group.bit();
            self.turns[group].pop_front();
            self.join_groups(id, places);
        }
    }
}
