//! Who is waiting for which packet, and the packets that have not been collected yet.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::event::Counter;
use crate::wire::{COMMON_HEADER, Class, Mad, Packet, tid};

/// How many packets a mailbox holds, besides one for each reply that it awaits.
pub const MAILBOX_LIMIT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MailboxId(usize);

/// The mailbox behind `mad_receive_via`, for all that nobody else has claimed.
pub const UNCLAIMED: MailboxId = MailboxId(0);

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

    fn is_from_recent_exchange(self) -> bool {
        tid::is_from_recent_exchange(self.0 as u32)
    }
}

#[derive(Default)]
struct Mailbox {
    packets: VecDeque<Packet>,
    claims: usize,
}

pub struct Switchboard {
    mailboxes: Slab<Mailbox>,
    claims: FxHashMap<Ticket, MailboxId>,
    /// Tickets of past exchanges that the program has sent again itself, so that their replies are
    /// wanted after all.
    reused: VecDeque<Ticket>,
}

impl Switchboard {
    pub fn new() -> Self {
        // Room for the first calls, so that they allocate nothing.
        let mut board = Self {
            mailboxes: Slab::with_capacity(4),
            claims: FxHashMap::default(),
            reused: VecDeque::new(),
        };
        board.claims.reserve(8);
        board.open();
        board
    }

    #[inline]
    pub fn open(&mut self) -> MailboxId {
        MailboxId(self.mailboxes.insert(Mailbox::default()))
    }

    /// Closes a mailbox whose claims have all been released.
    #[inline]
    pub fn close(&mut self, mailbox: MailboxId) {
        self.mailboxes.remove(mailbox.0);
    }

    /// Has the replies to a request delivered to `mailbox`, and returns the TID to send it with:
    /// `wanted`, unless that is 0 or taken.
    #[inline]
    pub fn claim(&mut self, mailbox: MailboxId, class: Class, wanted: u64) -> u64 {
        let mut tid = wanted;
        loop {
            match self.claims.entry(Ticket::new(class, tid)) {
                Entry::Vacant(free) if tid != 0 => {
                    free.insert(mailbox);
                    self.mailboxes[mailbox.0].claims += 1;
                    return tid;
                }
                _ => tid = tid::for_exchange(),
            }
        }
    }

    #[inline]
    pub fn release(&mut self, ticket: Ticket) {
        if let Some(mailbox) = self.claims.remove(&ticket) {
            self.mailboxes[mailbox.0].claims -= 1;
        }
    }

    /// Notes a request whose reply the program will read itself.
    pub fn expect_unclaimed(&mut self, ticket: Ticket) {
        if ticket.is_from_recent_exchange() && !self.reused.contains(&ticket) {
            self.reused.truncate(MAILBOX_LIMIT - 1);
            self.reused.push_front(ticket);
        }
    }

    /// The mailbox that a packet belongs in, or the counter under which it is thrown away.
    #[inline]
    pub fn sort(&self, packet: &Packet) -> Result<MailboxId, Counter> {
        if packet.len < COMMON_HEADER {
            return Err(Counter::Dropped);
        }
        if packet.is_notice() || packet.mad.is_response() {
            let ticket = Ticket::of(&packet.mad);
            if let Some(&mailbox) = self.claims.get(&ticket) {
                return Ok(mailbox);
            }
            if ticket.is_from_recent_exchange() && !self.reused.contains(&ticket) {
                return Err(Counter::Stale);
            }
        }
        if packet.is_long() { Err(Counter::Dropped) } else { Ok(UNCLAIMED) }
    }

    /// A full mailbox drops the newcomer, as the kernel's queue does.
    pub fn deliver(&mut self, mailbox: MailboxId, packet: Packet) -> Result<(), Counter> {
        let mailbox = &mut self.mailboxes[mailbox.0];
        if mailbox.packets.len() >= MAILBOX_LIMIT + mailbox.claims {
            return Err(Counter::Dropped);
        }
        mailbox.packets.push_back(packet);
        Ok(())
    }

    #[inline]
    pub fn collect(&mut self, mailbox: MailboxId) -> Option<Packet> {
        self.mailboxes[mailbox.0].packets.pop_front()
    }
}
