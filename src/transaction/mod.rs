//! One request of any length, from its first send to its whole reply: tries, BUSY, redirects and
//! RMPP in both directions. It never waits and has no clock.

mod answer;
mod order;

pub use answer::Answer;
pub use order::Order;

use crate::error::{Error, Result};
use crate::event::Counter;
use crate::port::{Mailbox, Ticket};
use crate::retry::{Patience, Tries};
use crate::rmpp::{self, Fault, Pace, Receiver, Sender, Step};
use crate::time::{MILLISECOND, SECOND, Time};
use crate::transport::Transport;
use crate::wire::rmpp::Header;
use crate::wire::{Agent, Class, MAX_REDIRECTS, Mad, Packet, Redirect, Route, status};

/// An error, the answer, or nothing yet.
pub type Progress = Result<Option<Answer>>;

pub struct Transaction {
    /// The request, or the headers of its segments.
    request: Mad,
    /// For a request of several MADs.
    sender: Option<Box<Sender>>,
    agent: Agent,
    /// Whether the kernel puts segments together for that agent.
    is_reassembled: bool,
    route: Route,
    /// The latest that was followed.
    redirect: Option<Redirect>,
    redirects: u8,
    patience: Patience,
    tries: Tries,
    max_reply: usize,
    phase: Phase,
}

enum Phase {
    /// A request of one MAD is out.
    Asking,
    /// The segments of a longer one are going out.
    Sending,
    /// They have all been acknowledged, and the reply is due by this time.
    Awaiting(Time),
    /// The peer was busy, and the next try is at this time.
    BackingOff(Time),
    /// The reply's segments are coming by this route.
    Receiving(Box<Receiver>, Route),
}

impl Transaction {
    /// Claims a TID, which the owner releases at the end. `redirect` is one that is known already.
    pub fn new<T: Transport>(
        mailbox: &Mailbox<T>,
        order: Order,
        redirect: Option<Redirect>,
        max_reply: usize,
    ) -> Self {
        let (mut request, long_data) = order.message.split();
        let class = request.class();
        request.set_tid(mailbox.claim(class));
        let sender = long_data
            .map(|data| Box::new(Sender::new(request.clone(), data, pace(order.patience))));
        let mut transaction = Self {
            request,
            is_reassembled: sender.is_none() && mailbox.port.reassembles(class),
            sender,
            agent: order.agent,
            route: *order.route,
            redirect: None,
            redirects: 0,
            patience: order.patience,
            tries: Tries::new(order.patience),
            max_reply,
            phase: Phase::Asking,
        };
        redirect.into_iter().for_each(|redirect| transaction.follow(redirect));
        transaction
    }

    pub fn class(&self) -> Class {
        self.request.class()
    }

    pub fn ticket(&self) -> Ticket {
        Ticket::of(&self.request)
    }

    pub fn patience(&self) -> Patience {
        self.patience
    }

    pub fn redirect(&self) -> Option<Redirect> {
        self.redirect
    }

    /// When the request went out, if only once, so that a reply shows the true round trip.
    pub fn only_send(&self) -> Option<Time> {
        (matches!(self.phase, Phase::Asking) && self.tries.made() == 1).then(|| self.tries.began())
    }

    /// When [`Self::on_deadline`] is due.
    pub fn deadline(&self) -> Time {
        match (&self.phase, &self.sender) {
            (Phase::Sending, Some(sender)) => sender.deadline(),
            (Phase::Awaiting(time) | Phase::BackingOff(time), _) => *time,
            (Phase::Receiving(receiver, _), _) => receiver.deadline(),
            _ => self.tries.deadline(),
        }
    }

    /// Begins the next try.
    pub fn ask<T: Transport>(&mut self, mailbox: &Mailbox<T>, now: Time) -> Progress {
        let Some(sender) = &mut self.sender else {
            self.phase = Phase::Asking;
            return self.with_tries(mailbox, |tries, send| tries.next(now, send));
        };
        sender.rewind(self.request.tid());
        if sender.segments() == 2 {
            // A stray ACK, which any peer ignores, as the spare send that `send_segments` needs.
            self.send_turn(mailbox)?;
        }
        self.phase = Phase::Sending;
        self.with_tries(mailbox, |tries, _| tries.next(now, || Ok(())))?;
        self.send_segments(mailbox, now)
    }

    pub fn on_deadline<T: Transport>(&mut self, mailbox: &Mailbox<T>, now: Time) -> Progress {
        match (&mut self.phase, &mut self.sender) {
            (Phase::Sending, Some(sender)) => match sender.on_deadline() {
                Ok(repeats) => {
                    if repeats {
                        mailbox.count(Counter::Resends);
                    }
                    self.send_segments(mailbox, now)
                }
                Err(fault) => self.fail(mailbox, fault),
            },
            (Phase::Awaiting(_), _) if !self.tries.are_left() => Err(Error::Silence),
            // A slow peer needs the old TID, and a kernel's RMPP a new one, so they take turns.
            (Phase::Awaiting(_), _) if self.tries.made() % 2 == 0 => {
                self.draw_tid(mailbox);
                self.ask(mailbox, now)
            }
            (Phase::Awaiting(_) | Phase::BackingOff(_), _) => self.ask(mailbox, now),
            (Phase::Receiving(receiver, route), _) => match receiver.on_deadline(now) {
                Ok(ack) => {
                    mailbox.post(self.agent, *route, ack);
                    Ok(None)
                }
                Err(fault) => self.fail(mailbox, fault),
            },
            _ => self.with_tries(mailbox, |tries, send| tries.on_deadline(now, send)),
        }
    }

    /// Takes a response or a timeout notice that has this transaction's ticket.
    pub fn on_packet<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        packet: &mut Packet,
    ) -> Progress {
        match (&self.phase, Header::of(&packet.mad)) {
            (Phase::Asking, _) if packet.is_notice() => self.with_tries(mailbox, |tries, send| {
                tries.on_notice(now, packet.envelope.status, send)
            }),
            _ if packet.is_notice() => Ok(None),
            (Phase::Receiving(..), None) => stale(mailbox),
            (Phase::Receiving(..), Some(header)) => self.on_rmpp(mailbox, now, packet, &header),
            // A kernel that has no server for a segment returns it with an error status.
            (Phase::Sending, Some(_)) if packet.mad.status() != 0 => {
                self.settle_plain(mailbox, now, packet)
            }
            (_, None) => self.settle_plain(mailbox, now, packet),
            (_, Some(header)) if answer::is_raw(packet, &header, self.is_reassembled) => {
                self.on_rmpp(mailbox, now, packet, &header)
            }
            (_, Some(header)) => {
                let data = answer::assembled(packet, &header, self.max_reply);
                self.settle(mailbox, now, &packet.mad, data)
            }
        }
    }

    fn on_rmpp<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        packet: &Packet,
        header: &Header,
    ) -> Progress {
        let (from, step) = (&packet.envelope.route, rmpp::step(header));
        let is_from_destination = from.has_peer_of(&self.route);
        let is_first = step == Ok(Step::Data) && header.segment == 1;
        // A reply may come from any address, but a transfer has one peer, and the one asked wins.
        let (is_from_peer, may_begin) = match &self.phase {
            Phase::Receiving(_, route) if from.has_peer_of(route) => (true, false),
            Phase::Receiving(..) => (false, is_from_destination),
            _ => (is_from_destination, true),
        };
        if is_first && may_begin {
            let receiver = Receiver::new(now, &packet.mad, self.max_reply, pace(self.patience));
            self.phase = Phase::Receiving(Box::new(receiver), from.reversed(self.class()));
        } else if !is_from_peer {
            return stale(mailbox);
        }

        match (step, &mut self.phase, &mut self.sender) {
            (Err(fault), ..) => self.fail(mailbox, fault),
            (Ok(Step::Ack), Phase::Sending, Some(sender)) => match sender.on_ack(now, header) {
                Err(fault) => self.fail(mailbox, fault),
                Ok(()) if sender.is_done() => {
                    self.phase = Phase::Awaiting(now + self.patience.timeout());
                    self.send_turn(mailbox).map(|()| None)
                }
                Ok(()) => self.send_segments(mailbox, now),
            },
            (Ok(Step::Data), Phase::Receiving(receiver, route), _) => {
                match receiver.on_segment(now, &packet.mad, packet.len) {
                    Err(fault) => return self.fail(mailbox, fault),
                    Ok(Some(ack)) => mailbox.post(self.agent, *route, ack),
                    Ok(None) => {}
                }
                let Some(data) = receiver.take() else { return Ok(None) };
                let first = receiver.first().clone();
                self.settle(mailbox, now, &first, Ok(data))
            }
            _ => stale(mailbox),
        }
    }

    fn settle_plain<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        packet: &Packet,
    ) -> Progress {
        let area = self.class().data_area(self.request.attribute());
        self.settle(mailbox, now, &packet.mad, Ok(packet.mad[area].to_vec()))
    }

    /// Acts on the status of a whole reply.
    fn settle<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        head: &Mad,
        data: Result<Vec<u8>>,
    ) -> Progress {
        let status = head.status();
        if status == 0 {
            return Answer::new(head, data?).map(Some);
        }
        if matches!(self.phase, Phase::BackingOff(_)) && status & status::BUSY != 0 {
            return stale(mailbox);
        }
        let redirect = (status == status::REDIRECT && self.class() != Class::DIRECTED_SMP)
            .then(|| Redirect::parse(&head[self.class().data_offset()..]));
        if let Some(redirect) = redirect.flatten() {
            if self.redirects == MAX_REDIRECTS {
                return Err(Error::RedirectLoop);
            }
            mailbox.count(Counter::Redirects);
            self.redirects += 1;
            self.follow(redirect);
            self.tries.start_over();
            self.renew_tid(mailbox, head);
            return self.ask(mailbox, now);
        }
        if status & status::BUSY != 0 && self.tries.are_left() {
            // A sixteenth of the timeout, doubled each time.
            let longest = self.patience.timeout().min(SECOND);
            let pause = longest >> 5u32.saturating_sub(self.tries.made());
            self.phase = Phase::BackingOff(now + pause.max(MILLISECOND));
            self.renew_tid(mailbox, head);
            return Ok(None);
        }
        mailbox.count(Counter::ErrorStatuses);
        Err(Error::Status(status))
    }

    fn follow(&mut self, redirect: Redirect) {
        self.route.set(redirect.lid, redirect.qp, redirect.sl, redirect.qkey);
        self.redirect = Some(redirect);
    }

    /// The kernel swallows a second transfer under the TID of one that it has finished.
    fn renew_tid<T: Transport>(&mut self, mailbox: &Mailbox<T>, reply: &Mad) {
        if self.sender.is_some() || Header::of(reply).is_some() {
            self.draw_tid(mailbox);
        }
    }

    fn draw_tid<T: Transport>(&mut self, mailbox: &Mailbox<T>) {
        mailbox.release(self.ticket());
        let tid = mailbox.claim(self.class());
        self.request.set_tid(tid);
    }

    fn with_tries<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        event: impl FnOnce(&mut Tries, &dyn Fn() -> Result<()>) -> Result<()>,
    ) -> Progress {
        let earlier = self.tries.made();
        let send =
            || mailbox.send(self.agent, self.route, self.request.clone(), self.patience.timeout_ms);
        event(&mut self.tries, &send)?;
        if earlier > 0 && self.tries.made() > earlier {
            mailbox.count(Counter::Retries);
        }
        Ok(None)
    }

    /// The kernel lets a plain reply through only while a send with a timeout waits for it, and
    /// every ACK uses one up. So the first segment has one, for BUSY, and so have the last few.
    fn send_segments<T: Transport>(&mut self, mailbox: &Mailbox<T>, now: Time) -> Progress {
        let Some(sender) = &mut self.sender else { return Ok(None) };
        let (segments, mut outcome) = (sender.segments(), Ok(()));
        sender.send(now, |number, mad| {
            let waits = number == 1 || number + 3 > segments;
            let sent = mailbox.send(
                self.agent,
                self.route,
                mad,
                if waits { self.patience.timeout_ms } else { 0 },
            );
            // After the first, a refusal is no worse than a loss.
            outcome = if number == 1 { sent } else { outcome };
        });
        outcome.map(|()| None)
    }

    /// Tells the peer that it may now send.
    fn send_turn<T: Transport>(&self, mailbox: &Mailbox<T>) -> Result<()> {
        mailbox.send(
            self.agent,
            self.route,
            rmpp::ack(&self.request, 0, 1),
            self.patience.timeout_ms,
        )
    }

    fn fail<T: Transport>(&self, mailbox: &Mailbox<T>, fault: Fault) -> Progress {
        let (route, farewell) = match &self.phase {
            Phase::Receiving(receiver, route) => {
                (*route, fault.farewell(&rmpp::turned(receiver.first())))
            }
            _ => (self.route, fault.farewell(&self.request)),
        };
        farewell.into_iter().for_each(|mad| mailbox.post(self.agent, route, mad));
        mailbox.count(fault.counter());
        Err(fault.error())
    }
}

fn pace(patience: Patience) -> Pace {
    Pace { timeout: patience.timeout(), resends: patience.tries.saturating_sub(1) }
}

fn stale<T: Transport>(mailbox: &Mailbox<T>) -> Progress {
    mailbox.count(Counter::Stale);
    Ok(None)
}
