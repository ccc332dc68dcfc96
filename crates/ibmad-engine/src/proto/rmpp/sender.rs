//! The side of an RMPP transfer that sends the message. The functions that the comments name are in
//! Linux's `mad_rmpp.c`, unless they say otherwise.

use super::segments::segment;
use super::{RmppError, RmppTimers, SegmentSizes};
use crate::error::Result;
use crate::time::{Micros, SECOND, Time};
use crate::wire::rmpp::{Header, NO_RESPONSE_TIME};
use crate::wire::{Agent, Mad, Packet, Route};

/// How many segments go out before the port is read again, so that a peer's huge window delays
/// nobody else.
const BURST: u32 = 64;
/// The longest response time that a peer may ask for.
const LONGEST_WAIT: Micros = 30 * SECOND;

pub struct Sender {
    /// The headers of every segment.
    pattern: Mad,
    data: Vec<u8>,
    timers: RmppTimers,
    segments: u32,
    acknowledged: u32,
    /// The last segment that has gone out since the sender last went back to repeat some.
    sent: u32,
    /// The last segment that has ever gone out.
    highest_sent: u32,
    window: u32,
    burst_end: u32,
    resends: u32,
    peer_response_time: Micros,
    deadline: Time,
}

impl Sender {
    /// The most data whose length the first segment can state in every class.
    pub const MAX_SIZE: usize = 3 << 30;

    pub fn new(pattern: Mad, data: Vec<u8>, timers: RmppTimers) -> Self {
        Self {
            segments: SegmentSizes::of(&pattern).count(data.len()),
            pattern,
            data,
            timers,
            acknowledged: 0,
            sent: 0,
            highest_sent: 0,
            // Only the first segment may go out until the receiver grants more
            // (`ib_send_rmpp_mad`).
            window: 1,
            burst_end: BURST,
            resends: 0,
            peer_response_time: 0,
            deadline: Time::NEVER,
        }
    }

    pub fn pattern(&self) -> &Mad {
        &self.pattern
    }

    pub fn segments(&self) -> u32 {
        self.segments
    }

    pub fn is_done(&self) -> bool {
        self.acknowledged == self.segments
    }

    /// Goes back to the first segment, under this TID. A peer that has the message already may
    /// still acknowledge all of it.
    pub fn rewind(&mut self, tid: u64) {
        self.pattern.set_tid(tid);
        (self.acknowledged, self.sent, self.window, self.resends) = (0, 0, 1, 0);
        self.burst_end = BURST;
    }

    /// Returns the number of the next segment that the window allows, and counts it as sent.
    pub fn poll_transmit(&mut self, now: Time) -> Option<u32> {
        self.can_transmit().then(|| {
            self.sent += 1;
            self.highest_sent = self.highest_sent.max(self.sent);
            self.restart_timer(now);
            self.sent
        })
    }

    pub fn packet(&self, agent: Agent, route: Route, number: u32) -> Result<Packet> {
        let (mad, part) = segment(&self.pattern, &self.data, number);
        let mut packet = Packet::new(agent, route, mad);
        packet.set_data(self.pattern.data_offset(), part).map(|()| packet)
    }

    /// Returns when [`Self::handle_timeout`] is due.
    pub fn poll_timeout(&self) -> Time {
        if self.can_transmit() { Time::NEVER } else { self.deadline }
    }

    /// Moves the window on for an ACK, by the rules of `process_rmpp_ack`.
    pub fn handle_ack(&mut self, now: Time, ack: &Header) -> Result<(), RmppError> {
        if ack.segment > self.highest_sent {
            return Err(RmppError::BadSegment);
        }
        // An outdated ACK is ignored. The ACK of the last segment may name any window, since none
        // is needed any more.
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
        self.burst_end = self.sent + BURST;
        Ok(())
    }

    /// Waits for ACKs at least as long as the peer asks for in this header. A value of n means
    /// 4.096 µs × 2^n (`sa_send_multi` in opa-fm).
    pub fn heed_response_time(&mut self, theirs: &Header) {
        if theirs.response_time != NO_RESPONSE_TIME {
            self.peer_response_time = ((4096 << theirs.response_time) / 1000).min(LONGEST_WAIT);
        }
    }

    /// Begins the next burst, and says whether that repeats segments (`ib_retry_rmpp`).
    pub fn handle_timeout(&mut self) -> Result<bool, RmppError> {
        let repeats = self.sent >= self.last_allowed();
        if repeats {
            if self.resends == self.timers.resends {
                return Err(RmppError::TooManyRetries);
            }
            self.resends += 1;
            self.sent = self.acknowledged;
            // A peer that has closed its window must still hear from us, or neither side would
            // move.
            self.window = self.window.max(self.sent + 1);
        }
        self.burst_end = self.sent + BURST;
        Ok(repeats)
    }

    fn can_transmit(&self) -> bool {
        self.sent < self.last_allowed().min(self.burst_end)
    }

    fn last_allowed(&self) -> u32 {
        self.window.min(self.segments)
    }

    fn restart_timer(&mut self, now: Time) {
        let wait = self.timers.timeout.max(self.peer_response_time);
        self.deadline = if self.sent < self.last_allowed() { now } else { now + wait };
    }
}
