//! The requests that a server is working on, by sender and by timer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::memory::{Id, Slab, TryBox};
use crate::proto::rmpp::{Receiver, Sender};
use crate::proto::timers::Timers;
use crate::time::Time;
use crate::wire::rmpp::Header;
use crate::wire::{Mad, Packet, Peer, Route};

/// How many closed contexts are still known by their keys.
const REMEMBERED: usize = 256;

/// A whole request, as the program gets it.
pub struct Incoming {
    pub from: Route,
    /// The request's first MAD, which has its headers.
    pub first: Mad,
    pub data: Vec<u8>,
    pub(super) context: Id,
}

/// What tells requests apart: the sender, its QP and all 64 bits of the TID, whose upper half names
/// the sender's agent (`ib_umad_write` in Linux's `user_mad.c`). The method is left out, since a
/// request's ACKs have another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestKey(Peer, [u8; 4], u64);

impl RequestKey {
    pub fn of(packet: &Packet) -> Self {
        Self(packet.header.route.peer(), packet.header.route.qp, packet.mad.tid())
    }
}

pub struct Context {
    key: RequestKey,
    /// The way back to the client.
    pub route: Route,
    /// The receiver of a request that came by RMPP. It stays after the request is whole, to
    /// acknowledge repeated segments.
    pub receiver: Option<TryBox<Receiver>>,
    pub phase: Phase,
    /// When the client was last heard from, or its transfer began.
    pub heard: Time,
    /// Whether the context's id is in `Contexts::to_poll`.
    pub is_listed: bool,
}

pub enum Phase {
    Receiving,
    /// The program has the request, or will get it. After a long request, this holds the client's
    /// ACK that turned the direction, once it has come.
    Serving(Option<Header>),
    Sending(TryBox<Sender>),
}

#[derive(Default)]
pub struct Contexts {
    pub all: Slab<Context>,
    pub timers: Timers,
    ids: FxHashMap<RequestKey, Id>,
    /// The contexts that may have a segment to send.
    to_poll: VecDeque<Id>,
    lately_closed: VecDeque<RequestKey>,
    /// The latest requests that came by RMPP and got an answer of one MAD.
    lately_answered: VecDeque<RequestKey>,
}

impl Contexts {
    pub fn find(&self, key: RequestKey) -> Option<Id> {
        self.ids.get(&key).copied()
    }

    pub fn open(&mut self, now: Time, request: &Packet) -> Result<Id> {
        let (key, id) = (RequestKey::of(request), self.all.reserve()?);
        self.timers.reserve(id)?;
        self.ids.try_reserve(1)?;
        self.to_poll.try_reserve(self.all.len() + 1 - self.to_poll.len())?;
        self.lately_closed.try_reserve_exact(REMEMBERED - self.lately_closed.len())?;
        self.ids.insert(key, id);
        self.all.insert(Context {
            key,
            route: request.header.route.reversed(request.mad.class()),
            receiver: None,
            phase: Phase::Receiving,
            heard: now,
            is_listed: false,
        })
    }

    /// Says whether the context that has just closed was not the first with this key.
    pub fn was_repeat(&self, key: RequestKey) -> bool {
        self.lately_closed.iter().filter(|&&closed| closed == key).nth(1).is_some()
    }

    pub fn note_plain_answer(&mut self, id: Id) {
        self.lately_answered.truncate(REMEMBERED - 1);
        if self.all[id].receiver.is_some() && self.lately_answered.try_reserve(1).is_ok() {
            self.lately_answered.push_front(self.all[id].key);
        }
    }

    pub fn was_long_and_answered(&self, key: RequestKey) -> bool {
        self.lately_answered.contains(&key)
    }

    /// Sets a context's timer, and has it polled, after a step that may have changed it.
    pub fn update(&mut self, id: Id) {
        let context = &mut self.all[id];
        let timer = match (&context.phase, &context.receiver) {
            (Phase::Sending(sender), _) => {
                if !std::mem::replace(&mut context.is_listed, true) {
                    self.to_poll.push_back(id);
                }
                sender.poll_timeout()
            }
            (Phase::Receiving, Some(receiver)) => receiver.poll_timeout(),
            _ => Time::NEVER,
        };
        self.timers.set(id, timer);
    }

    pub fn has_any_to_poll(&self) -> bool {
        !self.to_poll.is_empty()
    }

    pub fn next_to_poll(&mut self) -> Option<Id> {
        self.to_poll.pop_front().inspect(|&id| self.all[id].is_listed = false)
    }

    pub fn close(&mut self, id: Id) {
        let Context { key, is_listed, .. } = self.all[id];
        if is_listed {
            self.to_poll.retain(|&listed| listed != id);
        }
        self.all.remove(id);
        self.ids.remove(&key);
        self.timers.set(id, Time::NEVER);
        self.lately_closed.truncate(REMEMBERED - 1);
        self.lately_closed.push_front(key);
    }

    pub fn key(&self, id: Id) -> RequestKey {
        self.all[id].key
    }
}
