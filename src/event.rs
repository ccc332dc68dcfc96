//! What a port finds worth telling. The C layer decides what is printed, and how.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::PortId;
use crate::error::Error;
use crate::wire::{Packet, Redirect};

/// Told with no lock held, so the listener may call the library.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A blocking call is about to send this request.
    Asking(&'a Packet),
    Answered(&'a Packet),
    /// A packet is about to go out with nobody waiting for a reply.
    Posting(&'a Packet),
    /// This try follows `earlier` ones.
    Retrying {
        earlier: u32,
        timeout_ms: i32,
    },
    Redirected(Redirect),
    RedirectWithoutLid,
    /// An exchange ended without a reply that the caller can use.
    Failed {
        call: Call,
        to: &'a PortId,
        error: Error,
        tries: i32,
        timeout_ms: i32,
    },
    /// An exchange ended with an error status.
    Refused {
        call: Call,
        to: &'a PortId,
        status: u16,
    },
    /// A directed route with this many hops cannot be sent.
    BadHopCount(i32),
    BadRmppVersion,
    /// A call that needs a LID got none.
    NeedsLid(Call),
    /// A query of the subnet administrator failed.
    QueryFailed(Call),
}

pub type Listener = fn(&Event);

/// The kinds of call that events tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Rpc,
    RmppRpc,
    Sa,
    PathQuery,
    NodeQuery,
    PerformanceQuery,
    PerformanceReset,
    Baseboard,
}

macro_rules! counters {
    ($($counter:ident: $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter { $($counter),* }

        pub const COUNTER_NAMES: &[&std::ffi::CStr] = &[$($name),*];
    };
}

// Programs read these by index, so new ones go at the end.
counters! {
    Sent: c"sent",
    Received: c"received",
    Retries: c"retries",
    Timeouts: c"timeouts",
    ErrorStatuses: c"error_statuses",
    Redirects: c"redirects",
    Stale: c"stale",
    Dropped: c"dropped",
    Unreachable: c"unreachable",
    Duplicates: c"duplicates",
    BusyAnswers: c"busy_answers",
    Unrouted: c"unrouted",
    Expired: c"expired",
    Dead: c"dead",
    Resends: c"resends",
    StopsReceived: c"stops_received",
    AbortsReceived: c"aborts_received",
    StopsSent: c"stops_sent",
    AbortsTooLong: c"aborts_too_long",
    AbortsBadLength: c"aborts_bad_length",
    AbortsBadFirst: c"aborts_bad_first",
    AbortsBadType: c"aborts_bad_type",
    AbortsBadWindow: c"aborts_bad_window",
    AbortsBadSegment: c"aborts_bad_segment",
    AbortsBadStatus: c"aborts_bad_status",
    AbortsBadVersion: c"aborts_bad_version",
    AbortsTooManyRetries: c"aborts_too_many_retries",
    AbortsUnspecified: c"aborts_unspecified",
}

pub struct Counters([AtomicU64; COUNTER_NAMES.len()]);

impl Counters {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }

    #[inline]
    pub fn count(&self, counter: Counter) {
        self.0[counter as usize].fetch_add(1, Relaxed);
    }

    /// Cheaper, for a counter that only one thread at a time can reach.
    #[inline]
    pub fn count_alone(&self, counter: Counter) {
        let counter = &self.0[counter as usize];
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    pub fn get(&self, index: usize) -> Option<u64> {
        self.0.get(index).map(|counter| counter.load(Relaxed))
    }
}
