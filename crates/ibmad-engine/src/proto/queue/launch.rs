//! Which request goes out next: those to live destinations, then retries to silent ones, and then
//! new requests to those.

use super::turns::{Health, Qp};
use super::windows::Window;
use super::{InFlight, Scheduler};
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

impl Scheduler {
    pub(super) fn next_launch(&self) -> Option<Launch> {
        let [first, second] = self.favoured.then_other();
        let live = |qp| {
            let is_ready = self.work.destinations.has_ready(qp, Health::Live)
                && self.work.windows.has_room(&self.options, Window::Main, qp);
            is_ready.then_some(Launch::New(qp, Health::Live, Window::Main))
        };
        let silent = |qp| {
            let any_waits = !self.work.deferred[qp as usize].is_empty()
                || self.work.destinations.has_ready(qp, Health::Silent);
            (any_waits && self.may_ask_silent(qp)).then(|| self.next_silent(qp)).flatten()
        };
        let live = || live(first).or_else(|| live(second));
        let silent = || silent(first).or_else(|| silent(second));
        if self.have_silent_waited_enough() {
            silent().or_else(live)
        } else {
            live().or_else(silent)
        }
    }

    pub(super) fn may_ask_silent(&self, qp: Qp) -> bool {
        !self.work.destinations.has_ready(qp, Health::Live) || self.have_silent_waited_enough()
    }

    /// A program that keeps submitting has no end of a sweep, where the silent ones get their turn.
    fn have_silent_waited_enough(&self) -> bool {
        self.work.live_in_a_row > self.work.most_pending
    }

    #[cold]
    fn next_silent(&self, qp: Qp) -> Option<Launch> {
        let Self { work, options, .. } = self;
        let retry = work.deferred[qp as usize].front().map(|&id| &work.in_flight[id]);
        // One that was silent before its request began stays out of the live ones' window.
        let is_probe = retry.is_none_or(|retry| retry.is_probe);
        // An SMP to a dead node holds its place for a whole timeout, during which the program may
        // begin its next sweep. So half of the SMP window is kept for live nodes.
        if is_probe && qp == Qp::Smi && work.windows.smps() >= options.smp_window.div_ceil(2) {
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

    /// Takes one step towards filling the windows, and says whether it could.
    pub(super) fn launch(&mut self, port: &mut PortState) -> bool {
        let Some(launch) = self.next_launch() else { return false };
        let work = &mut self.work;
        match launch {
            Launch::DeferredRetry(qp, window) => {
                if let Some(id) = work.deferred[qp as usize].pop_front() {
                    self.resume(port, id, window);
                }
            }
            Launch::New(qp, health, window) => {
                // Requests that end will free some memory. If none can, this one fails.
                let room = work.reserve_flight();
                if room.is_err() && !work.in_flight.is_empty() {
                    return false;
                }
                self.start(port, room, qp, health, window);
            }
        }
        // Once their turn has come, the silent ones keep it until their window is full.
        if matches!(launch, Launch::New(_, Health::Live, _)) {
            let in_a_row =
                if self.have_silent_waited_enough() { 0 } else { self.work.live_in_a_row };
            self.work.live_in_a_row = in_a_row + 1;
        }
        true
    }

    fn start(
        &mut self,
        port: &mut PortState,
        room: Result<Id>,
        qp: Qp,
        health: Health,
        window: Window,
    ) {
        let places = self.options.per_destination;
        if health == Health::Live && self.directions[qp as usize].note_request() {
            self.work.destinations.reverse(qp, places);
        }
        let Some(destination) = self.work.destinations.next(qp, health, places) else { return };
        self.favoured = qp.other();
        let classes = &mut self.work.destinations.get(destination).classes;
        let Some((request, submission)) = classes.start(&mut self.requests, qp) else { return };
        let (class, access) = (submission.class, submission.access);
        match room.and_then(|id| self.begin(port, id, submission, destination, request)) {
            Ok(id) => {
                self.work.in_flight[id].is_probe = health == Health::Silent;
                self.resume(port, id, window);
            }
            Err(error) => {
                self.requests.end(request, Err(error));
                self.work.destinations.get(destination).classes.get(class).note_end(access);
                self.work.destinations.note_end(destination);
            }
        }
        self.work.destinations.review(destination, places);
    }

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
            is_probe: false,
            is_listed: false,
        })?;
        let transaction = &mut self.work.in_flight[id].transaction;
        let opened =
            transaction.load(submission).and_then(|()| transaction.open(port, WantedTid::Fresh));
        opened.map(|_| id).inspect_err(|_| self.work.in_flight.remove(id))
    }

    fn resume(&mut self, port: &PortState, id: Id, window: Window) {
        self.work.set_window(id, Some(window), port.now);
        self.work.list_for_sending(id);
    }
}
