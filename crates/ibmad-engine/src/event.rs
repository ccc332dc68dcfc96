//! The events that a port reports to its listener. The C layer decides which are printed, and how.

use crate::address::PortId;
use crate::error::Error;
use crate::wire::{Packet, Redirect};

/// An event is reported with no lock held, so the listener may call the library.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A blocking call is about to send this request.
    Asking(&'a Packet),
    Answered(&'a Packet),
    /// A packet is about to go out with nobody waiting for a reply.
    Posting(&'a Packet),
    /// A request is about to be sent again, after `earlier` tries.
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
    /// A call that needs a LID was given an address without one.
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
