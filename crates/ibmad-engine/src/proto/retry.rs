//! The tries of one request.
//!
//! The kernel ends a try with a timeout notice and refuses the same TID until then (`is_duplicate`
//! in Linux's `user_mad.c`). So a retry under the same TID waits for the notice, and a deadline of
//! our own is only the backstop for a missing one.

use crate::error::{Errno, Error, Result};
use crate::time::{self, MILLISECOND, Micros, SECOND, Time};
use crate::wire::Class;

/// The kernel's timers tick this coarsely at worst.
const TIMER_TICK: Micros = 10 * MILLISECOND;
/// How often a try is offered again while the kernel still holds the one before.
const OFFER_INTERVAL: Micros = 10 * MILLISECOND;
/// For how long. After that the refusal has another cause, such as a bad address from a redirect.
const LONGEST_REFUSAL: Micros = SECOND;
/// A short try still outlasts a busy switch's round trip.
const SHORTEST_TRY_MS: i32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// For each try; a negative one never ends.
    pub timeout_ms: i32,
    /// In all.
    pub tries: u32,
    /// Whether the tries after a silent one share a tenth of the timeout. The C library gives up
    /// after one silent try, so a dead peer then costs about the same time here.
    pub shortens_retries: bool,
}

impl RetryPolicy {
    /// Every try has the whole timeout.
    pub const fn new(timeout_ms: i32, tries: u32) -> Self {
        Self { timeout_ms, tries, shortens_retries: false }
    }

    /// For a blocking call whose tries nobody has set. A node's own agents answer within a round
    /// trip or never, and tools ask thousands of them one by one. Other servers may be slow.
    pub fn by_default_for(self, class: Class) -> Self {
        Self { shortens_retries: class.is_smp() || class == Class::PERFORMANCE, ..self }
    }

    pub fn timeout(&self) -> Micros {
        time::from_timeout(self.timeout_ms)
    }

    fn short_timeout_ms(&self) -> i32 {
        let share = self.timeout_ms / 10 / (self.tries.max(2) - 1) as i32;
        share.max(SHORTEST_TRY_MS).min(self.timeout_ms)
    }
}

/// How long after a send its timeout notice counts as missing. The kernel's timer wheel rounds a
/// timeout up by as much as an eighth.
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
    /// It is to be offered again.
    OfferDue,
}

#[derive(Clone, Debug)]
pub struct Tries {
    policy: RetryPolicy,
    state: State,
    made: u32,
    /// When the current try went out.
    began: Time,
    /// When the current try was first offered.
    offered: Time,
    /// Whether a try has run its full timeout, under a policy that then shortens the others.
    are_short: bool,
    /// Whether the kernel may still hold an earlier send with this TID.
    tid_was_used: bool,
    /// Whether our own deadline ended the last try, so that its notice may still come.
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
            are_short: false,
            tid_was_used: false,
            notice_is_owed: false,
        }
    }

    pub fn policy(&self) -> RetryPolicy {
        self.policy
    }

    pub fn made(&self) -> u32 {
        self.made
    }

    pub fn began(&self) -> Time {
        self.began
    }

    pub fn are_left(&self) -> bool {
        self.made < self.policy.tries
    }

    /// Whether the last try is over, and the next has not begun.
    pub fn next_is_due(&self) -> bool {
        self.state == State::Due
    }

    pub fn wants_to_send(&self) -> bool {
        matches!(self.state, State::Due | State::OfferDue)
    }

    /// A short try cannot wait for the last one's notice, which may take longer than itself.
    pub fn needs_fresh_tid(&self) -> bool {
        self.are_short && self.notice_is_owed
    }

    pub fn note_fresh_tid(&mut self) {
        (self.tid_was_used, self.notice_is_owed) = (false, false);
    }

    /// Of the current try, or of the one that is due.
    pub fn timeout_ms(&self) -> i32 {
        if self.are_short { self.policy.short_timeout_ms() } else { self.policy.timeout_ms }
    }

    /// The packet goes to the kernel now, and on the wire by `on_wire`.
    pub fn start(&mut self, now: Time, on_wire: Time) {
        if self.next_is_due() {
            (self.made, self.offered) = (self.made + 1, now);
        }
        let wait = match self.policy.shortens_retries && self.policy.timeout_ms > 0 {
            true => time::from_timeout(self.timeout_ms()),
            false => backstop(self.timeout_ms()),
        };
        (self.began, self.state) = (now, State::Sent { deadline: on_wire + wait });
    }

    /// The packet reached the kernel this much later.
    pub fn postpone(&mut self, delay: Micros) {
        if let State::Sent { deadline } = &mut self.state {
            (self.began, *deadline) = (self.began + delay, *deadline + delay);
        }
    }

    /// A reply to an earlier try has come, so one that the kernel has refused so far does not count.
    pub fn withdraw_refused(&mut self) {
        if matches!(self.state, State::Refused { .. } | State::OfferDue) {
            (self.made, self.state) = (self.made - 1, State::Due);
        }
    }

    /// A reply asks for another try.
    pub fn try_again(&mut self) {
        (self.state, self.tid_was_used) = (State::Due, true);
    }

    /// Gives the request all its tries again, for a new address.
    pub fn start_over(&mut self) {
        self.try_again();
        (self.made, self.are_short) = (0, false);
    }

    /// When [`Self::handle_timeout`] is due.
    pub fn poll_timeout(&self) -> Time {
        match self.state {
            State::Sent { deadline: time } | State::Refused { next_offer: time } => time,
            State::Due | State::OfferDue => Time::NEVER,
        }
    }

    pub fn handle_timeout(&mut self) -> Result<()> {
        match self.state {
            State::Sent { .. } => {
                self.notice_is_owed = true;
                self.end_try(Error::Silence)
            }
            State::Refused { .. } => self.offer_again(),
            State::Due | State::OfferDue => Ok(()),
        }
    }

    /// Takes a timeout notice with the current TID.
    pub fn handle_notice(&mut self, now: Time, errno: Errno) -> Result<()> {
        let timeout = time::from_timeout(self.timeout_ms());
        let is_early = now - self.began < timeout - TIMER_TICK.min(timeout / 10);
        let was_owed = std::mem::take(&mut self.notice_is_owed);
        match self.state {
            State::Sent { .. } if !is_early || self.are_short => self.end_try(Error::Silence),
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

    /// A try that bounced has cost no time, so the next keeps its whole timeout.
    fn end_try(&mut self, cause: Error) -> Result<()> {
        self.are_short |= self.policy.shortens_retries && cause == Error::Silence;
        self.try_again();
        if self.are_left() { Ok(()) } else { Err(cause) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Errno = Errno::ETIMEDOUT;
    const DUPLICATE: Error = Error::Send(Errno::EINVAL);

    fn ms(milliseconds: u64) -> Time {
        Time(milliseconds * MILLISECOND)
    }

    fn send(tries: &mut Tries, at: u64) {
        assert!(tries.wants_to_send());
        tries.start(ms(at), ms(at));
    }

    fn started(policy: RetryPolicy) -> Tries {
        let mut tries = Tries::new(policy);
        send(&mut tries, 0);
        tries
    }

    fn shortening(timeout_ms: i32) -> RetryPolicy {
        RetryPolicy { shortens_retries: true, ..RetryPolicy::new(timeout_ms, 3) }
    }

    #[test]
    fn each_notice_starts_the_next_try_and_the_last_ends_them() {
        let mut tries = started(RetryPolicy::new(1000, 2));
        assert_eq!(tries.handle_notice(ms(1003), TIMEOUT), Ok(()));
        send(&mut tries, 1003);
        assert_eq!((tries.made(), tries.poll_timeout()), (2, ms(2138)));
        assert_eq!(tries.clone().handle_notice(ms(1992), TIMEOUT), Err(Error::Bounced(TIMEOUT)));
        assert_eq!(tries.handle_notice(ms(1993), TIMEOUT), Err(Error::Silence));
    }

    #[test]
    fn a_late_notice_does_not_end_the_try_after_its_own() {
        let mut tries = started(RetryPolicy::new(1000, 2));
        tries.handle_timeout().unwrap();
        send(&mut tries, 1135);
        assert_eq!(tries.handle_notice(ms(1150), TIMEOUT), Ok(()));
        assert!(!tries.wants_to_send());
        assert_eq!(tries.handle_timeout(), Err(Error::Silence));
    }

    #[test]
    fn a_try_that_the_kernel_refuses_gets_its_whole_timeout_once_the_notice_has_come() {
        let mut tries = started(RetryPolicy::new(1000, 2));
        tries.handle_timeout().unwrap();
        send(&mut tries, 1135);
        tries.handle_send_error(ms(1135), DUPLICATE).unwrap();
        assert_eq!(tries.poll_timeout(), ms(1145));
        tries.handle_notice(ms(1140), TIMEOUT).unwrap();
        send(&mut tries, 1140);
        assert_eq!((tries.made(), tries.poll_timeout()), (2, ms(2275)));
    }

    #[test]
    fn a_refusal_is_an_error_on_a_first_send_or_once_it_lasts() {
        let mut tries = started(RetryPolicy::new(-1, 3));
        assert_eq!(tries.clone().handle_send_error(ms(0), DUPLICATE), Err(DUPLICATE));
        tries.start_over();
        send(&mut tries, 50);
        assert_eq!(tries.handle_send_error(ms(1050), DUPLICATE), Ok(()));
        tries.handle_timeout().unwrap();
        send(&mut tries, 1060);
        assert_eq!(tries.handle_send_error(ms(1060), DUPLICATE), Err(DUPLICATE));
    }

    #[test]
    fn after_a_silent_try_the_others_share_a_tenth_of_the_timeout() {
        for (timeout_ms, short_ms) in [(3000, 150), (50, 20), (5, 5)] {
            let mut tries = started(shortening(timeout_ms));
            assert_eq!(tries.poll_timeout(), ms(timeout_ms as u64));
            tries.handle_timeout().unwrap();
            assert!(tries.needs_fresh_tid());
            tries.note_fresh_tid();
            send(&mut tries, 7000);
            assert_eq!(
                (tries.timeout_ms(), tries.poll_timeout()),
                (short_ms, ms(7000 + short_ms as u64))
            );
            tries.handle_notice(ms(7001), TIMEOUT).unwrap();
            assert!(!tries.needs_fresh_tid());
            send(&mut tries, 7001);
            assert_eq!(tries.handle_notice(ms(7002), TIMEOUT), Err(Error::Silence));
        }
    }

    #[test]
    fn a_bounce_shortens_nothing_and_a_wait_in_the_kernel_does_not_count() {
        let mut tries = started(shortening(1000));
        tries.handle_notice(ms(1), TIMEOUT).unwrap();
        tries.start(ms(1), ms(500));
        assert_eq!((tries.timeout_ms(), tries.poll_timeout()), (1000, ms(1500)));
    }
}
