//! Points in time as plain numbers, so that tests can supply their own clock.

use std::ops::{Add, Sub};

/// Microseconds.
pub type Micros = u64;

pub const MILLISECOND: Micros = 1000;
pub const SECOND: Micros = 1000 * MILLISECOND;

/// Microseconds on a monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Micros);

impl Time {
    /// Always in the past: a deadline that does not wait.
    pub const AT_ONCE: Self = Self(0);
    pub const NEVER: Self = Self(Micros::MAX);

    /// The time left as a `poll` timeout: rounded up, so that nobody wakes early and spins.
    pub fn poll_timeout(self, now: Self) -> i32 {
        match self {
            Self::NEVER => -1,
            _ => ((self + (MILLISECOND - 1) - now) / MILLISECOND).min(i32::MAX as u64) as i32,
        }
    }
}

/// A C timeout in milliseconds, where a negative one never ends.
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
