//! Points in time as plain numbers, so that tests can supply their own clock.

use std::collections::BTreeSet;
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
    #[inline]
    pub fn poll_timeout(self, now: Self) -> i32 {
        match self {
            Self::NEVER => -1,
            _ => (self - now).div_ceil(MILLISECOND).try_into().unwrap_or(i32::MAX),
        }
    }
}

/// A C timeout in milliseconds, where a negative one never ends.
#[inline]
pub fn from_timeout(milliseconds: i32) -> Micros {
    Micros::try_from(milliseconds).map_or(Micros::MAX, |milliseconds| milliseconds * MILLISECOND)
}

impl Add<Micros> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Micros) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub for Time {
    type Output = Micros;

    #[inline]
    fn sub(self, earlier: Self) -> Micros {
        self.0.saturating_sub(earlier.0)
    }
}

/// Numbered things in the order of a time that each has.
#[derive(Default)]
pub struct Timetable(BTreeSet<(Time, usize)>);

impl Timetable {
    pub fn insert(&mut self, time: Time, id: usize) {
        self.0.insert((time, id));
    }

    pub fn remove(&mut self, time: Time, id: usize) {
        self.0.remove(&(time, id));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn first(&self) -> Option<(Time, usize)> {
        self.0.first().copied()
    }

    pub fn earliest(&self) -> Time {
        self.first().map_or(Time::NEVER, |(time, _)| time)
    }

    /// A list, so that one which falls due again at once still lets the others have their turn.
    pub fn due(&self, now: Time) -> Vec<usize> {
        self.0.iter().take_while(|(time, _)| *time <= now).map(|&(_, id)| id).collect()
    }
}
