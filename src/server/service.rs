//! What a server does with each packet and timer. It never waits and has no clock.

use std::collections::VecDeque;

use super::contexts::{Context, Contexts, Incoming, Key, Phase};
use super::response::{self, Response};
use super::{Options, Route};
use crate::error::{Errno, Error, Result};
use crate::event::Counter;
use crate::port::{Machine, Mailbox};
use crate::rmpp::{self, Fault, Receiver, Sender, Step};
use crate::time::Time;
use crate::transport::Transport;
use crate::wire::rmpp::Header;
use crate::wire::{Agent, Class, Mad, Packet, method, status};

pub struct Service {
    pub options: Options,
    class: Class,
    oui: u32,
    routes: Vec<Route>,
    agent: Agent,
    contexts: Contexts,
    /// Whole requests that the program has not taken yet, and when they came.
    ready: VecDeque<(Time, Incoming)>,
}

impl Service {
    pub fn new(class: Class, oui: u32, routes: &[Route], agent: Agent) -> Self {
        Self {
            options: Options::default(),
            class,
            oui,
            routes: routes.to_vec(),
            agent,
            contexts: Contexts::default(),
            ready: VecDeque::new(),
        }
    }

    pub fn respond<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        id: usize,
        response: Response,
    ) -> Result<()> {
        let (pattern, data) = match response {
            Response::Plain(mad) => {
                let sent = mailbox.send(self.agent, self.contexts.get(id).route, mad, 0);
                // The kernel refuses a copy of a response that it has not finished sending.
                let is_on_its_way =
                    sent == Err(Error::Send(Errno::EINVAL)) && self.contexts.is_repeat(id);
                self.forget(id);
                return if is_on_its_way { Ok(()) } else { sent };
            }
            Response::Transfer(pattern, data) => (pattern, data),
        };
        let (context, mut sender) =
            (self.contexts.get(id), Sender::new(pattern, data, self.options.pace));
        if let Some(receiver) = &context.receiver {
            sender.heed_response_time(&Header::parse(receiver.first()));
        }
        if let Phase::Serving(Some(turn)) = &context.phase {
            sender.on_ack(now, turn).map_err(Fault::error)?;
        }
        let mut first_sent = None;
        sender.send(now, |_, mad| {
            first_sent.get_or_insert(mailbox.send(self.agent, context.route, mad, 0));
        });
        context.phase = Phase::Sending(Box::new(sender));
        self.contexts.refile(id);
        first_sent.unwrap_or(Ok(())).inspect_err(|_| self.forget(id))
    }

    pub fn forget(&mut self, id: usize) {
        self.contexts.close(id);
    }

    pub fn close<T: Transport>(mut self, mailbox: &Mailbox<T>) {
        for id in self.contexts.ids() {
            if !matches!(self.contexts.get(id).phase, Phase::Serving(_)) {
                self.fail(mailbox, id, Fault::Unspecified);
            }
        }
        mailbox.stop_serving(self.class, self.agent);
    }

    /// A packet that belongs to no context. An error is the counter under which it is turned away.
    fn on_stranger<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        packet: &Packet,
    ) -> Result<(), Counter> {
        let (mad, back) = (&packet.mad, packet.envelope.route.reversed(self.class));
        let header = Header::of(mad);
        match header.map(|header| (rmpp::step(&header), header.segment)) {
            None | Some((Ok(Step::Data), 1)) => {}
            Some((Ok(_) | Err(Fault::PeerStopped | Fault::PeerAborted), _)) => {
                return Err(Counter::Dead);
            }
            Some((Err(fault), _)) => {
                fault
                    .farewell(&rmpp::turned(mad))
                    .into_iter()
                    .for_each(|mad| mailbox.post(self.agent, back, mad));
                return Err(fault.counter());
            }
        }

        let arrived = packet.stored.unwrap_or(now);
        if now - arrived > self.options.request_ttl {
            return Err(Counter::Expired);
        }
        if !self.is_routed(mad) {
            mailbox.post(self.agent, back, response::empty(mad, status::UNSUPPORTED_ATTRIBUTE));
            return Err(Counter::Unrouted);
        }
        if self.contexts.len() >= self.options.contexts {
            // Any answer would repress a trap, whose sender would then not repeat it.
            if mad.method() == method::TRAP {
                return Err(Counter::Dropped);
            }
            mailbox.post(self.agent, back, response::empty(mad, status::BUSY));
            return Err(Counter::BusyAnswers);
        }

        if header.is_some() {
            let receiver = Receiver::new(now, mad, self.options.max_request, self.options.pace);
            let id = self.contexts.open(Key::of(packet), back, Some(Box::new(receiver)));
            self.step(mailbox, id, |service| service.on_known(mailbox, now, id, packet));
        } else {
            let id = self.contexts.open(Key::of(packet), back, None);
            self.hand_over(arrived, id, mad.clone(), mad[mad.data_area()].to_vec());
        }
        Ok(())
    }

    fn is_routed(&self, request: &Mad) -> bool {
        request.oui() == self.oui
            && self.routes.iter().any(|route| {
                route.method == u32::from(request.method())
                    && [0, request.attribute()].contains(&route.attribute)
            })
    }

    fn on_known<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        id: usize,
        packet: &Packet,
    ) -> Result<(), Fault> {
        let Context { route, receiver, phase, .. } = self.contexts.get(id);
        let post = |mad| mailbox.post(self.agent, *route, mad);
        let Some(header) = Header::of(&packet.mad) else {
            mailbox.count(Counter::Duplicates);
            return Ok(());
        };
        match (rmpp::step(&header), phase, receiver) {
            // The program has the request, so the context stays until that answers.
            (Err(_), Phase::Serving(_), _) => mailbox.count(Counter::Dead),
            (Err(fault), ..) => return Err(fault),
            (Ok(Step::Data), Phase::Receiving, Some(receiver)) => {
                receiver.on_segment(now, &packet.mad, packet.len)?.into_iter().for_each(post);
                if let Some(data) = receiver.take() {
                    let first = receiver.first().clone();
                    self.hand_over(now, id, first, data);
                }
            }
            (Ok(Step::Data), _, receiver) => {
                receiver.iter().for_each(|receiver| post(receiver.ack()));
                mailbox.count(Counter::Duplicates);
            }
            (Ok(Step::Ack), Phase::Sending(sender), _) => {
                sender.on_ack(now, &header)?;
                sender.send(now, |_, mad| post(mad));
            }
            (Ok(Step::Ack), Phase::Serving(turn), Some(_)) if header.segment == 0 => {
                *turn = Some(header)
            }
            (Ok(Step::Ack), ..) => mailbox.count(Counter::Dead),
        }
        Ok(())
    }

    fn on_deadline<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        id: usize,
    ) -> Result<(), Fault> {
        let Context { route, receiver, phase, .. } = self.contexts.get(id);
        let post = |mad| mailbox.post(self.agent, *route, mad);
        match (phase, receiver) {
            (Phase::Sending(sender), _) => {
                if sender.on_deadline()? {
                    mailbox.count(Counter::Resends);
                }
                sender.send(now, |_, mad| post(mad));
            }
            (Phase::Receiving, Some(receiver)) => post(receiver.on_deadline(now)?),
            _ => {}
        }
        Ok(())
    }

    fn hand_over(&mut self, arrived: Time, id: usize, first: Mad, data: Vec<u8>) {
        let context = self.contexts.get(id);
        context.phase = Phase::Serving(None);
        self.ready.push_back((arrived, Incoming { from: context.route, first, data, context: id }));
    }

    /// Lets a context take a step, and then frees it or files it anew.
    fn step<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        id: usize,
        step: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) {
        match (step(self), &self.contexts.get(id).phase) {
            (Err(fault), _) => self.fail(mailbox, id, fault),
            (Ok(()), Phase::Sending(sender)) if sender.is_done() => self.forget(id),
            (Ok(()), _) => self.contexts.refile(id),
        }
    }

    fn fail<T: Transport>(&mut self, mailbox: &Mailbox<T>, id: usize, fault: Fault) {
        let context = self.contexts.close(id);
        let farewell = match (&context.phase, &context.receiver) {
            (Phase::Sending(sender), _) => fault.farewell(sender.pattern()),
            (_, receiver) => receiver
                .as_ref()
                .and_then(|receiver| fault.farewell(&rmpp::turned(receiver.first()))),
        };
        farewell.into_iter().for_each(|mad| mailbox.post(self.agent, context.route, mad));
        mailbox.count(fault.counter());
    }

    /// Drops the requests whose senders have given up.
    fn expire<T: Transport>(&mut self, mailbox: &Mailbox<T>, now: Time) {
        while let Some((_, request)) =
            self.ready.front().filter(|(arrived, _)| now - *arrived > self.options.request_ttl)
        {
            self.contexts.close(request.context);
            self.ready.pop_front();
            mailbox.count(Counter::Expired);
        }
    }
}

impl<T: Transport> Machine<T> for Service {
    type Item = Incoming;

    // So that a backlog holds up no ACK, and so that a request's age is known.
    const READS_AHEAD: bool = true;

    fn on_packet(&mut self, mailbox: &Mailbox<T>, now: Time, packet: &mut Packet) {
        let pkey_index = packet.envelope.route.pkey_index;
        if packet.is_notice() || self.options.pkey_index.is_some_and(|served| served != pkey_index)
        {
            return mailbox.count(Counter::Dropped);
        }
        // First, so that a dead request neither fills the pool nor hides its own repeat.
        self.expire(mailbox, now);
        match self.contexts.find(Key::of(packet)) {
            Some(id) => {
                self.step(mailbox, id, |service| service.on_known(mailbox, now, id, packet))
            }
            None => self
                .on_stranger(mailbox, now, packet)
                .unwrap_or_else(|reason| mailbox.count(reason)),
        }
    }

    fn on_time(&mut self, mailbox: &Mailbox<T>, now: Time) {
        for id in self.contexts.deadlines.due(now) {
            self.step(mailbox, id, |service| service.on_deadline(mailbox, now, id));
        }
    }

    fn on_error(&mut self, _: &Mailbox<T>, error: Error) -> Result<()> {
        Err(error)
    }

    fn take(&mut self, mailbox: &Mailbox<T>, now: Time) -> Result<Option<Incoming>> {
        self.expire(mailbox, now);
        Ok(self.ready.pop_front().map(|(_, request)| request))
    }

    fn deadline(&self) -> Time {
        if self.ready.is_empty() { self.contexts.deadlines.earliest() } else { Time::AT_ONCE }
    }

    fn timer(&self) -> Time {
        self.contexts.deadlines.earliest()
    }

    fn load(&self) -> usize {
        self.contexts.len()
    }
}
