//! Which mailbox awaits the reply to which request.

use rustc_hash::FxHashMap;

use crate::wire::{Class, Mad, tid};

/// Room that is kept, so that a few threads' calls allocate nothing.
const FEW: usize = 8;

/// What ties a reply, or a timeout notice, to its request. The source is left out: redirects, LMC
/// and routers all change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(u64);

impl Ticket {
    #[inline]
    pub fn new(class: Class, tid: u64) -> Self {
        Self(u64::from(class.0) << 32 | u64::from(tid as u32))
    }

    #[inline]
    pub fn of(mad: &Mad) -> Self {
        Self::new(mad.class(), mad.tid())
    }

    pub fn is_from_recent_exchange(self) -> bool {
        tid::is_from_recent_exchange(self.0 as u32)
    }
}

/// A map whose first entry needs no hashing: most programs have one request at a time.
pub struct Claims<Owner> {
    first: Option<(Ticket, Owner)>,
    others: FxHashMap<Ticket, Owner>,
}

impl<Owner: Copy + PartialEq> Claims<Owner> {
    pub fn new() -> Self {
        Self { first: None, others: FxHashMap::with_capacity_and_hasher(FEW, <_>::default()) }
    }

    #[inline(always)]
    pub fn owner(&self, ticket: Ticket) -> Option<Owner> {
        match self.first {
            Some((first, owner)) if first == ticket => Some(owner),
            _ if self.others.is_empty() => None,
            _ => self.others.get(&ticket).copied(),
        }
    }

    /// The ticket must have no owner yet.
    #[inline(always)]
    pub fn insert(&mut self, ticket: Ticket, owner: Owner) {
        match self.first {
            None => self.first = Some((ticket, owner)),
            Some(_) => drop(self.others.insert(ticket, owner)),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, ticket: Ticket) -> Option<Owner> {
        match self.first.take_if(|(first, _)| *first == ticket) {
            Some((_, owner)) => Some(owner),
            None => self.others.remove(&ticket),
        }
    }

    /// Also gives back the memory that they took.
    pub fn remove_all_of(&mut self, leaving: Owner) {
        self.first.take_if(|(_, owner)| *owner == leaving);
        self.others.retain(|_, owner| *owner != leaving);
        self.others.shrink_to(FEW);
    }
}
