//! A queue's scheduler: the requests in flight, their timers, and what one request's fate means
//! for the others.

mod address;
mod classes;
mod destinations;
mod direction;
mod history;
mod launch;
mod options;
mod requests;
mod turns;
mod windows;

use std::collections::VecDeque;

pub use options::Options;
pub use requests::Completion;

use super::machine::{Machine, PortState, Readiness};
use super::tid::TidKey;
use super::timers::Timers;
use super::transaction::{Access, Milestone, Progress, Reply, Submission, Transaction};
use crate::counter::Counter;
use crate::error::{Error, Result};
use crate::memory::{Id, Slab};
use crate::time::{Micros, SECOND, Time};
use crate::wire::{Class, Packet};
use address::Address;
use destinations::Destinations;
use direction::Direction;
use history::History;
use launch::Launched;
use requests::Requests;
use turns::{Health, Qp};
use windows::{Window, Windows};

/// How long after its send a cancelled request keeps its places, if no timeout would free them.
const LONGEST_STAY_WITHOUT_TIMEOUT: Micros = SECOND;

struct InFlight {
    transaction: Transaction,
    /// The request's entry in [`Requests`], or None once it is cancelled. A cancelled request only
    /// keeps its places in the windows, until it is off the wire.
    request: Option<Id>,
    class: Class,
    /// Whether the later requests of its class must treat it as a read or as a write, or None once
    /// they need not wait for it.
    access: Option<Access>,
    destination: Id,
    /// How many answers the destination had given when the request began.
    answers_before: u32,
    /// How many requests the queue had accepted when this one last sent a packet.
    accepted_before_last_send: u64,
    /// The window in which it has a place, or None while its retry is deferred.
    window: Option<Window>,
    is_redirected: bool,
    /// Whether the destination was known as silent when the request began.
    is_probe: bool,
    /// Whether its id is in `Work::to_poll`.
    is_listed: bool,
}

/// The state that is needed only while there are requests. An idle queue drops it, and so gives its
/// memory back.
#[derive(Default)]
struct Work {
    destinations: Destinations,
    in_flight: Slab<InFlight>,
    /// Every table here has room for the requests in flight whose ids are below this.
    reserved_ids: Id,
    windows: Windows,
    timers: Timers,
    /// The requests in flight that may have a packet to send.
    to_poll: VecDeque<Id>,
    /// For each QP, the requests whose retry waits behind the live destinations.
    deferred: [VecDeque<Id>; 2],
    /// How many requests to live destinations have begun since the silent destinations last had a
    /// turn.
    live_in_a_row: usize,
    /// The most requests that the queue has held at once, which stands for the size of a sweep.
    most_pending: usize,
}

#[derive(Default)]
pub struct Scheduler {
    options: Options,
    requests: Requests,
    work: Work,
    history: History,
    /// The QP that goes first if both have a request ready, so that they take turns.
    favoured: Qp,
    /// For each QP, the end of the program's list from which a sweep goes on.
    directions: [Direction; 2],
}

impl Work {
    /// Makes room in every table for one more request in flight, and returns the id that it will
    /// get.
    fn reserve_flight(&mut self) -> Result<Id> {
        let id = self.in_flight.reserve()?;
        if id >= self.reserved_ids {
            self.reserve_id(id)?;
        }
        Ok(id)
    }

    #[cold]
    fn reserve_id(&mut self, id: Id) -> Result<()> {
        self.timers.reserve(id)?;
        self.windows.reserve(id)?;
        let [smi, gsi] = &mut self.deferred;
        for ids in [&mut self.to_poll, smi, gsi] {
            ids.try_reserve(id as usize + 1 - ids.len())?;
        }
        self.reserved_ids = id + 1;
        Ok(())
    }

    fn list_for_sending(&mut self, id: Id) {
        if !std::mem::replace(&mut self.in_flight[id].is_listed, true) {
            self.to_poll.push_back(id);
        }
    }

    #[inline]
    fn set_window(&mut self, id: Id, window: Option<Window>, now: Time) {
        let flight = &mut self.in_flight[id];
        let qp = Qp::of(flight.class);
        if let Some(old) = std::mem::replace(&mut flight.window, window) {
            self.windows.leave(old, qp, id);
        }
        if let Some(window) = window {
            self.windows.enter(window, qp, id, now);
        }
    }
}

impl Scheduler {
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Options) -> Result<()>) -> Result<()> {
        change(&mut self.options)?;
        self.work.destinations.for_each(self.options.per_destination, |_| {});
        Ok(())
    }

    /// Returns how many completions are still to come.
    pub fn pending(&self) -> usize {
        self.requests.len()
    }

    pub fn submit(&mut self, submission: Submission, tag: u64) -> Result<()> {
        self.requests.reserve()?;
        let silence = |address: &Address| self.history.silence(address);
        let (address, class) = (Address::of(&submission)?, submission.class);
        let id = self.work.destinations.find_or_add(address, class, silence)?;
        let queue = self.work.destinations.get(id).classes.find_or_add(class);
        let added = queue.and_then(|queue| queue.add(&mut self.requests, tag, submission));
        self.work.destinations.review(id, self.options.per_destination);
        self.work.most_pending = self.work.most_pending.max(self.requests.len());
        added
    }

    /// Accepts a request that has failed before it could be sent.
    pub fn submit_failed(&mut self, error: Error, tag: u64) -> Result<()> {
        self.requests.add_ended(tag, Err(error))
    }

    /// Ends every unfinished request, and returns how many.
    pub fn cancel(&mut self, port: &mut PortState) -> usize {
        for qp in [Qp::Smi, Qp::Gsi] {
            self.directions[qp as usize].note_cancel(self.work.destinations.live_ready(qp));
        }
        self.end_all(port, Error::Closed, |flight| flight.transaction.is_on_wire())
    }

    /// Ends every unfinished request with `error`, and returns how many. The requests in flight for
    /// which `stays` holds keep their places in the windows.
    fn end_all(
        &mut self,
        port: &mut PortState,
        error: Error,
        stays: fn(&InFlight) -> bool,
    ) -> usize {
        let mut count = 0;
        self.work.deferred.iter_mut().for_each(VecDeque::clear);
        for id in self.work.in_flight.id_range() {
            let Some(flight) = self.work.in_flight.get_mut(id) else { continue };
            if let Some(request) = flight.request.take() {
                self.requests.end(request, Err(error));
                count += 1;
            }
            let sent = flight.transaction.tries().began();
            if !stays(flight) {
                self.remove(port, id, None);
                continue;
            }
            // A cancelled write may still take effect, but nobody wants a cancelled read's result.
            if let Some(read) = flight.access.take_if(|access| *access == Access::Read) {
                let classes = &mut self.work.destinations.get(flight.destination).classes;
                classes.get(flight.class).note_end(read);
            }
            if flight.transaction.poll_timeout() == Time::NEVER {
                self.work.timers.set(id, sent + LONGEST_STAY_WITHOUT_TIMEOUT);
            }
            if port.now - sent >= self.history.overdue_after(0) {
                self.note_silence(id);
            }
        }
        self.work.destinations.for_each(self.options.per_destination, |destination| {
            for queue in destination.classes.iter_mut() {
                queue.end_waiting(&mut self.requests, |_| {
                    count += 1;
                    Some(Err(error))
                });
            }
        });
        self.work.live_in_a_row = 0;
        count
    }

    /// Updates a request's timer and its place, or ends it, after its transaction has handled a
    /// packet or a timeout.
    fn note_progress(&mut self, port: &mut PortState, id: Id, progress: Progress) {
        let flight = &mut self.work.in_flight[id];
        if let Some(Milestone::Redirected(redirect)) = flight.transaction.poll_milestone() {
            let address = &self.work.destinations.get(flight.destination).address;
            self.history.set_redirect(address, flight.class, Some(redirect));
            flight.is_redirected = true;
        }
        if let Some(outcome) = progress.transpose() {
            return self.finish(port, id, outcome);
        }
        self.work.timers.set(id, flight.transaction.poll_timeout());
        if flight.window.is_none() {
            return;
        }
        let qp = Qp::of(flight.class);
        if flight.transaction.retry_is_due() && self.note_silence(id) && !self.may_ask_silent(qp) {
            self.work.set_window(id, None, port.now);
            self.work.deferred[qp as usize].push_back(id);
        } else {
            self.work.list_for_sending(id);
        }
    }

    fn finish(&mut self, port: &mut PortState, id: Id, outcome: Result<Reply>) {
        let error = outcome.as_ref().err().copied();
        let timed_out = error.is_some_and(Error::is_timeout);
        let is_dead = timed_out && self.note_silence(id);
        let flight = &self.work.in_flight[id];
        if let Some(request) = flight.request {
            self.requests.end(request, outcome);
        }
        let destination = self.work.destinations.get(flight.destination);
        if flight.is_redirected && (timed_out || error == Some(Error::RedirectLoop)) {
            // Only the redirect's target has failed, so later requests ask the destination itself
            // again.
            self.history.set_redirect(&destination.address, flight.class, None);
        } else if is_dead && self.options.fails_fast {
            // A request that was submitted after the last try may find that the node has come back.
            destination.classes.get(flight.class).end_waiting(&mut self.requests, |serial| {
                (serial < flight.accepted_before_last_send).then(|| {
                    port.count(Counter::Unreachable);
                    Err(Error::Unreachable)
                })
            });
        }
        self.remove(port, id, error);
    }

    fn remove(&mut self, port: &mut PortState, id: Id, error: Option<Error>) {
        let work = &mut self.work;
        let flight = &mut work.in_flight[id];
        flight.transaction.close(port, error);
        let destination = flight.destination;
        if let Some(access) = flight.access {
            work.destinations.get(destination).classes.get(flight.class).note_end(access);
        }
        if flight.is_listed {
            work.to_poll.retain(|&listed| listed != id);
        }
        if flight.window.is_none() {
            work.deferred[Qp::of(flight.class) as usize].retain(|&deferred| deferred != id);
        }
        work.set_window(id, None, port.now);
        work.timers.set(id, Time::NEVER);
        work.in_flight.remove(id);
        work.destinations.note_end(destination);
        work.destinations.review(destination, self.options.per_destination);
    }

    /// Marks a request's destination as silent if it has answered nothing since the request began,
    /// and says whether that is so.
    fn note_silence(&mut self, id: Id) -> bool {
        let Self { work, options, history, .. } = self;
        let flight = &work.in_flight[id];
        let destination = work.destinations.get(flight.destination);
        if flight.is_redirected || destination.answers != flight.answers_before {
            return false;
        }
        destination.asked = flight.transaction.tries().began();
        history.set_silence(&destination.address, Some(destination.asked));
        if std::mem::replace(&mut destination.health, Health::Silent) == Health::Live {
            work.destinations.review(flight.destination, options.per_destination);
            let qp = Qp::of(flight.class);
            let window = if qp == Qp::Smi { options.smp_window } else { options.window };
            // A cancelled request says nothing about the list of the sweep after its own.
            if flight.request.is_some() && self.directions[qp as usize].note_silence(window) {
                work.destinations.reverse(qp, options.per_destination);
            }
        }
        true
    }

    fn note_answer(&mut self, id: Id, arrived: Time) {
        let Self { work, options, history, .. } = self;
        let flight = &work.in_flight[id];
        let destination = work.destinations.get(flight.destination);
        destination.answers = destination.answers.wrapping_add(1);
        if std::mem::replace(&mut destination.health, Health::Live) == Health::Silent {
            history.set_silence(&destination.address, None);
            work.destinations.review(flight.destination, options.per_destination);
        }
        // A cancelled request gives no round trip, since its reply may have lain in the kernel
        // until the next sweep.
        if let Some(sent) = flight.transaction.only_send().filter(|_| flight.request.is_some()) {
            history.note_round_trip(arrived - sent);
        }
        self.directions[Qp::of(flight.class) as usize].note_answer();
    }

    /// Returns when the next request becomes overdue and its id, if the overdue window has room.
    fn next_overdue(&self) -> Option<(Time, Id)> {
        let has_room = self.work.windows.is_open(&self.options, Window::Overdue);
        let (since, id) = self.work.windows.quietest().filter(|_| has_room)?;
        let timeout = self.work.in_flight[id].transaction.tries().policy().timeout();
        Some((since + self.history.overdue_after(timeout), id))
    }

    fn find(&self, port: &PortState, packet: &Packet) -> Option<Id> {
        let owner = port.demux.owner(TidKey::of(&packet.mad))?;
        (owner.mailbox == port.mailbox).then_some(owner.request)
    }

    /// Gives the memory back once nothing is pending or in flight.
    fn trim(&mut self, port: &mut PortState) {
        if self.requests.len() == 0 && self.work.destinations.is_empty() {
            self.work = Work::default();
            self.directions.iter_mut().for_each(Direction::note_idle);
            port.demux.trim(port.mailbox);
        }
    }
}

impl Machine for Scheduler {
    type Item = Completion;

    fn handle_packet(&mut self, port: &mut PortState, packet: &mut Packet) {
        let Some(id) = self.find(port, packet) else { return port.count(Counter::Stale) };
        let is_notice = packet.is_timeout_notice();
        if !is_notice {
            self.note_answer(id, packet.stored.unwrap_or(port.now));
        }
        let flight = &mut self.work.in_flight[id];
        if flight.request.is_some() {
            let progress = flight.transaction.handle_packet(port, packet);
            if !is_notice && matches!(progress, Ok(None)) && flight.window == Some(Window::Main) {
                self.work.windows.note_answer(id, port.now);
            }
            return self.note_progress(port, id, progress);
        }
        flight.transaction.ignore(packet);
        port.count(Counter::Stale);
        if is_notice {
            self.note_silence(id);
        }
        self.remove(port, id, None);
        self.trim(port);
    }

    fn handle_timeout(&mut self, port: &mut PortState) {
        while let Some(id) = self.work.timers.due(port.now) {
            let flight = &mut self.work.in_flight[id];
            if flight.request.is_some() {
                let progress = flight.transaction.handle_timeout(port).map(|()| None);
                self.note_progress(port, id, progress);
            } else {
                self.note_silence(id);
                self.remove(port, id, None);
            }
        }
        while let Some((_, id)) = self.next_overdue().filter(|&(time, _)| time <= port.now) {
            self.work.set_window(id, Some(Window::Overdue), port.now);
            self.note_silence(id);
        }
    }

    fn handle_sent(&mut self, port: &mut PortState, packet: &Packet, sent: Result<Micros>) {
        let Some(id) = self.find(port, packet) else { return };
        let flight = &mut self.work.in_flight[id];
        let progress = flight.transaction.handle_sent(port, packet, sent).map(|()| None);
        match flight.request {
            Some(_) => self.note_progress(port, id, progress),
            None if sent.is_err() => self.remove(port, id, None),
            None => {}
        }
    }

    fn handle_receive_error(&mut self, port: &mut PortState, error: Error) -> Result<()> {
        match error {
            Error::Interrupted if self.options.is_interruptible => return Err(error),
            Error::Interrupted => {}
            _ => drop(self.end_all(port, error, |_| false)),
        }
        Ok(())
    }

    fn poll_transmit(&mut self, port: &mut PortState, packet: &mut Packet) -> bool {
        loop {
            let id = match self.work.to_poll.pop_front() {
                Some(id) => id,
                None => match self.launch(port) {
                    Launched::Ready(id) => id,
                    Launched::Failed => continue,
                    Launched::Nothing => return false,
                },
            };
            let flight = &mut self.work.in_flight[id];
            flight.is_listed = false;
            if flight.request.is_none() || flight.window.is_none() {
                continue;
            }
            match flight.transaction.poll_transmit(port, packet) {
                Ok(false) => {}
                Ok(true) => {
                    flight.accepted_before_last_send = self.requests.accepted();
                    self.work.timers.set(id, flight.transaction.poll_timeout());
                    if !flight.transaction.is_on_wire() {
                        self.work.list_for_sending(id);
                    }
                    return true;
                }
                Err(error) => self.finish(port, id, Err(error)),
            }
        }
    }

    fn poll_timeout(&self) -> Time {
        let overdue = self.next_overdue().map_or(Time::NEVER, |(time, _)| time);
        overdue.min(self.work.timers.earliest())
    }

    fn poll_item(&mut self, port: &mut PortState) -> Option<Completion> {
        let completion = self.requests.take_ended();
        self.trim(port);
        completion
    }

    fn readiness(&self) -> Readiness {
        Readiness {
            has_item: self.requests.has_ended(),
            reads_ahead: false,
            is_finished: self.requests.len() == 0,
            load: self.work.in_flight.len(),
        }
    }

    fn can_transmit(&self) -> bool {
        !self.work.to_poll.is_empty() || self.next_launch().is_some()
    }

    fn close(&mut self, port: &mut PortState) {
        for id in self.work.in_flight.id_range() {
            if let Some(flight) = self.work.in_flight.get_mut(id) {
                flight.transaction.close(port, None);
            }
        }
    }
}
