//! The tries of one request. No I/O and no clock: events and `now` come in, and sends go out.
//!
//! The kernel ends a try with a timeout notice and refuses the same TID until then. So a retry
//! waits for the notice, and a deadline of our own is only the backstop for a missing one.

use crate::error::{Errno, Error, Result, errno_from};
use crate::time::{self, MILLISECOND, Micros, Time};

/// How long after the timeout a notice counts as missing.
pub const BACKSTOP: Micros = 100 * MILLISECOND;
/// How often a try is offered again while the kernel still holds the one before.
const OFFER_INTERVAL: Micros = 10 * MILLISECOND;
/// The kernel's timers tick coarsely, so a full timeout may look this much shorter.
const TIMER_TICK: Micros = 4 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    /// For each try; a negative one never ends.
    pub timeout_ms: i32,
    /// In all.
    pub tries: u32,
}

impl Patience {
    #[inline]
    pub fn timeout(&self) -> Micros {
        time::from_timeout(self.timeout_ms)
    }
}

#[derive(Clone, Debug)]
pub struct Tries {
    patience: Patience,
    made: u32,
    /// When the current try went out, or was first offered.
    began: Time,
    /// When to offer the current try again, if the kernel has refused it so far.
    next_offer: Option<Time>,
    /// Whether the kernel may still hold an earlier send with this TID.
    tid_was_used: bool,
    /// Whether the backstop ended the last try, so that its notice may still come.
    notice_is_owed: bool,
}

impl Tries {
    #[inline]
    pub fn new(patience: Patience) -> Self {
        Self {
            patience,
            made: 0,
            began: Time::AT_ONCE,
            next_offer: None,
            tid_was_used: false,
            notice_is_owed: false,
        }
    }

    pub fn made(&self) -> u32 {
        self.made
    }

    pub fn began(&self) -> Time {
        self.began
    }

    pub fn are_left(&self) -> bool {
        self.made < self.patience.tries
    }

    /// When [`Self::on_deadline`] is due.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.next_offer.unwrap_or(self.backstop())
    }

    /// Begins the next try.
    #[inline]
    pub fn next(&mut self, now: Time, send: impl FnOnce() -> Result<()>) -> Result<()> {
        self.made += 1;
        self.began = now;
        self.offer(now, send)
    }

    /// Gives the request all its tries again, for a new address.
    pub fn start_over(&mut self) {
        self.made = 0;
    }

    pub fn on_notice(
        &mut self,
        now: Time,
        errno: i32,
        send: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let timeout = self.patience.timeout();
        let is_early = now - self.began < timeout - TIMER_TICK.min(timeout / 10);
        let was_owed = std::mem::take(&mut self.notice_is_owed);
        if self.next_offer.is_some() {
            self.offer(now, send)
        } else if was_owed && is_early {
            Ok(())
        } else if self.are_left() {
            self.next(now, send)
        } else {
            Err(if is_early { Error::Bounced(errno_from(errno)) } else { Error::Silence })
        }
    }

    pub fn on_deadline(&mut self, now: Time, send: impl FnOnce() -> Result<()>) -> Result<()> {
        if now < self.backstop() {
            return self.offer(now, send);
        }
        self.notice_is_owed = true;
        if self.are_left() { self.next(now, send) } else { Err(Error::Silence) }
    }

    #[inline]
    fn backstop(&self) -> Time {
        self.began + self.patience.timeout() + BACKSTOP
    }

    #[inline]
    fn offer(&mut self, now: Time, send: impl FnOnce() -> Result<()>) -> Result<()> {
        let was_refused = self.next_offer.take().is_some();
        match send() {
            // A try without end cannot outwait a refusal that lasts.
            Err(Error::Send(Errno::EINVAL))
                if self.tid_was_used
                    && (self.patience.timeout_ms >= 0 || now < self.began + BACKSTOP) =>
            {
                self.next_offer = Some((now + OFFER_INTERVAL).min(self.backstop()));
                Ok(())
            }
            sent => {
                // A try that went out late still gets its timeout, if the backstop leaves room.
                if was_refused {
                    self.began = now.min(self.began + BACKSTOP);
                }
                self.tid_was_used = true;
                sent
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: i32 = libc::ETIMEDOUT;

    fn ms(milliseconds: u64) -> Time {
        Time(milliseconds * MILLISECOND)
    }

    fn started(tries: u32) -> Tries {
        let mut tries = Tries::new(Patience { timeout_ms: 1000, tries });
        tries.next(ms(0), || Ok(())).unwrap();
        tries
    }

    #[test]
    fn each_notice_starts_the_next_try_and_the_last_ends_them() {
        let mut tries = started(2);
        assert_eq!(tries.on_notice(ms(1003), TIMEOUT, || Ok(())), Ok(()));
        assert_eq!((tries.made(), tries.deadline()), (2, ms(2103)));
        assert_eq!(
            tries.clone().on_notice(ms(1004), TIMEOUT, || unreachable!()),
            Err(Error::Bounced(Errno::ETIMEDOUT))
        );
        assert_eq!(tries.on_notice(ms(2005), TIMEOUT, || unreachable!()), Err(Error::Silence));
    }

    #[test]
    fn a_late_notice_does_not_end_the_try_after_its_own() {
        let mut tries = started(2);
        tries.on_deadline(ms(1100), || Ok(())).unwrap();
        assert_eq!(tries.on_notice(ms(1150), TIMEOUT, || unreachable!()), Ok(()));
        assert_eq!(tries.on_deadline(ms(2200), || unreachable!()), Err(Error::Silence));
    }

    #[test]
    fn a_try_that_the_kernel_refuses_goes_out_when_the_notice_comes() {
        let mut tries = started(2);
        tries.on_deadline(ms(1100), || Err(Error::Send(Errno::EINVAL))).unwrap();
        assert_eq!(tries.deadline(), ms(1110));
        let mut sent = false;
        tries
            .on_notice(ms(1105), TIMEOUT, || {
                sent = true;
                Ok(())
            })
            .unwrap();
        assert!(sent);
        assert_eq!((tries.made(), tries.deadline()), (2, ms(2205)));
    }

    #[test]
    fn a_refused_first_send_is_an_error() {
        let mut tries = Tries::new(Patience { timeout_ms: 1000, tries: 3 });
        let refused = Err(Error::Send(Errno::EINVAL));
        assert_eq!(tries.next(ms(0), || refused), refused);
    }
}
