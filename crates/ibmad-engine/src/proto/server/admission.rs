//! What becomes of a request that has no context yet: it gets one, waits for one, or is turned
//! away.

use super::backlog::STALL;
use super::contexts::{Phase, RequestKey};
use super::{Service, response};
use crate::counter::Counter;
use crate::error::{Error, Result};
use crate::memory::{Id, TryBox, try_with_capacity};
use crate::proto::machine::PortState;
use crate::proto::rmpp::{self, Receiver, RmppError, RmppType};
use crate::wire::rmpp::{Header, flag};
use crate::wire::{Mad, Packet, Peer, method, status};

impl Service {
    pub(super) fn handle_new(&mut self, port: &mut PortState, packet: &mut Packet) {
        match Header::of(&packet.mad).map(|header| (rmpp::validate(&header), header)) {
            None | Some((Ok(RmppType::Data), Header { segment: 1, .. })) => {}
            // The client repeats its last segment, so our last ACK was lost together with the
            // answer. It goes on to its next try only with that ACK, so we repeat it as a kernel
            // would (`continue_rmpp` in Linux's `mad_rmpp.c`).
            Some((Ok(RmppType::Data), header))
                if header.has(flag::LAST)
                    && self.contexts.was_long_and_answered(RequestKey::of(packet)) =>
            {
                let window = header.segment.saturating_add(rmpp::WINDOW);
                let ack = rmpp::ack(&rmpp::reversed(&packet.mad), header.segment, window);
                return self.turn_away(port, packet, Some(ack), Counter::Duplicates);
            }
            Some((Ok(_) | Err(RmppError::PeerStopped | RmppError::PeerAborted), _)) => {
                return port.count(Counter::Dead);
            }
            Some((Err(error), _)) => {
                let abort = error.stop_or_abort(&rmpp::reversed(&packet.mad));
                return self.turn_away(port, packet, abort, error.counter());
            }
        }
        if self.has_expired(port, packet) {
            return port.count(Counter::Expired);
        }
        if let Some(status) = self.selection.refusal(&packet.mad) {
            let refusal = response::empty(&packet.mad, status);
            return self.turn_away(port, packet, Some(refusal), Counter::Unrouted);
        }
        if self.backlog.contains(RequestKey::of(packet)) {
            return port.count(Counter::Duplicates);
        }
        if self.has_free_context() && self.backlog.is_empty() {
            return self.admit(port, packet);
        }
        // Nothing but the program frees the contexts that it holds, and that may take any time.
        if self.held >= self.options.contexts {
            return self.answer_busy(port, packet);
        }
        // The oldest waiting request makes room, so that one client's flood cannot shut the others
        // out.
        if let Some(oldest) = self.backlog.is_full().then(|| self.backlog.pop()).flatten() {
            self.answer_busy(port, &oldest);
        }
        if self.backlog.push(port.now, packet).is_err() {
            self.answer_busy(port, packet);
        }
    }

    pub(super) fn has_free_context(&self) -> bool {
        self.contexts.all.len() < self.options.contexts
    }

    pub(super) fn admit_from_backlog(&mut self, port: &mut PortState) {
        while !self.backlog.is_empty() && self.has_free_context() {
            match self.backlog.advance(port.now) {
                Some(request) if !self.has_expired(port, &request) => self.admit(port, &request),
                _ => port.count(Counter::Expired),
            }
        }
    }

    /// Empties the backlog when no context has come free for a while. If a client has left several
    /// transfers hanging, other clients' requests take their contexts. The rest are answered BUSY.
    pub(super) fn clear_backlog(&mut self, port: &mut PortState) {
        let mut stalled = self.stalled_transfers(port).unwrap_or_default();
        while let Some(request) = self.backlog.pop() {
            match stalled.last() {
                Some(&(client, id)) if client != request.header.route.peer() => {
                    stalled.pop();
                    self.abort(port, id, RmppError::Unspecified);
                    self.admit(port, &request);
                }
                _ => self.answer_busy(port, &request),
            }
        }
    }

    /// Returns the stalled transfers of the client that has the most. A single one does not count,
    /// unless the server has only one context.
    fn stalled_transfers(&self, port: &PortState) -> Result<Vec<(Peer, Id)>> {
        let mut stalled = try_with_capacity(self.contexts.all.len())?;
        stalled.extend(self.contexts.all.iter().filter_map(|(id, context)| {
            let is_stalled =
                !matches!(context.phase, Phase::Serving(_)) && port.now - context.heard >= STALL;
            is_stalled.then(|| (context.route.peer(), id))
        }));
        stalled.sort_unstable();
        let most = stalled.chunk_by(|a, b| a.0 == b.0).max_by_key(|transfers| transfers.len());
        let client =
            most.filter(|most| most.len() >= self.options.contexts.min(2)).map(|most| most[0].0);
        stalled.retain(|transfer| Some(transfer.0) == client);
        Ok(stalled)
    }

    fn admit(&mut self, port: &mut PortState, request: &Packet) {
        // Any context's request may become ready at a time when failing is not possible, so each
        // has its place in `ready` from now on.
        let places = self.contexts.all.len() + 1 - self.ready.len();
        let room = self.ready.try_reserve(places).map_err(Into::into);
        let Ok(id) = room.and_then(|()| self.contexts.open(port.now, request)) else {
            return self.answer_busy(port, request);
        };
        let options = self.options;
        let begun = match Header::of(&request.mad) {
            Some(_) => {
                let receiver =
                    Receiver::new(port.now, &request.mad, options.max_request, options.timers);
                TryBox::new(receiver).map(|receiver| {
                    self.contexts.all[id].receiver = Some(receiver);
                    self.handle_known(port, id, request);
                })
            }
            None => request.copy_data(request.mad.attribute()).map(|data| {
                self.hand_over(request.stored.unwrap_or(port.now), id, request.mad.clone(), data);
            }),
        };
        match begun {
            Ok(()) => return,
            Err(Error::NoMemory) => self.answer_busy(port, request),
            Err(_) => port.count(Counter::Dropped),
        }
        self.contexts.close(id);
    }

    fn has_expired(&self, port: &PortState, request: &Packet) -> bool {
        request.stored.is_some_and(|arrived| port.now - arrived > self.options.request_ttl)
    }

    fn answer_busy(&self, port: &mut PortState, request: &Packet) {
        // Any answer would repress a trap, whose sender would then not repeat it.
        if request.mad.method() == method::TRAP {
            return port.count(Counter::Dropped);
        }
        let busy = response::empty(&request.mad, status::BUSY);
        self.turn_away(port, request, Some(busy), Counter::BusyAnswers);
    }

    fn turn_away(&self, port: &mut PortState, request: &Packet, answer: Option<Mad>, why: Counter) {
        if let Some(mad) = answer {
            port.post(self.agent, request.header.route.reversed(self.selection.class), mad);
        }
        port.count(why);
    }
}
