//! Decides who owns each packet, and keeps the packets in mailboxes until their owners collect
//! them.

use std::collections::VecDeque;

use super::claims::Claims;
use super::posted::PostedRequests;
use super::retired::{Outstanding, RetiredTids};
use super::rmpp;
use super::send_quota::SendQuota;
use super::silent_peers::SilentPeers;
use super::tid::{LIBRARY_BIT, TidKey, TidSequence};
use crate::counter::Counter;
use crate::error::Result;
use crate::memory::{Id, Slab};
use crate::process::{Forks, Process, Stateless};
use crate::time::{Micros, SECOND, Time};
use crate::wire::{BaseVersion, COMMON_HEADER, Class, Packet, Served};

/// How many packets a mailbox holds, besides those that its owner has asked for.
pub const MAILBOX_LIMIT: usize = 4096;
/// For this long after a transfer the kernel swallows another under the same TID (`complete_rmpp`
/// in Linux's `mad_rmpp.c`), so a long reply that is seen again within it is the same one.
const SAME_TRANSFER: Micros = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MailboxId(Id);

/// The mailbox behind `mad_receive_via`, for every packet that nobody else has claimed.
pub const UNCLAIMED: MailboxId = MailboxId(0);

/// The owner of a TID: the mailbox for its replies, and the id by which that mailbox's queue or
/// call knows the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub mailbox: MailboxId,
    pub request: Id,
}

/// The TID that a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WantedTid {
    Fresh,
    /// The request keeps this TID, unless the reply to an earlier request could then pass for its
    /// own.
    IfSafe(u64),
    /// The program runs a transfer under this TID, so the request keeps it unless another holds it.
    Continued(u64),
}

#[derive(Default)]
struct Mailbox {
    packets: VecDeque<Packet>,
    /// This counts the requests or transfers that the mailbox's owner has under way.
    load: usize,
}

/// A server's claim to requests. A server from `mad_register_server_via` has the mailbox
/// [`UNCLAIMED`].
struct Subscription {
    class: Class,
    served: Served,
    mailbox: MailboxId,
}

pub struct Demux {
    pub quota: SendQuota,
    pub silent_peers: SilentPeers,
    mailboxes: Slab<Mailbox>,
    /// This mailbox is kept for the next blocking call, which then needs no memory.
    spare: Option<MailboxId>,
    claims: Claims<Owner>,
    tids: TidSequence,
    retired: RetiredTids,
    posted: PostedRequests,
    subscriptions: Vec<Subscription>,
    /// The long reply that the program has been told to read with libibumad, and when it was last
    /// known to be unread.
    pub left_in_device: Option<(TidKey, Time)>,
    process: &'static dyn Process,
    forks_at_open: Forks,
    /// This was the value of [`Forks::as_child`] when the TIDs last started afresh.
    generation: u32,
}

impl Demux {
    pub fn new(first_tid: u32) -> Result<Self> {
        Self::in_process(&Stateless, first_tid)
    }

    pub fn in_process(process: &'static dyn Process, first_tid: u32) -> Result<Self> {
        let mut demux = Self {
            quota: SendQuota::new()?,
            silent_peers: SilentPeers::default(),
            mailboxes: Slab::default(),
            spare: None,
            claims: Claims::new()?,
            tids: TidSequence::starting_at(first_tid),
            retired: RetiredTids::new()?,
            posted: PostedRequests::default(),
            subscriptions: Vec::new(),
            left_in_device: None,
            process,
            forks_at_open: process.forks(),
            generation: process.forks().as_child,
        };
        demux.open()?;
        demux.spare = Some(demux.open()?);
        Ok(demux)
    }

    /// Starts the TIDs afresh in the child of a fork. Children would otherwise all draw the same
    /// ones, and one could get the reply that an earlier child has left in the descriptor.
    /// Says whether this is the first use of the port since such a fork.
    #[inline]
    pub fn notice_fork(&mut self, first_tid: impl FnOnce() -> u32) -> bool {
        let generation = self.process.forks().as_child;
        let is_new_child = std::mem::replace(&mut self.generation, generation) != generation;
        if is_new_child {
            self.tids.restart(first_tid());
        }
        is_new_child
    }

    /// Says whether the port has a queue, a server or more than one blocking call.
    pub fn has_several_owners(&self) -> bool {
        self.mailboxes.len() > 2
    }

    pub fn open(&mut self) -> Result<MailboxId> {
        self.mailboxes.insert(Mailbox::default()).map(MailboxId)
    }

    /// Closes a mailbox whose claims have all been released.
    pub fn close(&mut self, mailbox: MailboxId) {
        self.mailboxes.remove(mailbox.0);
    }

    /// Opens a mailbox for the time of one blocking call.
    #[inline]
    pub fn open_for_call(&mut self) -> Result<MailboxId> {
        self.spare.take().map_or_else(|| self.open(), Ok)
    }

    #[inline]
    pub fn close_after_call(&mut self, mailbox: MailboxId) {
        match self.spare.is_none() && !self.has_mail(mailbox) {
            true => self.spare = Some(mailbox),
            false => self.close(mailbox),
        }
    }

    /// Closes the mailbox of a call that never returned, whatever it had claimed.
    pub fn abandon(&mut self, now: Time, mailbox: MailboxId) {
        let Self { claims, retired, tids, .. } = self;
        claims.retain(|key, owner| {
            if owner.mailbox == mailbox {
                let left = Outstanding { in_kernel: 1, unanswered: 1 };
                retired.retire(now, key, tids.has_drawn(key.tid().into()), left);
            }
            owner.mailbox != mailbox
        });
        while self.collect(mailbox).is_some() {}
        self.close_after_call(mailbox);
    }

    /// Gives back the memory that a mailbox's owner needed while it was busy.
    pub fn trim(&mut self, mailbox: MailboxId) {
        if !self.has_mail(mailbox) {
            self.mailboxes[mailbox.0] = Mailbox::default();
        }
        self.claims.trim();
    }

    /// Has the requests of a class delivered to `mailbox`.
    pub fn subscribe(&mut self, mailbox: MailboxId, class: Class, served: Served) -> Result<()> {
        self.subscriptions.try_reserve(1)?;
        self.subscriptions.push(Subscription { class, served, mailbox });
        Ok(())
    }

    pub fn unsubscribe(&mut self, mailbox: MailboxId) {
        self.subscriptions.retain(|subscription| subscription.mailbox != mailbox);
    }

    pub fn has_server(&self, class: Class, like: &Served) -> bool {
        self.subscriptions.iter().any(|server| {
            (server.class, server.served.oui, server.served.base_version)
                == (class, like.oui, like.base_version)
                && server.mailbox != UNCLAIMED
        })
    }

    /// Has the replies to a request delivered to its owner, and returns the TID to send it with.
    pub fn claim(
        &mut self,
        now: Time,
        owner: Owner,
        class: Class,
        wanted: WantedTid,
    ) -> Result<u64> {
        let (mut tid, mut is_continued) = match wanted {
            // A TID that the library wrote back has been sent, and a reply under it may still come.
            WantedTid::IfSafe(tid) if !self.was_written_back(tid) => (tid, false),
            WantedTid::Continued(tid) => (tid, true),
            _ => (self.draw(), false),
        };
        loop {
            let key = TidKey::new(class, tid);
            let is_safe = is_continued
                || !(self.retired.may_be_answered(now, key)
                    || self.posted.may_be_answered(now, key));
            if is_safe && self.claims.owner(key).is_none() {
                return self.claims.insert(key, owner).map(|()| tid);
            }
            (tid, is_continued) = (self.draw(), false);
        }
    }

    fn draw(&mut self) -> u64 {
        let tid = self.tids.draw();
        self.retired.note_drawn(tid as u32);
        tid
    }

    pub fn owner(&self, key: TidKey) -> Option<Owner> {
        self.claims.owner(key)
    }

    pub fn release(&mut self, now: Time, class: Class, tid: u64, left: Outstanding) {
        let key = TidKey::new(class, tid);
        self.claims.remove(key);
        self.retired.retire(now, key, self.tids.has_drawn(tid), left);
    }

    /// Notes the TID of a request that the program sends with `mad_send_via`, so that no request of
    /// the library claims it.
    pub fn reserve_for_program(&mut self, now: Time, key: TidKey, timeout_ms: i32) {
        self.retired.forget(key);
        self.posted.note_sent(now, key, timeout_ms);
    }

    /// Says whether the kernel may still hold a try of a blocking call that wrote this TID back.
    pub fn is_held_by_ended_call(&self, now: Time, key: TidKey) -> bool {
        self.was_written_back(key.tid().into()) && self.retired.may_be_answered(now, key)
    }

    /// Returns the time until which the program may be waiting for a reply to `mad_send_via`.
    pub fn program_waits_until(&self) -> Time {
        self.posted.awaited_until()
    }

    /// Says whether a packet under this key belongs to a request that has ended. It does not if the
    /// program has since put that TID into a packet of its own, whose reply is wanted.
    fn is_stale(&self, key: TidKey) -> bool {
        self.retired.owns(key) && !self.process.is_in_programs_packet(key.tid())
    }

    fn was_written_back(&self, tid: u64) -> bool {
        self.tids.has_drawn(tid) || self.process.was_written_back(tid as u32)
    }

    /// Says whether this is a reply to the program that is too long for `mad_receive_via`, and that
    /// the program has not been told of.
    pub fn is_new_long_reply(&self, now: Time, packet: &Packet) -> bool {
        let key = TidKey::of(&packet.mad);
        packet.is_long()
            && packet.mad.base_version() == BaseVersion::InfiniBand
            && packet.mad.is_response()
            && self
                .left_in_device
                .is_none_or(|(left, since)| left != key || now - since > SAME_TRANSFER)
            && self.claims.owner(key).is_none()
            && !self.is_stale(key)
    }

    /// Says whether a packet is likely to answer another process, which shares the descriptor since
    /// a fork. Such a packet is not worth keeping for `mad_receive_via`.
    pub fn is_for_other_process(&self, now: Time, packet: &Packet) -> bool {
        let key = TidKey::of(&packet.mad);
        self.process.forks() != self.forks_at_open
            && packet.is_timeout_notice() != packet.mad.is_response()
            && (key.tid() & LIBRARY_BIT != 0 || self.posted.is_complete(now))
            && !self.posted.may_be_answered(now, key)
            && !self.process.is_in_programs_packet(key.tid())
    }

    /// Returns the mailbox that a packet belongs in, or the counter under which it is thrown away.
    pub fn sort(&mut self, packet: &Packet) -> Result<MailboxId, Counter> {
        if packet.len < COMMON_HEADER {
            return Err(Counter::Dropped);
        }
        let (is_notice, is_response) = (packet.is_timeout_notice(), packet.mad.is_response());
        if is_notice || is_response {
            let key = TidKey::of(&packet.mad);
            self.quota.settle(key);
            if !is_notice {
                self.silent_peers.note_answer(packet);
            }
            if let Some(owner) = self.claims.owner(key) {
                return Ok(owner.mailbox);
            }
            let is_stale = self.is_stale(key);
            self.retired.settle(key);
            if is_stale {
                return Err(Counter::Stale);
            }
            self.posted.note_arrival(key, !is_notice);
        }
        // A server gets requests, and its own responses when they bounce.
        match if is_notice == is_response { self.server_of(packet) } else { UNCLAIMED } {
            UNCLAIMED if packet.is_long() => Err(Counter::Dropped),
            _ if packet.is_several_mads() => Err(Counter::Dropped),
            mailbox => Ok(mailbox),
        }
    }

    /// Finds a packet's server by its content, because ibsim reports wrong agents and ignores
    /// methods and OUIs (`__receiver` in its `umad2sim.c`).
    fn server_of(&self, packet: &Packet) -> MailboxId {
        let of_class = || self.subscriptions.iter().filter(|it| it.class == packet.mad.class());
        let taker = of_class().find(|subscription| subscription.served.takes(&packet.mad));
        taker.or_else(|| of_class().next()).map_or(UNCLAIMED, |subscription| subscription.mailbox)
    }

    /// Makes room for the replies to this many requests, each of which may be a window of segments.
    pub fn set_load(&mut self, mailbox: MailboxId, load: usize) {
        self.mailboxes[mailbox.0].load = load;
    }

    /// Returns the most packets that can be waiting in the device: those that all owners together
    /// have asked for, and as many others as a mailbox holds.
    pub fn most_awaited(&self) -> usize {
        capacity(self.mailboxes.iter().map(|(_, mailbox)| mailbox.load).sum())
    }

    pub fn has_mail(&self, mailbox: MailboxId) -> bool {
        self.mailboxes.get(mailbox.0).is_some_and(|mailbox| !mailbox.packets.is_empty())
    }

    /// Puts a packet into a mailbox. A full mailbox drops the new packet, as the kernel's queue
    /// does (`queue_packet` in Linux's `user_mad.c`).
    pub fn deliver(&mut self, mailbox: MailboxId, packet: Packet) -> Result<(), Counter> {
        let mailbox = self.mailboxes.get_mut(mailbox.0).ok_or(Counter::Stale)?;
        if mailbox.packets.len() >= capacity(mailbox.load)
            || mailbox.packets.try_reserve(1).is_err()
        {
            return Err(Counter::Dropped);
        }
        mailbox.packets.push_back(packet);
        Ok(())
    }

    pub fn collect(&mut self, mailbox: MailboxId) -> Option<Packet> {
        self.mailboxes.get_mut(mailbox.0)?.packets.pop_front()
    }
}

fn capacity(load: usize) -> usize {
    MAILBOX_LIMIT + load * (rmpp::WINDOW as usize + 1)
}
