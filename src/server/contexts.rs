//! The requests that a server is working on, by sender and by deadline.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::rmpp::{Receiver, Sender};
use crate::time::{Time, Timetable};
use crate::wire::rmpp::Header;
use crate::wire::{Mad, Packet, Peer, Route};

/// How many closed contexts are still known by their keys.
const REMEMBERED: usize = 256;

/// A whole request, as the program gets it.
pub struct Incoming {
    pub from: Route,
    /// Its first MAD, for the headers.
    pub first: Mad,
    pub data: Vec<u8>,
    pub(super) context: usize,
}

/// The sender, its QP and all 64 bits of the TID. The method is left out, since ACKs have another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(Peer, [u8; 4], u64);

impl Key {
    pub fn of(packet: &Packet) -> Self {
        Self(packet.envelope.route.peer(), packet.envelope.route.qp, packet.mad.tid())
    }
}

pub struct Context {
    key: Key,
    /// The way back to the client.
    pub route: Route,
    /// For a request that came by RMPP. It stays, to acknowledge repeated segments.
    pub receiver: Option<Box<Receiver>>,
    pub phase: Phase,
    deadline: Time,
}

pub enum Phase {
    Receiving,
    /// The program has the request, or will get it. This is the ACK that turned the direction.
    Serving(Option<Header>),
    Sending(Box<Sender>),
}

#[derive(Default)]
pub struct Contexts {
    all: Slab<Context>,
    ids: FxHashMap<Key, usize>,
    pub deadlines: Timetable,
    lately_closed: VecDeque<Key>,
}

impl Contexts {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn ids(&self) -> Vec<usize> {
        self.all.iter().map(|(id, _)| id).collect()
    }

    pub fn find(&self, key: Key) -> Option<usize> {
        self.ids.get(&key).copied()
    }

    pub fn get(&mut self, id: usize) -> &mut Context {
        &mut self.all[id]
    }

    pub fn open(&mut self, key: Key, route: Route, receiver: Option<Box<Receiver>>) -> usize {
        let id = self.all.insert(Context {
            key,
            route,
            receiver,
            phase: Phase::Receiving,
            deadline: Time::NEVER,
        });
        self.ids.insert(key, id);
        id
    }

    /// Whether a context's request is a copy of one that has just been dealt with.
    pub fn is_repeat(&self, id: usize) -> bool {
        self.lately_closed.contains(&self.all[id].key)
    }

    /// Files a context under its deadline, after a step that may have changed that.
    pub fn refile(&mut self, id: usize) {
        let context = &mut self.all[id];
        self.deadlines.remove(context.deadline, id);
        context.deadline = match (&context.phase, &context.receiver) {
            (Phase::Sending(sender), _) => sender.deadline(),
            (Phase::Receiving, Some(receiver)) => receiver.deadline(),
            _ => return,
        };
        self.deadlines.insert(context.deadline, id);
    }

    pub fn close(&mut self, id: usize) -> Context {
        let context = self.all.remove(id);
        self.ids.remove(&context.key);
        self.lately_closed.truncate(REMEMBERED - 1);
        self.lately_closed.push_front(context.key);
        self.deadlines.remove(context.deadline, id);
        context
    }
}
