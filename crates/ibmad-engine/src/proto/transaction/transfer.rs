//! The part of a transaction that runs RMPP, for a long request and for a long reply.

use super::{Phase, Progress, Transaction, stale, timers};
use crate::counter::Counter;
use crate::error::{Error, Result};
use crate::memory::TryBox;
use crate::proto::machine::PortState;
use crate::proto::rmpp::{self, Receiver, RmppError, RmppType};
use crate::wire::rmpp::Header;
use crate::wire::{Packet, UmadHeader};

/// How many of a request's last segments are sent with a timeout.
const SPARE_SENDS: u32 = 3;

impl Transaction {
    /// Fills in the next packet of a long request. The kernel lets a plain reply through only while
    /// a send with a timeout waits for it, and every ACK uses one such send up
    /// (`ib_mad_complete_recv` in Linux's `mad.c`). So several have a timeout: the first segment,
    /// which may draw BUSY, the last few segments, and the ACK that turns the direction.
    #[cold]
    pub(super) fn poll_transfer(&mut self, port: &PortState, packet: &mut Packet) -> Result<bool> {
        let Some(sender) = &mut self.sender else { return Ok(false) };
        let UmadHeader { agent, route, .. } = self.request.header;
        if std::mem::take(&mut self.turn_is_due) {
            *packet = Packet::new(agent, route, rmpp::ack(&self.request.mad, 0, 1));
            packet.header.timeout_ms = self.await_reply();
            return Ok(true);
        }
        let is_sending = matches!(self.phase, Phase::Sending);
        let Some(number) = is_sending.then(|| sender.poll_transmit(port.now)).flatten() else {
            return Ok(false);
        };
        *packet = sender.packet(agent, route, number)?;
        if number == 1 || number + SPARE_SENDS > sender.segments() {
            packet.header.timeout_ms = self.await_reply();
        }
        Ok(true)
    }

    pub(super) fn handle_transfer_timeout(&mut self, port: &mut PortState) -> Result<()> {
        let outcome = match (&mut self.phase, &mut self.sender) {
            (Phase::Receiving(receiver, route), _) => receiver
                .handle_timeout(port.now)
                .map(|ack| port.post(self.request.header.agent, *route, ack)),
            (_, Some(sender)) => sender.handle_timeout().map(|repeats| {
                if repeats {
                    port.count(Counter::Resends);
                }
            }),
            (_, None) => Ok(()),
        };
        outcome.map_err(|error| self.abort(port, error))
    }

    pub(super) fn handle_rmpp(
        &mut self,
        port: &mut PortState,
        packet: &Packet,
        header: &Header,
        limit: usize,
    ) -> Progress {
        let (from, kind) = (&packet.header.route, rmpp::validate(header));
        let is_from_destination = from.has_peer_of(&self.request.header.route);
        // A reply may come from any address, but a transfer has one peer. A first segment from the
        // destination that was asked replaces a transfer from any other.
        let (is_from_peer, may_begin) = match &self.phase {
            Phase::Receiving(_, route) if from.has_peer_of(route) => (true, false),
            Phase::Receiving(..) => (false, is_from_destination),
            _ => (is_from_destination, true),
        };
        if may_begin && kind == Ok(RmppType::Data) && header.segment == 1 {
            let mut receiver =
                Receiver::new(port.now, &packet.mad, limit, timers(self.tries.policy()));
            if self.is_on_omni_path {
                receiver.never_repeat_acks();
            }
            self.phase =
                Phase::Receiving(TryBox::new(receiver)?, from.reversed(packet.mad.class()));
        } else if !is_from_peer {
            return stale(port);
        }

        match (kind, &mut self.phase, &mut self.sender) {
            (Err(error), ..) => Err(self.abort(port, error)),
            (Ok(RmppType::Ack), Phase::Sending, Some(sender)) => {
                if let Err(error) = sender.handle_ack(port.now, header) {
                    return Err(self.abort(port, error));
                }
                if sender.is_done() {
                    let reply_is_due = port.now + self.tries.policy().timeout();
                    (self.phase, self.turn_is_due) = (Phase::Awaiting(reply_is_due), true);
                }
                Ok(None)
            }
            (Ok(RmppType::Data), Phase::Receiving(receiver, route), _) => {
                match receiver.handle_segment(port.now, packet) {
                    Err(error) => return Err(self.abort(port, error)),
                    Ok(Some(ack)) => port.post(self.request.header.agent, *route, ack),
                    Ok(None) => {}
                }
                let Some(data) = receiver.take() else { return Ok(None) };
                let first = receiver.first().clone();
                self.phase = Phase::Asking;
                self.handle_whole_reply(port, &first, Ok(data))
            }
            _ => stale(port),
        }
    }

    /// Sends the peer a STOP or an ABORT, unless it has ended the transfer itself, and returns the
    /// request's error.
    fn abort(&self, port: &mut PortState, error: RmppError) -> Error {
        let (route, last_packet) = match &self.phase {
            Phase::Receiving(receiver, route) => {
                (*route, error.stop_or_abort(&rmpp::reversed(receiver.first())))
            }
            _ => (self.request.header.route, error.stop_or_abort(&self.request.mad)),
        };
        if let Some(mad) = last_packet {
            port.post(self.request.header.agent, route, mad);
        }
        port.count(error.counter());
        error.error()
    }
}
