//! Goes through one request's steps, and knows after each what the library must do next, and when.

use std::ops::RangeInclusive;

use super::rules::{Caller, MAX_REDIRECTS, OFFER_INTERVAL, Rules, SHORT_TRIES, TIMER_SLACK};
use super::{Verdict, require};
use crate::error::{Errno, Error, Result};
use crate::sim::nodes::{self, BUSY, REDIRECT};
use crate::sim::trace::Step;
use crate::time::{MILLISECOND, Micros, Time};

pub fn outcome_of(status: u16, data: &[u8]) -> Result<&[u8]> {
    if status == 0 { Ok(data) } else { Err(Error::Status(status)) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State<'a> {
    /// The next try must go out.
    Starting,
    /// The next try must go out after a pause, during which another BUSY means nothing.
    BackingOff,
    /// The kernel has refused the current try, which must go out once it can.
    Refused,
    /// The kernel has taken this send, which may last so long, but keeps it from the wire.
    Held { send: u64, timeout: Micros, latest: Time },
    /// This send is out. The next try or, after the last, the end is due when it is over.
    Sent(u64),
    /// The request must end like this.
    Ending(Result<&'a [u8]>),
}

pub struct Replay<'a> {
    rules: Rules,
    /// The caller whose rules hold after a redirect.
    after_redirect: Caller,
    state: State<'a>,
    /// The times at which the step that the state calls for may happen.
    due: RangeInclusive<Time>,
    /// Where the next send may go. A queue can remember a redirect from an earlier request.
    lids: [u16; 2],
    /// The tries that have been made at the current address.
    tries: u32,
    /// The number of the first try at this address that ran its whole timeout.
    silent_try: Option<u32>,
    /// When the first short try went out.
    short_since: Option<Time>,
    redirects: u32,
    /// The TIDs under which a reply counts.
    tids: Vec<u32>,
    /// Whether the time of the last try was up when the reply came, so that it may be ignored.
    reply_was_late: bool,
    /// While other requests wait for their first send, a queue may put a retry behind them.
    crowded_until: Time,
    may_be_deferred: bool,
}

impl<'a> Replay<'a> {
    pub fn new(rules: Rules, after_redirect: Caller, lid: u16, crowded_until: Time) -> Self {
        let is_queued = rules.caller == Caller::Queue;
        Self {
            rules,
            after_redirect,
            state: State::Starting,
            due: Time::AT_ONCE..=Time::NEVER,
            lids: [lid, if is_queued { nodes::redirect_of(lid) } else { lid }],
            tries: 0,
            silent_try: None,
            short_since: None,
            redirects: 0,
            tids: Vec::new(),
            reply_was_late: false,
            crowded_until: if is_queued { crowded_until } else { Time::AT_ONCE },
            may_be_deferred: false,
        }
    }

    pub fn step(&mut self, now: Time, step: &'a Step) -> Verdict {
        self.note_time(now);
        let is_timely = now <= *self.due.end() || self.may_be_deferred;
        require(is_timely, || format!("{:?} was due by {:?}", self.state, self.due))?;
        match (step, self.state) {
            (&Step::Sent { send, lid, tid, timeout_ms, rivals }, _) => {
                self.begin_try(now, tid)?;
                require(self.lids.contains(&lid), || format!("a send went to LID {lid}"))?;
                let (timeout, longest) =
                    self.length_of_try(now, timeout_ms as u64 * MILLISECOND)?;
                let latest = now + longest + self.rules.patience(rivals);
                self.state = State::Held { send, timeout, latest };
                (self.due, self.lids) = (Time::NEVER..=Time::NEVER, [lid; 2]);
            }
            (&Step::OnWire { send }, State::Held { send: held, timeout, latest })
                if send == held =>
            {
                (self.state, self.due) = (State::Sent(send), now + timeout..=latest);
            }
            (&Step::Refused { tid }, _) => {
                self.begin_try(now, tid)?;
                (self.state, self.due) = (State::Refused, now..=now + OFFER_INTERVAL + TIMER_SLACK);
            }
            (_, State::Ending(_)) => {}
            (Step::Notice { .. }, State::Refused) => self.due = now..=now,
            (&Step::Notice { send }, State::Sent(last)) if send == last => {
                self.due = now..=now;
                self.note_time(now);
            }
            (&Step::Bounce { send }, State::Sent(last)) if send == last => {
                (self.state, self.due) = (State::Starting, now..=now);
                self.may_be_deferred = now <= self.crowded_until;
                if self.is_last_try() {
                    self.end_with(now, Err(Error::Bounced(Errno::ETIMEDOUT)));
                }
            }
            (Step::Reply { since, tid, status, data }, _) if self.tids.contains(tid) => {
                require(*since == now, || format!("a reply lay unread from {since:?} on"))?;
                self.on_reply(now, *status, data);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn end(&self, now: Time, outcome: Result<&[u8]>) -> Verdict {
        let expected = match self.state {
            _ if self.reply_was_late && outcome == Err(Error::Silence) => outcome,
            State::Ending(expected) => expected,
            State::Sent(_) if self.is_last_try() => Err(Error::Silence),
            state => return Err(format!("it ended in try {}, at {state:?}", self.tries)),
        };
        require(outcome == expected, || format!("it must end with {expected:?}"))?;
        require(self.due.contains(&now), || format!("it must end within {:?}", self.due))
    }

    /// Checks the timeout that the kernel was given, and returns the least and the most time that
    /// the try may take.
    fn length_of_try(&mut self, now: Time, given: Micros) -> Result<(Micros, Micros), String> {
        if self.silent_try.is_none() || !self.rules.is_impatient() {
            require(given == self.rules.limits.timeout(), || "a wrong timeout".into())?;
            return Ok((given, given + TIMER_SLACK));
        }
        let (since, shared) =
            (*self.short_since.get_or_insert(now), self.rules.time_for_short_tries());
        let least = (since + *shared.start() - now) / if self.is_last_try() { 1 } else { 2 };
        require((least.max(1)..=*shared.end()).contains(&given), || {
            "a wrong short timeout".into()
        })?;
        Ok((least, since + *shared.end() - now))
    }

    fn is_try_over(&self, now: Time) -> bool {
        matches!(self.state, State::Sent(_)) && now >= *self.due.start()
    }

    fn note_time(&mut self, now: Time) {
        if self.is_try_over(now) && !self.is_last_try() {
            self.silent_try.get_or_insert(self.tries);
            self.may_be_deferred |= *self.due.start() <= self.crowded_until;
        }
    }

    fn is_last_try(&self) -> bool {
        let silent_try = self.silent_try.filter(|_| self.rules.is_impatient());
        self.tries == self.rules.limits.tries()
            || silent_try.is_some_and(|silent| self.tries == silent + SHORT_TRIES)
    }

    fn begin_try(&mut self, now: Time, tid: u32) -> Verdict {
        if self.state != State::Refused {
            let is_over = matches!(self.state, State::Ending(_)) || self.is_last_try();
            require(!is_over, || format!("a send too many at {now:?}"))?;
            self.tries += 1;
        }
        self.tids.push(tid);
        self.may_be_deferred = false;
        require(now >= *self.due.start(), || format!("a send at {now:?}, not {:?}", self.due))
    }

    fn on_reply(&mut self, now: Time, status: u16, data: &'a [u8]) {
        self.reply_was_late |= self.is_try_over(now) && self.is_last_try();
        // A try that the kernel has refused was never on the wire, so it does not count.
        self.tries -= u32::from(self.state == State::Refused);
        match (status, self.rules.pause_after_busy(self.tries)) {
            (BUSY, _) if self.state == State::BackingOff => {}
            (BUSY, Some(pause)) => {
                self.state = State::BackingOff;
                self.due = now + pause..=now + pause + TIMER_SLACK;
            }
            (REDIRECT, _) if self.redirects == MAX_REDIRECTS => {
                self.end_with(now, Err(Error::RedirectLoop));
            }
            (REDIRECT, _) => {
                self.lids = [u16::from_be_bytes([data[28], data[29]]); 2];
                (self.redirects, self.tries) = (self.redirects + 1, 0);
                (self.silent_try, self.short_since) = (None, None);
                self.rules.caller = self.after_redirect;
                (self.state, self.due) = (State::Starting, now..=now);
                // What the old address says to the short tries is of no interest any more.
                if self.rules.caller != Caller::Queue {
                    self.tids.clear();
                }
            }
            _ => self.end_with(now, outcome_of(status, data)),
        }
    }

    fn end_with(&mut self, now: Time, outcome: Result<&'a [u8]>) {
        (self.state, self.due, self.may_be_deferred) = (State::Ending(outcome), now..=now, false);
    }
}
