//! What a server does with each packet and timer.

mod admission;
mod backlog;
mod contexts;
mod options;
mod response;
mod selector;

use std::collections::VecDeque;

pub use contexts::Incoming;
pub use options::Options;
pub use response::{Answer, Response};
pub use selector::{Selection, Selector};

use super::machine::{Machine, PortState, Readiness};
use super::rmpp::{self, RmppError, RmppType, Sender};
use crate::counter::Counter;
use crate::error::{Errno, Error, Result};
use crate::memory::Id;
use crate::time::{MILLISECOND, Micros, SECOND, Time};
use crate::wire::rmpp::Header;
use crate::wire::{Agent, Mad, Packet};
use backlog::Backlog;
use contexts::{Context, Contexts, Phase, RequestKey};

/// How often, and for how long, a response is offered again while the kernel still holds an ACK.
const OFFER_INTERVAL: Micros = MILLISECOND;
const LONGEST_REFUSAL: Micros = SECOND;

pub struct Service {
    pub options: Options,
    pub agent: Agent,
    selection: Selection,
    contexts: Contexts,
    /// Whole requests that the program has not taken yet, and when they came.
    ready: VecDeque<(Time, Incoming)>,
    /// How many requests the program has taken, and has neither answered nor dropped.
    held: usize,
    backlog: Backlog,
}

/// The first packet of an answer, which the port sends itself, to tell the program how that went.
pub struct Sending {
    pub packet: Packet,
    key: RequestKey,
    is_transfer: bool,
    /// Whether the request came by RMPP.
    follows_ack: bool,
    began: Time,
}

impl Service {
    /// Returns a service whose agent the port must still fill in.
    pub fn new(selection: Selection, options: Options) -> Self {
        Self {
            options,
            agent: Agent::NONE,
            selection,
            contexts: Contexts::default(),
            ready: VecDeque::new(),
            held: 0,
            backlog: Backlog::default(),
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn respond(
        &mut self,
        port: &mut PortState,
        request: &Incoming,
        response: Response,
    ) -> Result<Sending> {
        let (id, Response { mut packet, transfer }) = (request.context, response);
        let (key, context) = (self.contexts.key(id), &mut self.contexts.all[id]);
        let (is_transfer, follows_ack) = (transfer.is_some(), context.receiver.is_some());
        (packet.header.agent, packet.header.route) = (self.agent, context.route);
        self.held -= 1;
        if let Some((data, space)) = transfer {
            let mut sender = space.fill(Sender::new(packet.mad, data, self.options.timers));
            if let Some(receiver) = &context.receiver {
                sender.heed_response_time(&Header::parse(receiver.first()));
            }
            if let Phase::Serving(Some(turn)) = &context.phase {
                // This cannot fail, since an ACK of segment 0 is never out of range.
                let _ = sender.handle_ack(port.now, turn);
            }
            sender.poll_transmit(port.now);
            let first = sender.packet(self.agent, context.route, 1);
            (context.phase, context.heard) = (Phase::Sending(sender), port.now);
            self.contexts.update(id);
            packet = first.inspect_err(|_| self.free(port, id))?;
        } else {
            self.contexts.note_plain_answer(id);
            self.free(port, id);
        }
        Ok(Sending { packet, key, is_transfer, follows_ack, began: port.now })
    }

    /// Handles the device's refusal of an answer's first packet. Returns the pause after which to
    /// offer the packet again, or None if the answer is as good as sent.
    pub fn handle_refused_answer(
        &mut self,
        port: &mut PortState,
        sending: &Sending,
        error: Error,
    ) -> Result<Option<Micros>> {
        if sending.is_transfer {
            let is_sending = |&id: &Id| matches!(self.contexts.all[id].phase, Phase::Sending(_));
            if let Some(id) = self.contexts.find(sending.key).filter(is_sending) {
                self.free(port, id);
            }
            return Err(error);
        }
        // Until a response has left the adapter, the kernel refuses a plain one with its TID and
        // destination (`is_duplicate` in Linux's `user_mad.c`). That may be our last ACK of the
        // request, or our answer to an earlier copy of it.
        match error {
            Error::Send(Errno::EINVAL) if sending.follows_ack => (port.now - sending.began
                < LONGEST_REFUSAL)
                .then_some(Some(OFFER_INTERVAL))
                .ok_or(error),
            Error::Send(Errno::EINVAL) if self.contexts.was_repeat(sending.key) => Ok(None),
            _ => Err(error),
        }
    }

    /// Frees a request's context without answering.
    pub fn forget(&mut self, port: &mut PortState, request: &Incoming) {
        self.held -= 1;
        self.free(port, request.context);
    }

    fn free(&mut self, port: &mut PortState, id: Id) {
        self.contexts.close(id);
        self.admit_from_backlog(port);
    }

    fn handle_known(&mut self, port: &mut PortState, id: Id, packet: &Packet) {
        let Context { route, receiver, phase, heard, .. } = &mut self.contexts.all[id];
        *heard = port.now;
        let Some(header) = Header::of(&packet.mad) else { return port.count(Counter::Duplicates) };
        let mut outcome = Ok(());
        match (rmpp::validate(&header), phase, receiver) {
            // The program has the request, so the context stays until the program answers.
            (Err(_), Phase::Serving(_), _) => port.count(Counter::Dead),
            (Err(error), ..) => outcome = Err(error),
            (Ok(RmppType::Data), Phase::Receiving, Some(receiver)) => {
                outcome = receiver.handle_segment(port.now, packet).map(|ack| {
                    ack.into_iter().for_each(|ack| port.post(self.agent, *route, ack));
                });
                if let Some(data) = receiver.take() {
                    let first = receiver.first().clone();
                    self.hand_over(port.now, id, first, data);
                }
            }
            (Ok(RmppType::Data), _, receiver) => {
                receiver.iter().for_each(|receiver| port.post(self.agent, *route, receiver.ack()));
                port.count(Counter::Duplicates);
            }
            (Ok(RmppType::Ack), Phase::Sending(sender), _) => {
                outcome = sender.handle_ack(port.now, &header);
            }
            (Ok(RmppType::Ack), Phase::Serving(turn), Some(_)) if header.segment == 0 => {
                *turn = Some(header);
            }
            (Ok(RmppType::Ack), ..) => port.count(Counter::Dead),
        }
        self.note_step(port, id, outcome);
    }

    fn hand_over(&mut self, arrived: Time, id: Id, first: Mad, data: Vec<u8>) {
        let context = &mut self.contexts.all[id];
        context.phase = Phase::Serving(None);
        self.ready.push_back((arrived, Incoming { from: context.route, first, data, context: id }));
    }

    /// Closes a context whose transfer is over, or else sets its timer anew.
    fn note_step(&mut self, port: &mut PortState, id: Id, outcome: Result<(), RmppError>) {
        match (outcome, &self.contexts.all[id].phase) {
            (Err(error), _) => self.abort(port, id, error),
            (Ok(()), Phase::Sending(sender)) if sender.is_done() => self.contexts.close(id),
            (Ok(()), _) => self.contexts.update(id),
        }
    }

    fn abort(&mut self, port: &mut PortState, id: Id, error: RmppError) {
        let context = &self.contexts.all[id];
        let last_packet = match (&context.phase, &context.receiver) {
            (Phase::Sending(sender), _) => error.stop_or_abort(sender.pattern()),
            (_, Some(receiver)) => error.stop_or_abort(&rmpp::reversed(receiver.first())),
            (_, None) => None,
        };
        if let Some(mad) = last_packet {
            port.post(self.agent, context.route, mad);
        }
        port.count(error.counter());
        self.contexts.close(id);
    }

    /// Drops the requests whose senders have given up.
    fn expire(&mut self, port: &mut PortState) {
        while let Some((_, request)) =
            self.ready.front().filter(|(arrived, _)| port.now - *arrived > self.options.request_ttl)
        {
            self.contexts.close(request.context);
            self.ready.pop_front();
            port.count(Counter::Expired);
        }
    }
}

impl Machine for Service {
    type Item = Incoming;

    fn handle_packet(&mut self, port: &mut PortState, packet: &mut Packet) {
        let pkey_index = packet.header.route.pkey_index;
        if packet.is_timeout_notice()
            || self.options.pkey_index.is_some_and(|served| served != pkey_index)
        {
            return port.count(Counter::Dropped);
        }
        // Expiry comes first, so that an expired request neither holds a context nor makes its own
        // repeat look like a duplicate.
        self.expire(port);
        match self.contexts.find(RequestKey::of(packet)) {
            Some(id) => self.handle_known(port, id, packet),
            None => self.handle_new(port, packet),
        }
        self.admit_from_backlog(port);
    }

    fn handle_timeout(&mut self, port: &mut PortState) {
        while let Some(id) = self.contexts.timers.due(port.now) {
            let Context { route, receiver, phase, .. } = &mut self.contexts.all[id];
            let outcome = match (phase, receiver) {
                (Phase::Sending(sender), _) => sender.handle_timeout().map(|repeats| {
                    if repeats {
                        port.count(Counter::Resends);
                    }
                }),
                (_, Some(receiver)) => {
                    receiver.handle_timeout(port.now).map(|ack| port.post(self.agent, *route, ack))
                }
                (_, None) => Ok(()),
            };
            self.note_step(port, id, outcome);
        }
        self.admit_from_backlog(port);
        // While requests are ready, it is the program that the backlog waits for.
        if self.ready.is_empty() && self.backlog.stuck_at() <= port.now {
            self.clear_backlog(port);
        }
    }

    /// A refused segment is sent again like a lost one, so there is nothing to do.
    fn handle_sent(&mut self, _: &mut PortState, _: &Packet, _: Result<Micros>) {}

    fn handle_receive_error(&mut self, _: &mut PortState, error: Error) -> Result<()> {
        Err(error)
    }

    fn poll_transmit(&mut self, port: &mut PortState, packet: &mut Packet) -> bool {
        while let Some(id) = self.contexts.next_to_poll() {
            let Context { route, phase: Phase::Sending(sender), .. } = &mut self.contexts.all[id]
            else {
                continue;
            };
            let Some(number) = sender.poll_transmit(port.now) else { continue };
            let segment = sender.packet(self.agent, *route, number);
            self.contexts.update(id);
            if let Ok(segment) = segment {
                *packet = segment;
                return true;
            }
        }
        false
    }

    fn poll_timeout(&self) -> Time {
        let stuck = if self.ready.is_empty() { self.backlog.stuck_at() } else { Time::NEVER };
        self.contexts.timers.earliest().min(stuck)
    }

    fn poll_item(&mut self, port: &mut PortState) -> Option<Incoming> {
        self.expire(port);
        self.admit_from_backlog(port);
        let (_, request) = self.ready.pop_front()?;
        self.held += 1;
        Some(request)
    }

    fn readiness(&self) -> Readiness {
        Readiness {
            has_item: !self.ready.is_empty(),
            // Reading ahead keeps a slow program from holding up ACKs, and tells each request's
            // age. But with no context free, requests are better left in the kernel.
            reads_ahead: self.has_free_context(),
            is_finished: false,
            load: self.contexts.all.len(),
        }
    }

    fn can_transmit(&self) -> bool {
        self.contexts.has_any_to_poll()
    }

    /// Aborts the transfers under way.
    fn close(&mut self, port: &mut PortState) {
        for id in self.contexts.all.id_range() {
            if self.contexts.all.get(id).is_some_and(|it| !matches!(it.phase, Phase::Serving(_))) {
                self.abort(port, id, RmppError::Unspecified);
            }
        }
        port.demux.unsubscribe(port.mailbox);
    }
}
