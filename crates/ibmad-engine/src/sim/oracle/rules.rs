//! All that the oracle knows of timeouts and retries, as `docs/reliability.md` promises them.

use std::ops::RangeInclusive;

use crate::sim::layout::Layout;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::wire::Class;

pub const MAX_REDIRECTS: u32 = 8;
/// The most tries that follow a silent one, for an impatient caller.
pub const SHORT_TRIES: u32 = 2;
/// `poll` counts in milliseconds, so a timer may fire this much late.
pub const TIMER_SLACK: Micros = MILLISECOND;
/// How often a try that the kernel refuses is offered again.
pub const OFFER_INTERVAL: Micros = 10 * MILLISECOND;
/// The segments that a receiver lets a sender be ahead.
pub const RMPP_WINDOW: usize = 64;
/// How long a server waits for an ACK before it repeats segments.
pub const SERVER_TIMEOUT: Micros = 2 * SECOND;

/// What the program has asked for.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout_ms: i32,
    pub tries: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Blocking,
    /// A blocking call to a peer that has lately been silent through all the tries.
    BlockingAfterSilence,
    Queue,
}

impl Limits {
    pub const DEFAULT: Self = Self { timeout_ms: 1000, tries: None };

    pub fn timeout(self) -> Micros {
        self.timeout_ms as Micros * MILLISECOND
    }

    pub fn tries(self) -> u32 {
        self.tries.unwrap_or(3)
    }

    /// How long after its timeout a try ends although no notice has come.
    pub fn backstop(self) -> Micros {
        self.timeout() / 8 + 10 * MILLISECOND
    }
}

/// The rules for one request. Tries count from 1.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub caller: Caller,
    pub limits: Limits,
    pub layout: Layout,
}

impl Rules {
    /// Whether a dead node may cost little more than the one timeout that it costs the C library.
    pub fn is_impatient(self) -> bool {
        match self.caller {
            Caller::Blocking => matches!(self.limits.tries, None | Some(1)),
            Caller::BlockingAfterSilence => true,
            Caller::Queue => false,
        }
    }

    /// Returns how long the tries after a silent one may take together, for an impatient caller.
    pub fn time_for_short_tries(self) -> RangeInclusive<Micros> {
        let whole = self.limits.timeout();
        // The limit is promised for timeouts from 10 ms.
        let most = whole.max(10 * MILLISECOND) * 15 / 100 + 2 * MILLISECOND;
        (whole / 10).saturating_sub(TIMER_SLACK)..=most
    }

    /// How much longer than its timeout a try may last without a notice. The library cannot see
    /// whether the kernel has a quota, so it may allow for one that its rivals fill.
    pub fn patience(self, rivals: usize) -> Micros {
        let rounds = match self.layout.class {
            Class::SA => rivals / 16,
            _ if self.layout.is_smp() => rivals / 128,
            _ => 0,
        };
        let for_notice = if self.is_impatient() { 0 } else { self.limits.backstop() };
        for_notice + rounds as Micros * (self.limits.timeout() + self.limits.backstop())
    }

    /// The pause before the next try, if BUSY as the answer to this one leads to any.
    pub fn pause_after_busy(self, this_try: u32) -> Option<Micros> {
        let longest = self.limits.timeout().min(SECOND);
        (self.caller == Caller::Queue && this_try < self.limits.tries())
            .then(|| ((longest << this_try.min(5)) / 32).max(MILLISECOND))
    }
}
