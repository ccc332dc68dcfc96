//! The tries of one request.
//!
//! The kernel ends a try with a timeout notice and refuses the same TID until then (`is_duplicate`
//! in Linux's `user_mad.c`). So a retry under the same TID waits for the notice, and a deadline of
//! our own is only the backstop for a missing one.

use crate::error::{Errno, Error, Result};
use crate::time::{self, MILLISECOND, Micros, SECOND, Time};
use crate::wire::Mad;
use crate::wire::rmpp::{Header, kind};

/// The kernel's timers tick this coarsely at worst.
const TIMER_TICK: Micros = 10 * MILLISECOND;
/// A try that the kernel refuses, because it still holds the one before, is offered again at this
/// interval.
const OFFER_INTERVAL: Micros = 10 * MILLISECOND;
/// A refused try is offered again for this long. After that the refusal must have another cause,
/// such as a bad address from a redirect.
const LONGEST_REFUSAL: Micros = SECOND;
/// Under [`AfterSilence::ShortTries`], at most this many tries follow a silent one.
const MOST_SHORT_TRIES: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// The timeout of each try. A negative one never ends.
    pub timeout_ms: i32,
    /// The number of tries in all, the first included.
    pub tries: u32,
    pub after_silence: AfterSilence,
}

/// What follows a try that has run its whole timeout without an answer. A try that bounces has cost
/// no timeout, and is always followed by a whole one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterSilence {
    /// The remaining tries follow, each with the whole timeout.
    WholeTries,
    /// Further tries share about a tenth of the timeout, so that a dead peer costs little more than
    /// on the C library.
    ShortTries,
    /// The request fails, as it does on the C library.
    GiveUp,
}

impl RetryPolicy {
    /// Makes a policy under which every try has the whole timeout.
    pub const fn new(timeout_ms: i32, tries: u32) -> Self {
        Self { timeout_ms, tries, after_silence: AfterSilence::WholeTries }
    }

    /// Returns this policy for a program that expects the C library's behaviour, which is to give
    /// up after one silent try. A repeated write could do harm, and a repeated ping would hide the
    /// loss that it is sent to find.
    pub fn no_worse_than_c(self, request: &Mad) -> Self {
        // The program that sends a segment or an ACK runs that transfer, and repeats them itself.
        let is_in_transfer =
            Header::of(request).is_some_and(|header| header.kind > kind::DATA || header.is_part());
        let after_silence = match request.is_read() && !request.is_ping() && !is_in_transfer {
            true => AfterSilence::ShortTries,
            false => AfterSilence::GiveUp,
        };
        Self { after_silence, ..self }
    }

    pub fn timeout(&self) -> Micros {
        time::from_timeout(self.timeout_ms)
    }

    /// Returns the time that the short tries share. With the millisecond by which `poll` rounds up,
    /// a silent peer then costs at most 1.15 timeouts and 2 ms.
    fn time_for_short_tries(&self) -> Micros {
        let whole = self.timeout_ms;
        time::from_timeout((whole / 10).max(whole / 20 + 2).min(whole))
    }
}

/// Returns how long after a send its timeout notice counts as missing. The kernel's timer wheel
/// rounds a timeout up by as much as an eighth.
pub fn backstop(timeout_ms: i32) -> Micros {
    let timeout = time::from_timeout(timeout_ms);
    timeout.saturating_add(timeout / 8 + TIMER_TICK)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The next try may go out.
    Due,
    Sent {
        deadline: Time,
    },
    /// The kernel has refused the current try so far.
    Refused {
        next_offer: Time,
    },
    /// The try that the kernel refused is to be offered again now.
    OfferDue,
}

#[derive(Clone, Copy, Debug)]
struct ShortTries {
    left: u32,
    /// The time at which the last short try ends. It is set when the first goes out.
    end: Option<Time>,
    /// The deadline of the silent try that came before the short ones.
    since: Time,
}

#[derive(Clone, Debug)]
pub struct Tries {
    policy: RetryPolicy,
    state: State,
    made: u32,
    /// The time at which the current try went out.
    began: Time,
    /// The time at which the current try was first offered to the kernel.
    offered: Time,
    /// The timeout that the kernel gets for the current try.
    timeout_ms: i32,
    /// The tries that remain after a silent one, unless the policy gives them the whole timeout.
    short: Option<ShortTries>,
    /// This is true if the kernel may still hold an earlier send with this TID.
    tid_was_used: bool,
    /// This is true if our own deadline ended the last try, so that its notice may still come.
    notice_is_owed: bool,
}

impl Tries {
    pub fn new(policy: RetryPolicy) -> Self {
        Self {
            policy,
            state: State::Due,
            made: 0,
            began: Time::AT_ONCE,
            offered: Time::AT_ONCE,
            timeout_ms: policy.timeout_ms,
            short: None,
            tid_was_used: false,
            notice_is_owed: false,
        }
    }

    pub fn policy(&self) -> RetryPolicy {
        self.policy
    }

    pub fn set_after_silence(&mut self, after_silence: AfterSilence) {
        self.policy.after_silence = after_silence;
    }

    pub fn made(&self) -> u32 {
        self.made
    }

    pub fn began(&self) -> Time {
        self.began
    }

    pub fn are_left(&self) -> bool {
        self.short.map_or(self.made < self.policy.tries, |short| short.left > 0)
    }

    /// Says whether the last try is over, and the next has not begun.
    pub fn next_is_due(&self) -> bool {
        self.state == State::Due
    }

    pub fn wants_to_send(&self) -> bool {
        matches!(self.state, State::Due | State::OfferDue)
    }

    /// Says whether the next try needs a new TID. A short try cannot wait for the previous try's
    /// timeout notice, which may take longer than the short try itself.
    pub fn needs_fresh_tid(&self) -> bool {
        self.short.is_some() && self.notice_is_owed
    }

    pub fn note_fresh_tid(&mut self) {
        (self.tid_was_used, self.notice_is_owed) = (false, false);
    }

    /// Returns the timeout of the try in flight or, between tries, the most that the next can have.
    pub fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    /// Begins a try, whose packet goes to the kernel now and reaches the wire by `on_wire`.
    pub fn start(&mut self, now: Time, on_wire: Time) {
        if self.next_is_due() {
            (self.made, self.offered) = (self.made + 1, now);
        }
        let wait = match (self.policy.after_silence, &mut self.short) {
            (AfterSilence::WholeTries, _) => backstop(self.timeout_ms),
            (_, None) if self.timeout_ms == 0 => backstop(0),
            (_, None) => self.policy.timeout(),
            (_, Some(short)) => {
                // The time by which `poll` has rounded up is taken from the short tries. A longer
                // delay, as after SIGSTOP, is not.
                let since = short.since.max(Time(now - Time(MILLISECOND))).min(now);
                let remaining =
                    *short.end.get_or_insert(since + self.policy.time_for_short_tries()) - now;
                // A try that goes out gets at least one poll, of a millisecond.
                let share = (remaining / Micros::from(short.left)).max(1);
                // The kernel drops a reply that comes after its own timeout. So for a try shorter
                // than a tick, the kernel gets all the remaining time, and still accepts the reply
                // while the next try is out. For a longer try it gets just that try's share, so
                // that the notice is read during the call and is not left for the program.
                let in_kernel = if share < TIMER_TICK { remaining } else { share };
                self.timeout_ms = in_kernel.div_ceil(MILLISECOND).max(1) as i32;
                share
            }
        };
        (self.began, self.state) = (now, State::Sent { deadline: on_wire + wait });
    }

    /// Notes that the packet reached the kernel this much later than its try began.
    pub fn postpone(&mut self, delay: Micros) {
        if let State::Sent { deadline } = &mut self.state {
            (self.began, *deadline) = (self.began + delay, *deadline + delay);
        }
    }

    /// Takes back a try that the kernel has refused so far, because a reply to an earlier try has
    /// come. The refused try is not counted.
    pub fn withdraw_refused(&mut self) {
        if matches!(self.state, State::Refused { .. } | State::OfferDue) {
            (self.made, self.state) = (self.made - 1, State::Due);
        }
    }

    /// Makes the next try due, after the last one has ended or a reply has asked for another.
    pub fn try_again(&mut self) {
        (self.state, self.tid_was_used) = (State::Due, true);
    }

    /// Gives the request all its tries again, for a new address.
    pub fn start_over(&mut self) {
        self.try_again();
        (self.made, self.short, self.timeout_ms) = (0, None, self.policy.timeout_ms);
    }

    /// Returns the time at which [`Self::handle_timeout`] is due.
    pub fn poll_timeout(&self) -> Time {
        match self.state {
            State::Sent { deadline: time } | State::Refused { next_offer: time } => time,
            State::Due | State::OfferDue => Time::NEVER,
        }
    }

    pub fn handle_timeout(&mut self) -> Result<()> {
        match self.state {
            State::Sent { deadline } => {
                self.notice_is_owed = true;
                self.end_silent_try(deadline)
            }
            State::Refused { .. } => self.offer_again(),
            State::Due | State::OfferDue => Ok(()),
        }
    }

    /// Handles a timeout notice that has the current TID.
    pub fn handle_notice(&mut self, now: Time, errno: Errno) -> Result<()> {
        let timeout = self.policy.timeout();
        let is_early = match self.policy.after_silence {
            AfterSilence::WholeTries => now - self.began < timeout - TIMER_TICK.min(timeout / 10),
            // The C library repeats a request after any notice that comes while it still waits.
            _ => self.short.is_none() && now - self.offered < timeout,
        };
        let was_owed = std::mem::take(&mut self.notice_is_owed);
        match self.state {
            State::Sent { deadline } if !is_early => self.end_silent_try(deadline),
            State::Sent { .. } if !was_owed => self.end_try(Error::Bounced(errno)),
            State::Refused { .. } => self.offer_again(),
            _ => Ok(()),
        }
    }

    pub fn handle_send_error(&mut self, now: Time, error: Error) -> Result<()> {
        let may_be_duplicate = error == Error::Send(Errno::EINVAL) && self.tid_was_used;
        if !may_be_duplicate || now - self.offered > LONGEST_REFUSAL {
            return Err(error);
        }
        self.state = State::Refused { next_offer: now + OFFER_INTERVAL };
        Ok(())
    }

    fn offer_again(&mut self) -> Result<()> {
        self.state = State::OfferDue;
        Ok(())
    }

    fn end_silent_try(&mut self, deadline: Time) -> Result<()> {
        let untried = self.policy.tries.saturating_sub(self.made);
        let first = |left| Some(ShortTries { left, end: None, since: deadline });
        self.short = match (self.policy.after_silence, self.short) {
            (AfterSilence::WholeTries, _) => return self.end_try(Error::Silence),
            (_, Some(short)) => Some(ShortTries { left: short.left - 1, ..short }),
            (AfterSilence::ShortTries, None) => first(untried.min(MOST_SHORT_TRIES)),
            (AfterSilence::GiveUp, None) => first(0),
        };
        self.timeout_ms = (self.policy.time_for_short_tries() / MILLISECOND) as i32;
        self.end_try(Error::Silence)
    }

    fn end_try(&mut self, cause: Error) -> Result<()> {
        self.try_again();
        if self.are_left() { Ok(()) } else { Err(cause) }
    }
}

#[cfg(test)]
mod tests;
