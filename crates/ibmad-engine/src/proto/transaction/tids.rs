//! The TIDs that one transaction holds, and what is outstanding under each.

use crate::error::Result;
use crate::memory::Id;
use crate::proto::demux::{Owner, WantedTid};
use crate::proto::machine::PortState;
use crate::proto::retired::Outstanding;
use crate::proto::tid::TidKey;
use crate::wire::{Class, Packet};

/// A transaction holds at most this many TIDs, one for each of the default tries.
const MOST: usize = 3;

pub struct Tids {
    class: Class,
    request: Id,
    /// The current TID comes first. Earlier ones stay claimed, since a slow reply may still come
    /// under them.
    claimed: [(u64, Outstanding); MOST],
    len: usize,
}

impl Tids {
    pub fn new(class: Class, request: Id) -> Self {
        Self { class, request, claimed: Default::default(), len: 0 }
    }

    pub fn current(&self) -> u64 {
        self.claimed[0].0
    }

    pub fn key(&self) -> TidKey {
        TidKey::new(self.class, self.current())
    }

    /// Returns what is outstanding under the current TID.
    pub fn outstanding(&mut self) -> &mut Outstanding {
        &mut self.claimed[0].1
    }

    /// Makes a new TID the current one, and keeps as many of the others as there is room for.
    pub fn claim(&mut self, port: &mut PortState, wanted: WantedTid) -> Result<u64> {
        let owner = Owner { mailbox: port.mailbox, request: self.request };
        let tid = port.demux.claim(port.now, owner, self.class, wanted)?;
        if self.len > 0 {
            self.keep(port, MOST - 1);
            self.claimed.rotate_right(1);
        }
        (self.claimed[0], self.len) = ((tid, Outstanding::default()), self.len + 1);
        Ok(tid)
    }

    /// Releases all but the latest `count` TIDs.
    pub fn keep(&mut self, port: &mut PortState, count: usize) {
        while self.len > count {
            self.len -= 1;
            let (tid, outstanding) = self.claimed[self.len];
            port.demux.release(port.now, self.class, tid, outstanding);
        }
    }

    /// Notes a reply or a timeout notice, and says whether it has one of these TIDs.
    pub fn note_arrival(&mut self, packet: &Packet) -> bool {
        let (key, mut claimed) = (TidKey::of(&packet.mad), self.claimed.iter_mut().take(self.len));
        let found = claimed.find(|(tid, _)| *tid as u32 == key.tid());
        let Some((_, left)) = found.filter(|_| key.class() == self.class) else { return false };
        left.in_kernel = left.in_kernel.saturating_sub(1);
        left.unanswered = left.unanswered.saturating_sub((!packet.is_timeout_notice()).into());
        true
    }
}
