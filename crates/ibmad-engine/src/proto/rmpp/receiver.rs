//! The side of an RMPP transfer that puts the message together. Its memory grows with the data that
//! has come, and never with a length that the peer only states.

use super::{RmppError, RmppTimers, SegmentSizes, ack, reversed};
use crate::time::{MILLISECOND, Micros, SECOND, Time};
use crate::wire::rmpp::{Header, flag};
use crate::wire::{BaseVersion, Mad, Packet};

/// How many segments the sender may be ahead: one for each bit of `Receiver::early`.
pub const WINDOW: u32 = u64::BITS;
/// A transfer may take the kernel's 40 seconds (`recv_timeout_handler`), and some more for each
/// segment that has come.
const TIME_TO_START_WITH: Micros = 40 * SECOND;
const TIME_PER_SEGMENT: Micros = 50 * MILLISECOND;
/// A sender that only repeats segments, with no progress, is given this many times the patience
/// that a silent one is.
const REPEATS: u64 = 4;

pub struct Receiver {
    /// The first segment, which has the message's headers.
    first: Mad,
    data: Vec<u8>,
    limit: usize,
    /// How long the sender may be silent.
    patience: Micros,
    /// All segments up to this one have come.
    complete: u32,
    /// A bit for each later segment that has come too. The lowest stands for segment `complete +
    /// 1`.
    early: u64,
    acknowledged: u32,
    last: Option<u32>,
    began: Time,
    progressed: Time,
    /// How long to wait for a segment before the latest ACK is sent again, in case that was lost.
    ack_interval: Micros,
    /// When to send the latest ACK again.
    next_ack: Time,
    /// When the sender has been silent for too long.
    expiry: Time,
}

impl Receiver {
    /// Returns a receiver for the message that `first` begins. That segment must then be given to
    /// [`Self::handle_segment`] like any other.
    pub fn new(now: Time, first: &Mad, limit: usize, timers: RmppTimers) -> Self {
        let timeout = timers.timeout.max(MILLISECOND);
        let mut receiver = Self {
            first: first.clone(),
            data: Vec::new(),
            limit,
            patience: timeout.saturating_mul(u64::from(timers.resends) + 1),
            ack_interval: timeout,
            complete: 0,
            early: 0,
            acknowledged: 0,
            last: None,
            began: now,
            progressed: now,
            next_ack: now,
            expiry: now,
        };
        if first.base_version() == BaseVersion::OmniPath {
            receiver.never_repeat_acks();
        }
        receiver
    }

    /// opa-fm restarts its timer at every ACK, even one that it ignores (`sa_cntxt_find` and
    /// `pa_cntxt_find`). Repeated ACKs would keep it from ever sending a lost segment again.
    pub fn never_repeat_acks(&mut self) {
        self.ack_interval = Micros::MAX;
    }

    pub fn first(&self) -> &Mad {
        &self.first
    }

    /// Takes the message's data, if all of it has come.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        self.is_whole().then(|| std::mem::take(&mut self.data))
    }

    /// Returns the latest ACK.
    pub fn ack(&self) -> Mad {
        ack(&reversed(&self.first), self.acknowledged, self.acknowledged + WINDOW)
    }

    /// Takes a DATA packet, and returns the ACK if one is due: for the first segment, a full
    /// window, the whole message, or a segment that was acknowledged already (`continue_rmpp`).
    pub fn handle_segment(&mut self, now: Time, packet: &Packet) -> Result<Option<Mad>, RmppError> {
        let header = Header::parse(&packet.mad);
        let (number, window_end) = (header.segment, self.acknowledged + WINDOW);
        if number <= self.acknowledged {
            return Ok(Some(self.ack()));
        }
        if number > window_end {
            return Ok(None);
        }
        if number <= self.complete || self.early >> (number - self.complete - 1) & 1 != 0 {
            if !self.is_copy(number, packet) {
                return Err(RmppError::BadSegment);
            }
            self.expiry =
                (now + self.patience).min(self.progressed + self.patience.saturating_mul(REPEATS));
            return Ok(None);
        }
        if now > self.time_limit() {
            return Err(RmppError::TooLong);
        }

        self.store(&header, packet)?;
        (self.progressed, self.next_ack, self.expiry) =
            (now, now + self.ack_interval, now + self.patience);
        self.early |= 1 << (number - self.complete - 1);
        let in_order = self.early.trailing_ones();
        self.complete += in_order;
        self.early = self.early.checked_shr(in_order).unwrap_or(0);

        let is_due = number == 1 || self.complete == window_end || self.is_whole();
        Ok(is_due.then(|| {
            self.acknowledged = self.complete;
            self.ack()
        }))
    }

    /// Returns when [`Self::handle_timeout`] is due.
    pub fn poll_timeout(&self) -> Time {
        self.next_ack.min(self.expiry).min(self.time_limit())
    }

    /// Returns the latest ACK again, in case that is what was lost.
    pub fn handle_timeout(&mut self, now: Time) -> Result<Mad, RmppError> {
        if now >= self.expiry.min(self.time_limit()) {
            return Err(RmppError::TooLong);
        }
        self.next_ack = now + self.ack_interval;
        Ok(self.ack())
    }

    fn time_limit(&self) -> Time {
        self.began + TIME_TO_START_WITH + u64::from(self.complete) * TIME_PER_SEGMENT
    }

    fn is_whole(&self) -> bool {
        self.last == Some(self.complete)
    }

    /// Says whether a segment that has come before has the same data again. If not, the peer has
    /// given one of the two a wrong number.
    fn is_copy(&self, number: u32, packet: &Packet) -> bool {
        let mut parts = self.data.chunks(SegmentSizes::of(&self.first).data);
        let stored = parts.nth(number as usize - 1).unwrap_or_default();
        let data = packet.bytes().ok().and_then(|bytes| bytes.get(self.first.data_offset()..));
        data.is_some_and(|data| data.starts_with(stored))
    }

    fn store(&mut self, header: &Header, packet: &Packet) -> Result<(), RmppError> {
        let sizes = SegmentSizes::of(&self.first);
        // The stated length is 0 if the sender does not know it yet (`sa_receive_getmulti` in
        // opa-fm).
        let stated = Header::parse(&self.first).length_or_window as usize;
        let is_last = header.has(flag::LAST);
        let payload = if is_last { header.length_or_window as usize } else { sizes.payload() };
        let bytes = packet.bytes().map_err(|_| RmppError::NoMemory)?;
        let part = payload
            .checked_sub(sizes.class_header)
            .filter(|&size| size <= sizes.data && packet.mad[0] == self.first[0])
            .and_then(|size| bytes.get(self.first.data_offset()..)?.get(..size))
            .ok_or(RmppError::BadLength)?;

        let before = header.segment as usize - 1;
        let (start, length) = (before * sizes.data, before * sizes.payload() + payload);
        let agrees = match is_last {
            true => {
                self.last.is_none() && self.data.len() <= start && [0, length].contains(&stated)
            }
            false => {
                self.last.is_none_or(|last| header.segment < last)
                    && (stated == 0 || length < stated)
            }
        };
        if !agrees {
            return Err(RmppError::BadLength);
        }
        let expected = if stated == 0 { self.limit } else { sizes.data_size(stated) };
        if expected.max(start + part.len()) > self.limit {
            return Err(RmppError::TooLarge);
        }
        self.grow(start + part.len(), expected)?;
        self.data[start..][..part.len()].copy_from_slice(part);
        self.last = self.last.or(is_last.then_some(header.segment));
        Ok(())
    }

    /// Doubles the room as data comes, but never past what is expected.
    fn grow(&mut self, len: usize, expected: usize) -> Result<(), RmppError> {
        if len > self.data.capacity() {
            let room = len.saturating_mul(2).min(expected).max(len);
            self.data.try_reserve_exact(room - self.data.len()).map_err(|_| RmppError::NoMemory)?;
        }
        self.data.resize(len.max(self.data.len()), 0);
        Ok(())
    }
}
