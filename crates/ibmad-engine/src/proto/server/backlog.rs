//! Requests for which no context is free, though they had to be read: the ACKs that free the
//! contexts lie behind them in the kernel's queue.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::contexts::RequestKey;
use crate::error::Result;
use crate::time::{MILLISECOND, Micros, Time};
use crate::wire::Packet;

pub const LIMIT: usize = 4096;
/// The contexts count as stuck when none has come free for this long. A client's ACK takes only
/// microseconds.
pub const STALL: Micros = 100 * MILLISECOND;

#[derive(Default)]
pub struct Backlog {
    requests: VecDeque<Packet>,
    keys: FxHashSet<RequestKey>,
    /// When the backlog began, or a request last left it for a context.
    moved: Time,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.requests.len() >= LIMIT
    }

    pub fn contains(&self, key: RequestKey) -> bool {
        !self.is_empty() && self.keys.contains(&key)
    }

    pub fn stuck_at(&self) -> Time {
        if self.is_empty() { Time::NEVER } else { self.moved + STALL }
    }

    pub fn push(&mut self, now: Time, request: &mut Packet) -> Result<()> {
        self.requests.try_reserve(1)?;
        self.keys.try_reserve(1)?;
        if self.is_empty() {
            self.moved = now;
        }
        self.keys.insert(RequestKey::of(request));
        request.stored.get_or_insert(now);
        self.requests.push_back(std::mem::replace(request, Packet::empty()));
        Ok(())
    }

    /// Takes the oldest request, for a context that has come free.
    pub fn advance(&mut self, now: Time) -> Option<Packet> {
        self.moved = now;
        self.pop()
    }

    pub fn pop(&mut self) -> Option<Packet> {
        let request = self.requests.pop_front()?;
        self.keys.remove(&RequestKey::of(&request));
        if self.is_empty() {
            *self = Self::default();
        }
        Some(request)
    }
}
