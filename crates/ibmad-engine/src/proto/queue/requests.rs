//! The requests that a queue has accepted, until the program takes their replies. Each keeps one
//! entry throughout, so that ending it needs no memory.
//!
//! The entries are chained by their ids. A `VecDeque` for each destination would cost an allocation
//! for each, and moving a request to the ended ones could then fail.

use crate::error::Result;
use crate::memory::{Id, Slab};
use crate::proto::transaction::{Access, Reply, Submission};

const NONE: Id = Id::MAX;

/// How a request ended.
#[derive(Debug)]
pub struct Completion {
    pub tag: u64,
    pub outcome: Result<Reply>,
}

enum Stage {
    Waiting(Submission),
    Started,
    Ended(Result<Reply>),
}

struct Entry {
    tag: u64,
    /// How many requests the queue had accepted before this one.
    serial: u64,
    /// The next entry in this one's [`Chain`].
    next: Id,
    stage: Stage,
}

/// Some requests, in the order in which they were added. A request is in at most one chain.
#[derive(Clone, Copy)]
pub struct Chain {
    first: Id,
    last: Id,
}

impl Default for Chain {
    fn default() -> Self {
        Self { first: NONE, last: NONE }
    }
}

impl Chain {
    pub fn is_empty(&self) -> bool {
        self.first == NONE
    }
}

#[derive(Default)]
pub struct Requests {
    all: Slab<Entry>,
    ended: Chain,
    accepted: u64,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn reserve(&mut self) -> Result<()> {
        self.all.reserve().map(drop)
    }

    pub fn add(&mut self, chain: &mut Chain, tag: u64, submission: Submission) -> Result<()> {
        let id = self.insert(tag, Stage::Waiting(submission))?;
        self.push(chain, id);
        Ok(())
    }

    /// Accepts a request that will never be sent.
    pub fn add_ended(&mut self, tag: u64, outcome: Result<Reply>) -> Result<()> {
        self.insert(tag, Stage::Started).map(|id| self.end(id, outcome))
    }

    /// Returns the serial number and the access of the first in a chain of waiting requests.
    pub fn first(&self, chain: &Chain) -> Option<(u64, Access)> {
        match self.all.get(chain.first)? {
            Entry { serial, stage: Stage::Waiting(it), .. } => Some((*serial, it.access)),
            _ => None,
        }
    }

    /// Takes the first request from a chain of waiting ones.
    pub fn start(&mut self, chain: &mut Chain) -> Option<(Id, Submission)> {
        let id = self.pop(chain)?;
        match std::mem::replace(&mut self.all[id].stage, Stage::Started) {
            Stage::Waiting(submission) => Some((id, submission)),
            _ => None,
        }
    }

    pub fn end(&mut self, id: Id, outcome: Result<Reply>) {
        self.all[id].stage = Stage::Ended(outcome);
        let mut ended = self.ended;
        self.push(&mut ended, id);
        self.ended = ended;
    }

    /// Ends the requests in a chain of waiting ones to which `verdict` gives an outcome. It is
    /// passed each one's serial number.
    pub fn end_waiting(
        &mut self,
        chain: &mut Chain,
        mut verdict: impl FnMut(u64) -> Option<Result<Reply>>,
    ) {
        let mut unseen = std::mem::take(chain);
        while let Some(id) = self.pop(&mut unseen) {
            match verdict(self.all[id].serial) {
                Some(outcome) => self.end(id, outcome),
                None => self.push(chain, id),
            }
        }
    }

    /// Takes the request that ended first. With the last request, all the memory is given back.
    pub fn take_ended(&mut self) -> Option<Completion> {
        let mut ended = self.ended;
        let id = self.pop(&mut ended)?;
        self.ended = ended;
        let Entry { tag, stage, .. } = &mut self.all[id];
        let (tag, stage) = (*tag, std::mem::replace(stage, Stage::Started));
        self.all.remove(id);
        if self.all.is_empty() {
            self.all = Slab::default();
        }
        match stage {
            Stage::Ended(outcome) => Some(Completion { tag, outcome }),
            _ => None,
        }
    }

    fn insert(&mut self, tag: u64, stage: Stage) -> Result<Id> {
        let id = self.all.insert(Entry { tag, serial: self.accepted, next: NONE, stage })?;
        self.accepted += 1;
        Ok(id)
    }

    fn push(&mut self, chain: &mut Chain, id: Id) {
        self.all[id].next = NONE;
        match chain.is_empty() {
            true => chain.first = id,
            false => self.all[chain.last].next = id,
        }
        chain.last = id;
    }

    fn pop(&mut self, chain: &mut Chain) -> Option<Id> {
        let id = chain.first;
        chain.first = self.all.get(id)?.next;
        Some(id)
    }
}
