//! Which request goes out next: first those to live destinations, then retries to silent
//! destinations, and last new requests to silent destinations.

use super::turns::{Health, Qp};
use super::windows::Window;
use super::{InFlight, Scheduler, Work};
use crate::error::Result;
use crate::memory::Id;
use crate::proto::demux::WantedTid;
use crate::proto::machine::PortState;
use crate::proto::transaction::{Policy, Submission, Transaction};

#[derive(Clone, Copy)]
pub(super) enum Launch {
    New(Qp, Health, Window),
    DeferredRetry(Qp, Window),
}

pub(super) enum Launched {
    /// This request in flight has a packet to send.
    Ready(Id),
    /// A request has ended before it could be sent, and the next may fare better.
    Failed,
    Nothing,
}

impl Scheduler {
    #[inline]
    pub(super) fn next_launch(&self) -> Option<Launch> {
        let Work { destinations, windows, deferred, .. } = &self.work;
        let [first, second] = self.favoured.then_other();
        let live = |qp| {
            let is_ready = destinations.has_ready(qp, Health::Live)
                && windows.has_room(&self.options, Window::Main, qp);
            is_ready.then_some(Launch::New(qp, Health::Live, Window::Main))
        };
        let live = live(first).or_else(|| live(second));
        let silent_waits =
            |qp| !deferred[qp as usize].is_empty() || destinations.has_ready(qp, Health::Silent);
        if !silent_waits(Qp::Smi) && !silent_waits(Qp::Gsi) {
            return live;
        }
        let silent =
            |qp| (silent_waits(qp) && self.may_ask_silent(qp)).then(|| self.next_silent(qp))?;
        let silent = || silent(first).or_else(|| silent(second));
        if self.have_silent_waited_enough() { silent().or(live) } else { live.or_else(silent) }
    }

    pub(super) fn may_ask_silent(&self, qp: Qp) -> bool {
        !self.work.destinations.has_ready(qp, Health::Live) || self.have_silent_waited_enough()
    }

    /// Silent destinations normally get their turn at the end of a sweep. A program that keeps
    /// submitting has no such end, so they also get one after a sweep's worth of other requests.
    fn have_silent_waited_enough(&self) -> bool {
        self.work.live_in_a_row > self.work.most_pending
    }

    #[cold]
    fn next_silent(&self, qp: Qp) -> Option<Launch> {
        let Self { work, options, .. } = self;
        let retry = work.deferred[qp as usize].front().map(|&id| &work.in_flight[id]);
        // A destination that was silent before its request began stays out of the main window.
        let is_probe = retry.is_none_or(|retry| retry.is_probe);
        if is_probe && qp == Qp::Smi && work.windows.smps() >= self.smp_places_for_silent() {
            return None;
        }
        let window = [Window::Overdue, Window::Main].into_iter().find(|&window| {
            let is_allowed = window == Window::Overdue || !is_probe || options.overdue_window == 0;
            is_allowed && work.windows.has_room(options, window, qp)
        })?;
        Some(match retry {
            Some(_) => Launch::DeferredRetry(qp, window),
            None => Launch::New(qp, Health::Silent, window),
        })
    }

    /// An SMP to a dead node holds its place for a whole timeout. A program that has cancelled its
    /// last sweep is likely to begin the next during that time, so most of the window is then kept
    /// for the live nodes.
    fn smp_places_for_silent(&self) -> usize {
        let (window, quarter) = (self.options.smp_window, self.options.smp_window / 4);
        let was_cancelled = self.directions[Qp::Smi as usize].was_cancelled();
        (if was_cancelled { quarter } else { window - quarter }).max(1)
    }

    /// Puts one more request into a window, if there is one and room for it.
    pub(super) fn launch(&mut self, port: &mut PortState) -> Launched {
        let (launched, window) = match self.next_launch() {
            None => return Launched::Nothing,
            Some(Launch::DeferredRetry(qp, window)) => {
                (self.work.deferred[qp as usize].pop_front(), window)
            }
            Some(Launch::New(qp, health, window)) => {
                // The requests in flight will free some memory as they end. If there are none, this
                // one fails.
                let room = self.work.reserve_flight();
                if room.is_err() && !self.work.in_flight.is_empty() {
                    return Launched::Nothing;
                }
                // Once their turn has come, silent destinations keep it until their window is full.
                if health == Health::Live {
                    let is_turn_over = self.have_silent_waited_enough();
                    self.work.live_in_a_row =
                        if is_turn_over { 1 } else { self.work.live_in_a_row + 1 };
                }
                (self.start(port, room, qp, health), window)
            }
        };
        let Some(id) = launched else { return Launched::Failed };
        self.work.set_window(id, Some(window), port.now);
        Launched::Ready(id)
    }

    /// Begins the next request of the destination whose turn it is, and returns its id in flight.
    /// `room` is the id that was reserved for it, or the error with which it must end.
    fn start(
        &mut self,
        port: &mut PortState,
        room: Result<Id>,
        qp: Qp,
        health: Health,
    ) -> Option<Id> {
        let places = self.options.per_destination;
        if health == Health::Live && self.directions[qp as usize].note_request() {
            self.work.destinations.reverse(qp, places);
        }
        let destination = self.work.destinations.next(qp, health, places)?;
        self.favoured = qp.other();
        let classes = &mut self.work.destinations.get(destination).classes;
        let (request, submission) = classes.start(&mut self.requests, qp)?;
        let (class, access) = (submission.class, submission.access);
        let begun = room.and_then(|id| self.begin(port, id, submission, destination, request));
        if let Err(error) = begun {
            self.requests.end(request, Err(error));
            self.work.destinations.get(destination).classes.get(class).note_end(access);
            self.work.destinations.note_end(destination);
        }
        self.work.destinations.review(destination, places);
        begun.ok()
    }

    /// Makes a transaction of a submission, under an id that has been reserved.
    fn begin(
        &mut self,
        port: &mut PortState,
        id: Id,
        mut submission: Submission,
        destination: Id,
        request: Id,
    ) -> Result<Id> {
        let (known, class) = (self.work.destinations.get(destination), submission.class);
        let redirect = self.history.redirect(&known.address, class);
        if let Some(redirect) = &redirect {
            submission.route.redirect(redirect);
        }
        let is_probe = known.health == Health::Silent;
        let policy = Policy::madx(self.options.max_reply);
        let (answers_before, retry, access) = (known.answers, submission.retry, submission.access);
        self.work.in_flight.insert_with(|| InFlight {
            transaction: Transaction::new(class, id, policy, retry),
            request: Some(request),
            class,
            access: Some(access),
            destination,
            answers_before,
            accepted_before_last_send: 0,
            window: None,
            is_redirected: redirect.is_some(),
            is_probe,
            is_listed: false,
        })?;
        let transaction = &mut self.work.in_flight[id].transaction;
        let opened =
            transaction.load(submission).and_then(|()| transaction.open(port, WantedTid::Fresh));
        opened.map(|_| id).inspect_err(|_| self.work.in_flight.remove(id))
    }
}
