//! What the network did to each request. The oracle has nothing else to go by.

use std::collections::BTreeMap;

use super::layout::{Layout, Segment};
use crate::time::{self, Time};

/// What passed between the library and its kernel for a request of one MAD. Sends are numbered.
#[derive(Clone, Debug)]
pub enum Step {
    /// The library has made a send, while `rivals` other requests of the class were under way.
    Sent { send: u64, lid: u16, tid: u32, timeout_ms: i32, rivals: usize },
    /// The kernel has let this send out, and its timer runs.
    OnWire { send: u64 },
    /// The kernel has refused a send with EINVAL, because an earlier send still holds the TID.
    Refused { tid: u32 },
    /// The library has read a reply, which had been readable from `since` on.
    Reply { since: Time, tid: u32, status: u16, data: Vec<u8> },
    /// The timeout of this send has run out.
    Notice { send: u64 },
    /// This send could not be delivered.
    Bounce { send: u64 },
}

pub struct Record {
    pub lid: u16,
    pub layout: Layout,
    /// The data that each send must carry.
    pub question: Vec<u8>,
    pub steps: Vec<(Time, Step)>,
}

/// One packet of a transfer on the wire, and its fate.
#[derive(Clone, Debug)]
pub struct Transmission {
    pub sent: Time,
    pub is_from_client: bool,
    pub tid: u32,
    pub segment: Option<Segment>,
    /// When the packet arrived: never if it was lost, and twice if it was duplicated.
    pub arrivals: Vec<Time>,
}

/// How many requests have been in flight at once: sent, unanswered, and within their timeouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peaks {
    pub all: usize,
    pub smps: usize,
    pub to_one_destination: usize,
}

/// A request that has timed out.
#[derive(Clone, Copy)]
pub struct Timeout {
    pub last_send: u64,
    pub ended: Time,
}

#[derive(Default)]
pub struct Trace {
    /// The requests that a test watches, by their number, which they carry as their attribute
    /// modifier.
    requests: BTreeMap<u32, Record>,
    /// The packets of the clients that a test watches, by the client's LID.
    pub transfers: BTreeMap<u16, Vec<Transmission>>,
    pub peaks: Peaks,
    /// The latest timeout for each LID and class.
    pub timeouts: BTreeMap<(u16, u8), Timeout>,
    /// A request's number, its LID, whether it is an SMP, and the end of its timeout.
    in_flight: Vec<(u32, u16, bool, Time)>,
    /// By class, the requests that have been sent and have not ended.
    under_way: BTreeMap<u8, usize>,
    unsent: usize,
    /// When a request last made its first send, or ended without one.
    last_start: Time,
}

impl Trace {
    pub fn watch(&mut self, number: u32, record: Record) {
        self.unsent += 1;
        assert!(self.requests.insert(number, record).is_none(), "number {number} is in use");
    }

    pub fn record(&self, number: u32) -> Option<&Record> {
        self.requests.get(&number)
    }

    pub fn end(&mut self, number: u32, now: Time) -> Record {
        let record = self.requests.remove(&number).unwrap();
        if record.steps.is_empty() {
            (self.unsent, self.last_start) = (self.unsent - 1, now);
        } else {
            *self.under_way.entry(record.layout.class.0).or_default() -= 1;
        }
        record
    }

    pub fn under_way(&self, layout: Layout) -> usize {
        self.under_way.get(&layout.class.0).copied().unwrap_or(0)
    }

    /// Returns until when some request was waiting for its first send.
    pub fn crowded_until(&self) -> Time {
        if self.unsent > 0 { Time::NEVER } else { self.last_start }
    }

    pub fn note(&mut self, number: u32, now: Time, step: Step) {
        if matches!(step, Step::Sent { .. } | Step::Reply { .. } | Step::Bounce { .. }) {
            self.in_flight.retain(|flight| flight.0 != number && flight.3 > now);
        }
        let Some(record) = self.requests.get_mut(&number) else { return };
        if record.steps.is_empty() {
            (self.unsent, self.last_start) = (self.unsent - 1, now);
            *self.under_way.entry(record.layout.class.0).or_default() += 1;
        }
        if let Step::Sent { timeout_ms, .. } = step {
            let (flights, peaks) = (&mut self.in_flight, &mut self.peaks);
            let end = now + time::from_timeout(timeout_ms);
            flights.push((number, record.lid, record.layout.is_smp(), end));
            peaks.all = peaks.all.max(flights.len());
            peaks.smps = peaks.smps.max(flights.iter().filter(|flight| flight.2).count());
            let alike = flights.iter().filter(|flight| flight.1 == record.lid).count();
            peaks.to_one_destination = peaks.to_one_destination.max(alike);
        }
        record.steps.push((now, step));
    }
}
