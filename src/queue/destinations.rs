//! The requests that have not gone out yet, and whose turn it is.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::error::Result;
use crate::transaction::Order;
use crate::wire::{Class, Peer};

/// SMPs wait apart from the rest, so that their small window holds up nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    Smp,
    #[default]
    General,
}

impl Lane {
    pub fn of(class: Class) -> Self {
        if class.is_smp() { Self::Smp } else { Self::General }
    }

    pub fn other(self) -> Self {
        if self == Self::Smp { Self::General } else { Self::Smp }
    }
}

/// A LID with its GID, and the directed route from there if there is one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address(Peer, Box<[u8]>);

impl Address {
    fn of(order: &Order) -> Self {
        let is_directed = order.message.class() == Class::DIRECTED_SMP;
        let path = is_directed.then(|| order.message.first_mad().directed_path()).flatten();
        let route = path.map(|path| {
            [&path.destination_lid.to_be_bytes(), &path.ports[1..=path.hops().unwrap_or(0)]]
                .concat()
        });
        Self(order.route.peer(), route.unwrap_or_default().into())
    }
}

pub struct Waiting {
    pub order: Order,
    pub tag: u64,
}

pub struct Destination {
    pub address: Address,
    /// How many packets it has answered with.
    pub answers: u64,
    waiting: [VecDeque<Waiting>; 2],
    /// Whether it stands in a lane's line, which reserves one of its places.
    is_in_line: [bool; 2],
    in_flight: usize,
    favoured: Lane,
}

/// Only those with requests waiting or in flight.
#[derive(Default)]
pub struct Destinations {
    all: Slab<Destination>,
    ids: FxHashMap<Address, usize>,
    lines: [VecDeque<usize>; 2],
}

impl Destinations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&mut self, id: usize) -> &mut Destination {
        &mut self.all[id]
    }

    pub fn has_line(&self, lane: Lane) -> bool {
        !self.lines[lane as usize].is_empty()
    }

    /// In all that follows, `places` is how many requests one destination may have in flight.
    pub fn add(&mut self, mut request: Waiting, places: usize) -> Result<()> {
        let id = *self.ids.entry(Address::of(&request.order)).or_insert_with_key(|address| {
            self.all.insert(Destination {
                address: address.clone(),
                answers: 0,
                waiting: Default::default(),
                is_in_line: [false; 2],
                in_flight: 0,
                favoured: Lane::General,
            })
        });
        let waiting = &mut self.all[id].waiting[Lane::of(request.order.message.class()) as usize];
        if let Some(before) =
            waiting.back().filter(|before| before.order.route == request.order.route)
        {
            request.order.route = Arc::clone(&before.order.route);
        }
        let added = waiting.try_reserve(1).map(|()| waiting.push_back(request));
        self.review(id, places);
        Ok(added?)
    }

    /// Takes a request from the destination whose turn it is, and counts it as in flight.
    pub fn next(&mut self, lane: Lane, places: usize) -> Option<(usize, Waiting)> {
        loop {
            let id = self.lines[lane as usize].pop_front()?;
            let destination = &mut self.all[id];
            destination.is_in_line[lane as usize] = false;
            let has_place = destination.in_flight < places;
            let request =
                has_place.then(|| destination.waiting[lane as usize].pop_front()).flatten();
            destination.in_flight += usize::from(request.is_some());
            destination.favoured = lane.other();
            self.review(id, places);
            if let Some(request) = request {
                return Some((id, request));
            }
        }
    }

    pub fn landed(&mut self, id: usize, places: usize) {
        self.all[id].in_flight -= 1;
        self.review(id, places);
    }

    /// Gives up a class's waiting requests for a destination that has one in flight.
    pub fn give_up(&mut self, id: usize, class: Class, mut each: impl FnMut(u64)) {
        self.all[id].waiting[Lane::of(class) as usize].retain(|request| {
            let stays = request.order.message.class() != class;
            if !stays {
                each(request.tag);
            }
            stays
        });
    }

    /// The tags of all that wait.
    pub fn into_tags(self) -> impl Iterator<Item = u64> {
        let waiting = self.all.into_iter().flat_map(|(_, destination)| destination.waiting);
        waiting.flatten().map(|request| request.tag)
    }

    pub fn review_all(&mut self, places: usize) {
        let ids: Vec<usize> = self.all.iter().map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.review(id, places));
    }

    /// Puts a destination in line if it may send, and forgets it if it has nothing left.
    fn review(&mut self, id: usize, places: usize) {
        let destination = &mut self.all[id];
        let mut taken =
            destination.in_flight + destination.is_in_line.iter().filter(|&&is| is).count();
        for lane in [destination.favoured, destination.favoured.other()].map(|lane| lane as usize) {
            if taken < places
                && !destination.is_in_line[lane]
                && !destination.waiting[lane].is_empty()
            {
                destination.is_in_line[lane] = true;
                self.lines[lane].push_back(id);
                taken += 1;
            }
        }
        if taken == 0 {
            self.ids.remove(&self.all.remove(id).address);
        }
    }
}
