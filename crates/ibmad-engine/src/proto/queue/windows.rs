//! How many requests are in flight, in which window, and whether another may go out.

use super::Options;
use super::turns::Qp;
use crate::error::Result;
use crate::memory::Id;
use crate::proto::timers::Timers;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// The window for requests whose replies are expected.
    Main,
    /// The window for requests that are far past the usual round trip, and for those to silent
    /// destinations.
    Overdue,
}

#[derive(Default)]
pub struct Windows {
    /// The requests in the main window, by when each went out or was last answered.
    main: Timers,
    overdue: usize,
    /// How many SMPs are in either window. Overdue ones count, since VL15 has no flow control and
    /// they may still be in a buffer.
    smps: usize,
}

impl Windows {
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        self.main.reserve(id)
    }

    pub fn has_room(&self, options: &Options, window: Window, qp: Qp) -> bool {
        (qp == Qp::Gsi || self.smps < options.smp_window) && self.is_open(options, window)
    }

    /// Says whether a window has a free place, leaving the limit on SMPs aside.
    pub fn is_open(&self, options: &Options, window: Window) -> bool {
        match window {
            Window::Main => self.main.len() < options.window,
            Window::Overdue => self.overdue < options.overdue_window,
        }
    }

    pub fn smps(&self) -> usize {
        self.smps
    }

    /// Returns since when the quietest request in the main window has had no answer, and its id.
    pub fn quietest(&self) -> Option<(Time, Id)> {
        self.main.first()
    }

    pub fn enter(&mut self, window: Window, qp: Qp, id: Id, now: Time) {
        self.smps += usize::from(qp == Qp::Smi);
        match window {
            Window::Main => self.main.set(id, now),
            Window::Overdue => self.overdue += 1,
        }
    }

    /// Notes that a request in the main window has had an answer which did not end it, such as a
    /// segment.
    pub fn note_answer(&mut self, id: Id, now: Time) {
        self.main.set(id, now);
    }

    pub fn leave(&mut self, window: Window, qp: Qp, id: Id) {
        self.smps -= usize::from(qp == Qp::Smi);
        match window {
            Window::Main => self.main.set(id, Time::NEVER),
            Window::Overdue => self.overdue -= 1,
        }
    }
}
