//! Points in time as plain numbers, so that tests can supply their own clock.

use std::ops::{Add, Sub};

/// A length of time in microseconds.
pub type Micros = u64;

pub const MILLISECOND: Micros = 1000;
pub const SECOND: Micros = 1000 * MILLISECOND;

/// A point in time, as microseconds on a monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Micros);

impl Time {
    /// This time is always in the past, so a call that has it as its deadline does not wait.
    pub const AT_ONCE: Self = Self(0);
    pub const NEVER: Self = Self(Micros::MAX);

    /// Returns the milliseconds from `now` until this time, as a timeout for `poll`. The result is
    /// rounded up, because a caller that woke early would spin until the time came.
    pub fn poll_timeout(self, now: Self) -> i32 {
        match self {
            Self::NEVER => -1,
            _ => ((self + (MILLISECOND - 1) - now) / MILLISECOND).min(i32::MAX as u64) as i32,
        }
    }
}

/// Converts a timeout in milliseconds from the C interface, where a negative timeout never ends.
pub fn from_timeout(milliseconds: i32) -> Micros {
    Micros::try_from(milliseconds).map_or(Micros::MAX, |milliseconds| milliseconds * MILLISECOND)
}

impl Add<Micros> for Time {
    type Output = Self;

    fn add(self, span: Micros) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub for Time {
    type Output = Micros;

    fn sub(self, earlier: Self) -> Micros {
        self.0.saturating_sub(earlier.0)
    }
}
