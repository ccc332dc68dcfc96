//! What a state machine may use of its port, and what the port asks of a machine.

use std::collections::VecDeque;

use super::demux::{Demux, MailboxId};
use crate::counter::{Counter, Counters};
use crate::error::{Error, Result};
use crate::time::{Micros, Time};
use crate::wire::{Agent, Mad, Packet, Route};

/// Packets that go out with no timeout, and whose fate nobody asks after.
pub type Outbox = VecDeque<Packet>;

/// A port as one machine sees it, at one moment.
pub struct PortState<'a> {
    pub now: Time,
    /// The mailbox in which the port puts this machine's packets.
    pub mailbox: MailboxId,
    pub demux: &'a mut Demux,
    pub outbox: &'a mut Outbox,
    pub counters: &'a Counters,
}

impl PortState<'_> {
    pub fn count(&self, counter: Counter) {
        self.counters.count(counter);
    }

    /// Queues a packet such as an ACK for sending. The protocol recovers from its loss, so a lack
    /// of memory is not reported.
    pub fn post(&mut self, agent: Agent, route: Route, mad: Mad) {
        if self.outbox.try_reserve(1).is_ok() {
            self.outbox.push_back(Packet::new(agent, route, mad));
        }
    }
}

/// What a machine has to offer, and what it waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readiness {
    /// Whether [`Machine::poll_item`] would give an item.
    pub has_item: bool,
    /// Whether the port should read its waiting packets before it hands out that item.
    pub reads_ahead: bool,
    /// Whether the machine will have no more items unless the program gives it more work.
    pub is_finished: bool,
    /// How many requests or transfers are under way.
    pub load: usize,
}

/// A queue's scheduler or a server's service: packets and the time go in, and packets and items
/// for the program come out.
pub trait Machine {
    type Item;

    fn handle_packet(&mut self, port: &mut PortState, packet: &mut Packet);

    /// Acts on the timers that are due. The port calls this only when it has handled all packets
    /// that came before `port.now`.
    fn handle_timeout(&mut self, port: &mut PortState);

    /// Tells the machine that the device has refused a packet from [`Self::poll_transmit`], or has
    /// taken it only after this delay. A prompt send is not reported, unless another thread's may
    /// have overtaken it.
    fn handle_sent(&mut self, port: &mut PortState, packet: &Packet, sent: Result<Micros>);

    /// Tells the machine that the port could not be read. An error that it returns ends the
    /// program's wait.
    fn handle_receive_error(&mut self, port: &mut PortState, error: Error) -> Result<()>;

    /// Fills in the next packet to send, and says whether there is one.
    fn poll_transmit(&mut self, port: &mut PortState, packet: &mut Packet) -> bool;

    /// Returns when [`Self::handle_timeout`] is due.
    fn poll_timeout(&self) -> Time;

    fn poll_item(&mut self, port: &mut PortState) -> Option<Self::Item>;

    fn readiness(&self) -> Readiness;

    /// Says whether [`Self::poll_transmit`] may give a packet.
    fn can_transmit(&self) -> bool;

    /// Releases the TIDs and the subscriptions that the machine holds on the port.
    fn close(&mut self, port: &mut PortState);
}

/// A port with no device, on which a test can drive any machine.
#[cfg(test)]
pub struct TestPort {
    pub mailbox: MailboxId,
    pub demux: Demux,
    pub outbox: Outbox,
    pub counters: Counters,
}

#[cfg(test)]
impl TestPort {
    pub(crate) fn new() -> Self {
        let mut demux = Demux::new(0x100).unwrap();
        Self {
            mailbox: demux.open().unwrap(),
            demux,
            outbox: Outbox::new(),
            counters: <_>::default(),
        }
    }

    pub fn at(&mut self, now: Time) -> PortState<'_> {
        let Self { mailbox, demux, outbox, counters } = self;
        PortState { now, mailbox: *mailbox, demux, outbox, counters }
    }

    pub fn counted(&self, counter: Counter) -> u64 {
        self.counters.get(counter as usize).unwrap()
    }
}
