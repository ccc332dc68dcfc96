//! What a port counts. `docs/troubleshooting.md` says what each counter means.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! counters {
    ($($counter:ident: $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter { $($counter),* }

        pub const COUNTER_NAMES: &[&std::ffi::CStr] = &[$($name),*];
    };
}

// Programs read the counters by index, so a new counter must go at the end.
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
    Stored: c"stored",
}

/// The counters of one port. Any thread may read them without taking a lock.
pub struct Counters([AtomicU64; COUNTER_NAMES.len()]);

impl Default for Counters {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; COUNTER_NAMES.len()])
    }
}

impl Counters {
    /// Adds 1 to a counter. The caller must hold the port's lock, because a separate load and store
    /// are used here to save the cost of an atomic addition.
    pub fn count(&self, counter: Counter) {
        let counter = &self.0[counter as usize];
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    pub fn get(&self, index: usize) -> Option<u64> {
        self.0.get(index).map(|counter| counter.load(Relaxed))
    }
}
