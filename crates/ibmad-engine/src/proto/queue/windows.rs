//! How many requests are in flight, in which window, and whether another may go out.

use super::Options;
use super::turns::Qp;
use crate::error::Result;
use crate::memory::Id;
use crate::proto::timers::Timers;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// For requests whose replies are expected.
    Main,
    /// For those far past the round trip, and those to silent destinations.
    Overdue,
}

#[derive(Default)]
pub struct Windows {
    /// By when each went out or was last answered.
    main: Timers,
    overdue: usize,
    /// In either window: VL15 has no flow control, and an overdue SMP may still be in a buffer.
    smps: usize,
}

impl Windows {
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        self.main.reserve(id)
    }

    pub fn has_room(&self, options: &Options, window: Window, qp: Qp) -> bool {
        (qp == Qp::Gsi || self.smps < options.smp_window) && self.is_open(options, window)
    }

    /// Whatever the QP.
    pub fn is_open(&self, options: &Options, window: Window) -> bool {
        match window {
            Window::Main => self.main.len() < options.window,
            Window::Overdue => self.overdue < options.overdue_window,
        }
    }

    pub fn smps(&self) -> usize {
        self.smps
    }

    /// The request in the main window that has been without an answer for longest, and since when.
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

    /// For one in the main window.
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
