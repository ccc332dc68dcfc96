//! The requests in flight: windows, timers, and what one request's end means for the others.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::destinations::{Address, Destinations, Lane, Waiting};
use super::{Options, Reply};
use crate::error::{Error, Result};
use crate::event::Counter;
use crate::port::{Machine, Mailbox, Ticket};
use crate::time::{MILLISECOND, Micros, Time, Timetable};
use crate::transaction::{Answer, Order, Progress, Transaction};
use crate::transport::Transport;
use crate::wire::{Class, Packet, Redirect};

/// A request is overdue after this many round trips, but not before a scheduler's hiccup is over.
const OVERDUE_ROUND_TRIPS: Micros = 8;
const OVERDUE_AT_LEAST: Micros = 20 * MILLISECOND;
const REMEMBERED_REDIRECTS: usize = 1 << 16;

struct Flight {
    transaction: Transaction,
    tag: u64,
    destination: usize,
    /// How many answers the destination had given when this went out.
    answers_before: u64,
    /// When it went out or was last answered; none once it is overdue.
    quiet_since: Option<Time>,
}

/// All that lasts only while there are requests.
#[derive(Default)]
struct Work {
    destinations: Destinations,
    flights: Slab<Flight>,
    by_ticket: FxHashMap<Ticket, usize>,
    deadlines: Timetable,
    /// The flights that are not overdue, by `quiet_since`.
    window: Timetable,
    smps_in_window: usize,
    favoured: Lane,
    replies: VecDeque<Reply>,
}

#[derive(Default)]
pub struct Schedule {
    options: Options,
    work: Work,
    /// Smoothed.
    round_trip: Option<Micros>,
    redirects: FxHashMap<(Address, Class), Redirect>,
}

impl Schedule {
    pub fn configure(&mut self, change: impl FnOnce(&mut Options) -> Result<()>) -> Result<()> {
        change(&mut self.options)?;
        self.work.destinations.review_all(self.options.per_destination);
        Ok(())
    }

    pub fn add(&mut self, order: Order, tag: u64) -> Result<()> {
        self.work.destinations.add(Waiting { order, tag }, self.options.per_destination)
    }

    /// Fills the windows.
    pub fn launch<T: Transport>(&mut self, mailbox: &Mailbox<T>, now: Time) {
        // Bounded, because requests that fail at once leave the window open.
        for _ in 0..self.options.window {
            let Some(lane) = self.open_lane() else { break };
            self.work.favoured = lane.other();
            if let Some((id, waiting)) =
                self.work.destinations.next(lane, self.options.per_destination)
            {
                self.start(mailbox, now, id, waiting);
            }
        }
    }

    fn open_lane(&self) -> Option<Lane> {
        let Self { work, options, .. } = self;
        [work.favoured, work.favoured.other()].into_iter().find(|&lane| {
            work.window.len() < options.window
                && (lane == Lane::General || work.smps_in_window < options.smp_window)
                && work.destinations.has_line(lane)
        })
    }

    fn start<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        now: Time,
        destination: usize,
        waiting: Waiting,
    ) {
        let (work, class) = (&mut self.work, waiting.order.message.class());
        let known = work.destinations.get(destination);
        let redirect = (!self.redirects.is_empty())
            .then(|| self.redirects.get(&(known.address.clone(), class)).copied());
        let transaction =
            Transaction::new(mailbox, waiting.order, redirect.flatten(), self.options.max_reply);
        let ticket = transaction.ticket();
        let flight = Flight {
            transaction,
            tag: waiting.tag,
            destination,
            answers_before: known.answers,
            quiet_since: Some(now),
        };
        let id = work.flights.insert(flight);
        work.by_ticket.insert(ticket, id);
        work.window.insert(now, id);
        work.smps_in_window += usize::from(class.is_smp());
        self.advance(mailbox, id, |transaction| transaction.ask(mailbox, now));
    }

    /// Lets a transaction take a step, and keeps the books.
    fn advance<T: Transport>(
        &mut self,
        mailbox: &Mailbox<T>,
        id: usize,
        step: impl FnOnce(&mut Transaction) -> Progress,
    ) {
        let work = &mut self.work;
        let Flight { transaction, destination, .. } = &mut work.flights[id];
        let (ticket, redirect) = (transaction.ticket(), transaction.redirect());
        work.deadlines.remove(transaction.deadline(), id);
        let progress = step(transaction);
        if transaction.ticket() != ticket {
            work.by_ticket.remove(&ticket);
            work.by_ticket.insert(transaction.ticket(), id);
        }
        if let Some(new) = transaction.redirect().filter(|&new| Some(new) != redirect) {
            if self.redirects.len() == REMEMBERED_REDIRECTS {
                self.redirects.clear();
            }
            let address = work.destinations.get(*destination).address.clone();
            self.redirects.insert((address, transaction.class()), new);
        }
        match progress.transpose() {
            None => work.deadlines.insert(transaction.deadline(), id),
            Some(outcome) => self.land(mailbox, id, outcome),
        }
    }

    fn land<T: Transport>(&mut self, mailbox: &Mailbox<T>, id: usize, outcome: Result<Answer>) {
        self.leave_window(id);
        let work = &mut self.work;
        let Flight { transaction, tag, destination, answers_before, .. } = work.flights.remove(id);
        work.by_ticket.remove(&transaction.ticket());
        mailbox.release(transaction.ticket());
        let error = outcome.as_ref().err().copied();
        let timed_out = error.is_some_and(Error::is_timeout);
        work.replies.push_back(Reply { tag, outcome });

        let known = work.destinations.get(destination);
        if timed_out {
            mailbox.count(Counter::Timeouts);
        }
        if transaction.redirect().is_some() && (timed_out || error == Some(Error::RedirectLoop)) {
            // The destination itself may be well, so the others ask it again.
            self.redirects.remove(&(known.address.clone(), transaction.class()));
        } else if timed_out && self.options.fails_fast && known.answers == answers_before {
            work.destinations.give_up(destination, transaction.class(), |tag| {
                mailbox.count(Counter::Unreachable);
                work.replies.push_back(Reply { tag, outcome: Err(Error::Unreachable) });
            });
        }
        work.destinations.landed(destination, self.options.per_destination);
    }

    fn leave_window(&mut self, id: usize) {
        let flight = &mut self.work.flights[id];
        if let Some(since) = flight.quiet_since.take() {
            self.work.window.remove(since, id);
            self.work.smps_in_window -= usize::from(flight.transaction.class().is_smp());
        }
    }

    /// The flight that becomes overdue next, and when, if there is room for it.
    fn next_overdue(&self) -> Option<(Time, usize)> {
        let Self { work, options, .. } = self;
        let has_room = work.flights.len() - work.window.len() < options.overdue_window;
        let (since, id) = work.window.first().filter(|_| has_room)?;
        let allowed = match self.round_trip {
            Some(round_trip) => round_trip * OVERDUE_ROUND_TRIPS,
            None => work.flights[id].transaction.patience().timeout() / 2,
        };
        Some((since + allowed.max(OVERDUE_AT_LEAST), id))
    }

    fn note_answer(&mut self, now: Time, id: usize, arrived: Time) {
        let (work, smoothed) = (&mut self.work, &mut self.round_trip);
        let flight = &mut work.flights[id];
        work.destinations.get(flight.destination).answers += 1;
        if let Some(sent) = flight.transaction.only_send() {
            let sample = arrived - sent;
            *smoothed = Some((smoothed.unwrap_or(sample) * 7 + sample) / 8);
        }
        if let Some(since) = &mut flight.quiet_since {
            work.window.remove(std::mem::replace(since, now), id);
            work.window.insert(now, id);
        }
    }
}

impl<T: Transport> Machine<T> for Schedule {
    type Item = Reply;

    const READS_AHEAD: bool = false;

    fn on_packet(&mut self, mailbox: &Mailbox<T>, now: Time, packet: &mut Packet) {
        let Some(&id) = self.work.by_ticket.get(&Ticket::of(&packet.mad)) else {
            return mailbox.count(Counter::Stale);
        };
        if !packet.is_notice() {
            self.note_answer(now, id, packet.stored.unwrap_or(now));
        }
        self.advance(mailbox, id, |transaction| transaction.on_packet(mailbox, now, packet));
        self.launch(mailbox, now);
    }

    fn on_time(&mut self, mailbox: &Mailbox<T>, now: Time) {
        for id in self.work.deadlines.due(now) {
            self.advance(mailbox, id, |transaction| transaction.on_deadline(mailbox, now));
        }
        while let Some((_, id)) = self.next_overdue().filter(|&(time, _)| time <= now) {
            self.leave_window(id);
        }
        self.launch(mailbox, now);
    }

    fn on_error(&mut self, mailbox: &Mailbox<T>, error: Error) -> Result<()> {
        if error != Error::Interrupted {
            let Work { flights, destinations, mut replies, .. } = std::mem::take(&mut self.work);
            let tags =
                flights.into_iter().map(|(_, flight)| flight.tag).chain(destinations.into_tags());
            replies.extend(tags.map(|tag| Reply { tag, outcome: Err(error) }));
            self.work.replies = replies;
            mailbox.reset();
        }
        Ok(())
    }

    fn take(&mut self, mailbox: &Mailbox<T>, now: Time) -> Result<Option<Reply>> {
        // Requests that came since the last call need not wait until all replies have been taken.
        self.launch(mailbox, now);
        let reply = self.work.replies.pop_front();
        if !(self.work.replies.is_empty() && self.work.destinations.is_empty()) {
            return Ok(reply);
        }
        self.work = Work::default();
        mailbox.reset();
        reply.map(Some).ok_or(Error::NothingLeft)
    }

    fn deadline(&self) -> Time {
        if !self.work.replies.is_empty() || self.open_lane().is_some() {
            return Time::AT_ONCE;
        }
        let overdue = self.next_overdue().map_or(Time::NEVER, |(time, _)| time);
        overdue.min(self.work.deadlines.earliest())
    }

    fn timer(&self) -> Time {
        self.work.deadlines.earliest()
    }

    fn load(&self) -> usize {
        self.work.flights.len()
    }
}
