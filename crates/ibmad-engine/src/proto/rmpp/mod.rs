//! RMPP, which moves a message of any length as a series of MADs. Clients and servers share these
//! two state machines. The rules are those of Linux's `mad_rmpp.c`, whose functions the comments
//! name.

mod receiver;
mod segments;
mod sender;
#[cfg(test)]
mod tests;

pub use receiver::{Receiver, WINDOW};
pub use segments::{SegmentSizes, segments};
pub use sender::Sender;

use crate::counter::Counter;
use crate::error::Error;
use crate::time::Micros;
use crate::wire::rmpp::{self, Header, flag, kind};
use crate::wire::{Mad, method};

/// How long one side waits for the other, and how often.
#[derive(Clone, Copy, Debug)]
pub struct RmppTimers {
    pub timeout: Micros,
    /// How many more times to wait, or to send a segment again, after the first timeout.
    pub resends: u32,
}

/// Why a transfer ends early. The number is the RMPP status that tells the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RmppError {
    TooLarge = 1,
    TooLong = 118,
    BadLength = 119,
    BadFirst = 120,
    BadType = 121,
    BadWindow = 122,
    BadSegment = 123,
    BadStatus = 124,
    BadVersion = 125,
    TooManyRetries = 126,
    Unspecified = 127,
    PeerStopped,
    PeerAborted,
    NoMemory,
}

impl RmppError {
    pub fn error(self) -> Error {
        match self {
            Self::TooLarge => Error::TooLarge,
            Self::NoMemory => Error::NoMemory,
            Self::TooLong | Self::TooManyRetries => Error::Silence,
            Self::PeerStopped | Self::PeerAborted => Error::Aborted,
            _ => Error::Protocol,
        }
    }

    pub fn counter(self) -> Counter {
        match self {
            Self::TooLarge | Self::NoMemory => Counter::StopsSent,
            Self::TooLong => Counter::AbortsTooLong,
            Self::BadLength => Counter::AbortsBadLength,
            Self::BadFirst => Counter::AbortsBadFirst,
            Self::BadType => Counter::AbortsBadType,
            Self::BadWindow => Counter::AbortsBadWindow,
            Self::BadSegment => Counter::AbortsBadSegment,
            Self::BadStatus => Counter::AbortsBadStatus,
            Self::BadVersion => Counter::AbortsBadVersion,
            Self::TooManyRetries => Counter::AbortsTooManyRetries,
            Self::Unspecified => Counter::AbortsUnspecified,
            Self::PeerStopped => Counter::StopsReceived,
            Self::PeerAborted => Counter::AbortsReceived,
        }
    }

    /// Returns the STOP or ABORT that tells the peer of this error, unless the peer has ended the
    /// transfer itself. It has the headers of `ours`, a MAD that we send (`nack_recv`).
    pub fn stop_or_abort(self, ours: &Mad) -> Option<Mad> {
        let (kind, status) = match self {
            Self::PeerStopped | Self::PeerAborted => return None,
            Self::TooLarge | Self::NoMemory => (kind::STOP, Self::TooLarge as u8),
            _ => (kind::ABORT, self as u8),
        };
        Some(with_header(ours, Header { status, ..Header::new(kind, flag::ACTIVE, 0, 0) }))
    }
}

/// The packets that carry a transfer on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RmppType {
    Data,
    Ack,
}

/// Checks what holds for a packet in any state (`ib_process_rmpp_recv_wc`, `process_rmpp_data` and
/// `process_rmpp_ack`).
pub fn validate(header: &Header) -> Result<RmppType, RmppError> {
    match header.kind {
        _ if header.version != rmpp::VERSION => Err(RmppError::BadVersion),
        kind::STOP => Err(RmppError::PeerStopped),
        kind::ABORT => Err(RmppError::PeerAborted),
        kind::DATA | kind::ACK if header.status != 0 => Err(RmppError::BadStatus),
        kind::DATA if header.has(flag::FIRST) != (header.segment == 1) => Err(RmppError::BadFirst),
        kind::DATA => Ok(RmppType::Data),
        kind::ACK if header.length_or_window < header.segment => Err(RmppError::BadWindow),
        kind::ACK => Ok(RmppType::Ack),
        _ => Err(RmppError::BadType),
    }
}

/// Turns a received MAD into the pattern for packets that go the other way (`format_ack`).
pub fn reversed(theirs: &Mad) -> Mad {
    let mut ours = theirs.clone();
    ours.set_method(theirs.method() ^ method::RESPONSE);
    ours
}

/// Returns an ACK with the headers of `ours`, a MAD that we send. An ACK of segment 0 turns a
/// transfer's direction (`ack_ds_ack`).
pub fn ack(ours: &Mad, segment: u32, window: u32) -> Mad {
    with_header(ours, Header::new(kind::ACK, flag::ACTIVE, segment, window))
}

/// Returns a MAD with the headers of `pattern`, this RMPP header, and no data.
fn with_header(pattern: &Mad, header: Header) -> Mad {
    let mut mad = Mad::starting_with(&pattern[..pattern.data_offset()]);
    header.emit(&mut mad);
    mad
}
