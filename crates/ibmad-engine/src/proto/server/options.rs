//! A server's limits. `docs/server.md` explains them.

use crate::proto::rmpp::RmppTimers;
use crate::time::{MILLISECOND, Micros, SECOND};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub contexts: usize,
    /// How long a request may wait for the program.
    pub request_ttl: Micros,
    /// The most bytes of data that a request by RMPP may have.
    pub max_request: usize,
    /// The P_Key index of the one partition to serve, or None for all.
    pub pkey_index: Option<u16>,
    pub timers: RmppTimers,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            contexts: 1024,
            // This covers a default client's three tries of a second, with some slack.
            request_ttl: 3200 * MILLISECOND,
            max_request: 1 << 20,
            pkey_index: None,
            timers: RmppTimers { timeout: 2 * SECOND, resends: 3 },
        }
    }
}
