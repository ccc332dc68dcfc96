//! The side that has the message.

use super::{Fault, Layout, Pace, segment};
use crate::time::{Micros, SECOND, Time};
use crate::wire::Mad;
use crate::wire::rmpp::{Header, NO_RESPONSE_TIME};

/// How many segments go out in one go, so that a peer's huge window delays nobody else.
const BURST: u32 = 64;
/// The longest response time that a peer may ask for.
const LONGEST_WAIT: Micros = 30 * SECOND;

pub struct Sender {
    /// The headers of every segment.
    pattern: Mad,
    data: Vec<u8>,
    pace: Pace,
    segments: u32,
    acknowledged: u32,
    /// The last segment that has gone out in this round, and in any.
    sent: u32,
    highest_sent: u32,
    window: u32,
    resends: u32,
    peer_response_time: Micros,
    deadline: Time,
}

impl Sender {
    /// The most data whose length the first segment can state in every class.
    pub const MAX_SIZE: usize = 3 << 30;

    pub fn new(pattern: Mad, data: Vec<u8>, pace: Pace) -> Self {
        Self {
            segments: Layout::of(&pattern).segments(data.len()) as u32,
            pattern,
            data,
            pace,
            acknowledged: 0,
            sent: 0,
            highest_sent: 0,
            window: 1,
            resends: 0,
            peer_response_time: 0,
            deadline: Time::AT_ONCE,
        }
    }

    pub fn pattern(&self) -> &Mad {
        &self.pattern
    }

    pub fn segments(&self) -> u32 {
        self.segments
    }

    /// When [`Self::on_deadline`] and [`Self::send`] are due.
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    pub fn is_done(&self) -> bool {
        self.acknowledged == self.segments
    }

    /// Starts again. A peer that has the message already may still acknowledge all of it.
    pub fn rewind(&mut self, tid: u64) {
        self.pattern.set_tid(tid);
        (self.acknowledged, self.sent, self.window, self.resends) = (0, 0, 1, 0);
    }

    /// Sends what the window allows, each segment with its number.
    pub fn send(&mut self, now: Time, mut send: impl FnMut(u32, Mad)) {
        let last = self.last_allowed().min(self.sent + BURST);
        if self.sent < last {
            (self.sent + 1..=last)
                .for_each(|number| send(number, segment(&self.pattern, &self.data, number)));
            (self.sent, self.highest_sent) = (last, last.max(self.highest_sent));
            self.restart_timer(now);
        }
    }

    pub fn on_ack(&mut self, now: Time, ack: &Header) -> Result<(), Fault> {
        if ack.segment > self.highest_sent {
            return Err(Fault::BadSegment);
        }
        // An old one; but the last may name any window, since none is needed.
        if ack.segment < self.acknowledged
            || (ack.length_or_window < self.window && ack.segment < self.segments)
        {
            return Ok(());
        }
        self.window = ack.length_or_window;
        self.heed_response_time(ack);
        if ack.segment > self.acknowledged {
            (self.acknowledged, self.sent) = (ack.segment, ack.segment.max(self.sent));
            self.resends = 0;
            self.restart_timer(now);
        }
        Ok(())
    }

    pub fn heed_response_time(&mut self, theirs: &Header) {
        if theirs.response_time != NO_RESPONSE_TIME {
            self.peer_response_time = ((4096 << theirs.response_time) / 1000).min(LONGEST_WAIT);
        }
    }

    /// Says whether the next [`Self::send`] repeats segments.
    pub fn on_deadline(&mut self) -> Result<bool, Fault> {
        if self.sent < self.last_allowed() {
            return Ok(false);
        }
        if self.resends == self.pace.resends {
            return Err(Fault::TooManyRetries);
        }
        self.resends += 1;
        self.sent = self.acknowledged;
        // A peer that has closed its window must still hear from us, or neither side would move.
        self.window = self.window.max(self.sent + 1);
        Ok(true)
    }

    fn last_allowed(&self) -> u32 {
        self.window.min(self.segments)
    }

    fn restart_timer(&mut self, now: Time) {
        let wait = self.pace.timeout.max(self.peer_response_time);
        self.deadline = if self.sent < self.last_allowed() { now } else { now + wait };
    }
}
