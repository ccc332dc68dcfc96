//! The side that puts the message together. It believes no length that it has not been sent.

use super::{Fault, Layout, PAYLOAD, Pace, ack, turned};
use crate::time::{MILLISECOND, Micros, SECOND, Time};
use crate::wire::rmpp::{Header, flag};
use crate::wire::{MAD_SIZE, Mad};

/// How many segments the sender may be ahead: one for each bit of `Receiver::early`.
pub const WINDOW: u32 = u64::BITS;
/// A transfer may take the kernel's 40 seconds, and some more for each segment that has come.
const TIME_TO_START_WITH: Micros = 40 * SECOND;
const TIME_PER_SEGMENT: Micros = 50 * MILLISECOND;
/// How often a sender that is repeating a window gets our patience anew, without any progress.
const REPEATS: u64 = 4;

pub struct Receiver {
    /// The first segment, which has the message's headers.
    first: Mad,
    data: Vec<u8>,
    limit: usize,
    pace: Pace,
    /// All segments up to this one have come.
    complete: u32,
    /// Those after it that have come too, from the lowest bit.
    early: u64,
    acknowledged: u32,
    last: Option<u32>,
    began: Time,
    progressed: Time,
    reminder: Time,
    expiry: Time,
}

/// Whether a message that was put together elsewhere has the size that its first segment states.
pub fn first_length_fits(first: &Mad, size: usize) -> bool {
    let layout = Layout::of(first);
    // Some senders count the class's header only once.
    [0, layout.first_length(size), size + layout.class_header].contains(&stated_length(first))
}

/// 0 if the sender does not know it yet.
fn stated_length(first: &Mad) -> usize {
    Header::parse(first).length_or_window as usize
}

impl Receiver {
    /// The first segment must then be given to [`Self::on_segment`] like any other.
    pub fn new(now: Time, first: &Mad, limit: usize, pace: Pace) -> Self {
        Self {
            first: first.clone(),
            data: Vec::new(),
            limit,
            pace,
            complete: 0,
            early: 0,
            acknowledged: 0,
            last: None,
            began: now,
            progressed: now,
            reminder: now,
            expiry: now,
        }
    }

    pub fn first(&self) -> &Mad {
        &self.first
    }

    pub fn deadline(&self) -> Time {
        self.reminder.min(self.expiry)
    }

    /// The message's data, once and only once it is whole.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        self.is_whole().then(|| std::mem::take(&mut self.data))
    }

    /// The latest ACK.
    pub fn ack(&self) -> Mad {
        ack(&turned(&self.first), self.acknowledged, self.acknowledged + WINDOW)
    }

    /// Takes the `len` bytes of a DATA packet, and returns the ACK if one is due.
    pub fn on_segment(&mut self, now: Time, mad: &Mad, len: usize) -> Result<Option<Mad>, Fault> {
        let header = Header::parse(mad);
        let (number, window_end) = (header.segment, self.acknowledged + WINDOW);
        if number <= self.acknowledged {
            return Ok(Some(self.ack()));
        }
        if number > window_end {
            return Ok(None);
        }
        let patience = self.pace.timeout.saturating_mul(u64::from(self.pace.resends) + 1);
        if number <= self.complete || self.early >> (number - self.complete - 1) & 1 != 0 {
            self.expiry = (now + patience).min(self.progressed + patience.saturating_mul(REPEATS));
            return Ok(None);
        }
        if now - self.began > TIME_TO_START_WITH + u64::from(self.complete) * TIME_PER_SEGMENT {
            return Err(Fault::TooLong);
        }

        self.store(&header, mad, len)?;
        (self.progressed, self.reminder, self.expiry) =
            (now, now + self.pace.timeout, now + patience);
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

    /// Returns the latest ACK again, in case that is what was lost.
    pub fn on_deadline(&mut self, now: Time) -> Result<Mad, Fault> {
        if now >= self.expiry {
            return Err(Fault::TooLong);
        }
        self.reminder = now + self.pace.timeout;
        Ok(self.ack())
    }

    fn is_whole(&self) -> bool {
        self.last == Some(self.complete)
    }

    fn store(&mut self, header: &Header, mad: &Mad, len: usize) -> Result<(), Fault> {
        let (layout, stated) = (Layout::of(&self.first), stated_length(&self.first));
        let is_last = header.has(flag::LAST);
        let payload = if is_last { header.length_or_window as usize } else { PAYLOAD };
        if !(layout.class_header..=PAYLOAD).contains(&payload) || len + PAYLOAD < MAD_SIZE + payload
        {
            return Err(Fault::BadLength);
        }
        let before = header.segment as usize - 1;
        let (start, size) = (before * layout.data, payload - layout.class_header);
        let length = before * PAYLOAD + payload;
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
            return Err(Fault::BadLength);
        }
        let expected = if stated == 0 { self.limit } else { layout.size(stated) };
        if expected.max(start + size) > self.limit {
            return Err(Fault::TooLarge);
        }
        self.grow(start + size, expected)?;
        self.data[start..][..size].copy_from_slice(&mad[MAD_SIZE - layout.data..][..size]);
        self.last = self.last.or(is_last.then_some(header.segment));
        Ok(())
    }

    /// Doubles the room as data comes, but never past what is expected.
    fn grow(&mut self, len: usize, expected: usize) -> Result<(), Fault> {
        if len > self.data.capacity() {
            let room = len.saturating_mul(2).min(expected).max(len);
            self.data.try_reserve_exact(room - self.data.len()).map_err(|_| Fault::TooLarge)?;
        }
        self.data.resize(len.max(self.data.len()), 0);
        Ok(())
    }
}
