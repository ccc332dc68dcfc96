//! Who is waiting for which packet, and the packets that have not been collected yet.

use std::collections::VecDeque;

use slab::Slab;

use super::claims::{Claims, Ticket};
use crate::event::Counter;
use crate::transport::Served;
use crate::wire::{COMMON_HEADER, Class, Packet, tid};

/// How many packets a mailbox holds, besides one for each reply that it awaits.
pub const MAILBOX_LIMIT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MailboxId(usize);

/// The mailbox behind `mad_receive_via`, for all that nobody else has claimed.
pub const UNCLAIMED: MailboxId = MailboxId(0);

#[derive(Default)]
struct Slot {
    packets: VecDeque<Packet>,
    claims: usize,
}

pub struct Switchboard {
    mailboxes: Slab<Slot>,
    /// An empty one that has been closed, kept because every blocking call opens one.
    spare: Option<MailboxId>,
    claims: Claims<MailboxId>,
    services: Vec<Service>,
}

/// A server's claim to requests. One of `mad_register_server_via` has the mailbox [`UNCLAIMED`].
struct Service {
    class: Class,
    served: Served,
    mailbox: MailboxId,
}

impl Switchboard {
    pub fn new() -> Self {
        // Room for the first calls, so that they allocate nothing.
        let mut board = Self {
            mailboxes: Slab::with_capacity(4),
            spare: None,
            claims: Claims::new(),
            services: Vec::new(),
        };
        board.open();
        board
    }

    #[inline(always)]
    pub fn open(&mut self) -> MailboxId {
        self.spare.take().unwrap_or_else(|| MailboxId(self.mailboxes.insert(Slot::default())))
    }

    /// Closes a mailbox whose claims have all been released.
    #[inline(always)]
    pub fn close(&mut self, mailbox: MailboxId) {
        if self.spare.is_none() && self.mailboxes[mailbox.0].packets.capacity() == 0 {
            self.spare = Some(mailbox);
        } else {
            self.mailboxes.remove(mailbox.0);
        }
    }

    /// Gives up all that a mailbox has claimed, and the memory that this took.
    pub fn reset(&mut self, mailbox: MailboxId) {
        self.mailboxes[mailbox.0] = Slot::default();
        self.claims.remove_all_of(mailbox);
        self.services.retain(|service| service.mailbox != mailbox);
    }

    /// Has the requests of a class delivered to `mailbox`.
    pub fn serve(&mut self, mailbox: MailboxId, class: Class, served: Served) {
        self.services.push(Service { class, served, mailbox });
    }

    pub fn has_server(&self, class: Class, oui: u32) -> bool {
        let mut servers = self.services.iter().filter(|service| service.mailbox != UNCLAIMED);
        servers.any(|server| server.class == class && server.served.oui == oui)
    }

    /// Has the replies to a request delivered to `mailbox`, and returns the TID to send it with:
    /// `wanted`, unless that is 0 or taken.
    #[inline(always)]
    pub fn claim(&mut self, mailbox: MailboxId, class: Class, wanted: u64) -> u64 {
        let mut tid = wanted;
        while tid == 0 || self.claims.owner(Ticket::new(class, tid)).is_some() {
            tid = tid::for_exchange();
        }
        self.claims.insert(Ticket::new(class, tid), mailbox);
        self.mailboxes[mailbox.0].claims += 1;
        tid
    }

    #[inline(always)]
    pub fn release(&mut self, ticket: Ticket) {
        if let Some(mailbox) = self.claims.remove(ticket) {
            self.mailboxes[mailbox.0].claims -= 1;
        }
    }

    /// The mailbox that a packet belongs in, or the counter under which it is thrown away.
    #[inline(always)]
    pub fn sort(&self, packet: &Packet) -> Result<MailboxId, Counter> {
        if packet.len < COMMON_HEADER {
            return Err(Counter::Dropped);
        }
        if packet.is_notice() || packet.mad.is_response() {
            let ticket = Ticket::of(&packet.mad);
            if let Some(mailbox) = self.claims.owner(ticket) {
                return Ok(mailbox);
            }
            if ticket.is_from_recent_exchange() {
                return Err(Counter::Stale);
            }
        }
        if packet.is_long() { Err(Counter::Dropped) } else { Ok(self.server_of(packet)) }
    }

    /// Goes by content, because ibsim reports wrong agents and ignores methods and OUIs.
    fn server_of(&self, packet: &Packet) -> MailboxId {
        // A server's are requests, and its own responses when they bounce.
        if packet.is_notice() != packet.mad.is_response() {
            return UNCLAIMED;
        }
        let of_class =
            || self.services.iter().filter(|service| service.class == packet.mad.class());
        let taker = of_class().find(|service| service.served.takes(&packet.mad));
        taker.or_else(|| of_class().next()).map_or(UNCLAIMED, |service| service.mailbox)
    }

    pub fn has_mail(&self, mailbox: MailboxId) -> bool {
        !self.mailboxes[mailbox.0].packets.is_empty()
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

    #[inline(always)]
    pub fn collect(&mut self, mailbox: MailboxId) -> Option<Packet> {
        self.mailboxes[mailbox.0].packets.pop_front()
    }
}
