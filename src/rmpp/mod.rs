//! RMPP, which moves a message of any length as a series of MADs. Clients and servers share these
//! two state machines. They have no I/O and no clock: packets and `now` come in, MADs go out.

mod receiver;
mod sender;
#[cfg(test)]
mod tests;

pub use receiver::{Receiver, WINDOW, first_length_fits};
pub use sender::Sender;

use crate::error::Error;
use crate::event::Counter;
use crate::time::Micros;
use crate::wire::rmpp::{self, Header, flag, kind};
use crate::wire::{MAD_SIZE, Mad, method};

/// What a segment's length counts at most: its data, and the class's header before that.
pub const PAYLOAD: usize = MAD_SIZE - rmpp::BYTES.end;

/// How patient one side is with the other.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub timeout: Micros,
    /// After the first copy.
    pub resends: u32,
}

/// Why a transfer ends early. The number is the status that tells the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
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
}

impl Fault {
    pub fn error(self) -> Error {
        match self {
            Self::TooLarge => Error::TooLarge,
            Self::TooLong | Self::TooManyRetries => Error::Silence,
            Self::PeerStopped | Self::PeerAborted => Error::Aborted,
            _ => Error::Protocol,
        }
    }

    pub fn counter(self) -> Counter {
        match self {
            Self::TooLarge => Counter::StopsSent,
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

    /// The STOP or ABORT for a peer that does not know yet, on the headers of a MAD that we send.
    pub fn farewell(self, ours: &Mad) -> Option<Mad> {
        let kind = match self {
            Self::PeerStopped | Self::PeerAborted => return None,
            Self::TooLarge => kind::STOP,
            _ => kind::ABORT,
        };
        Some(headed(ours, Header { status: self as u8, ..Header::new(kind, flag::ACTIVE, 0, 0) }))
    }
}

/// The packets that carry a transfer on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Data,
    Ack,
}

/// Checks what holds for a packet in any state.
pub fn step(header: &Header) -> Result<Step, Fault> {
    match header.kind {
        _ if header.version != rmpp::VERSION => Err(Fault::BadVersion),
        kind::STOP => Err(Fault::PeerStopped),
        kind::ABORT => Err(Fault::PeerAborted),
        kind::DATA | kind::ACK if header.status != 0 => Err(Fault::BadStatus),
        kind::DATA if header.has(flag::FIRST) != (header.segment == 1) => Err(Fault::BadFirst),
        kind::DATA => Ok(Step::Data),
        kind::ACK if header.length_or_window < header.segment => Err(Fault::BadWindow),
        kind::ACK => Ok(Step::Ack),
        _ => Err(Fault::BadType),
    }
}

/// A received MAD as the pattern for packets that go the other way.
pub fn turned(theirs: &Mad) -> Mad {
    let mut ours = theirs.clone();
    ours.set_method(theirs.method() ^ method::RESPONSE);
    ours
}

/// An ACK on the headers of a MAD that we send. Segment 0 turns a transfer's direction.
pub fn ack(ours: &Mad, segment: u32, window: u32) -> Mad {
    headed(ours, Header::new(kind::ACK, flag::ACTIVE, segment, window))
}

/// All the MADs that carry `data` on the headers of `pattern`.
pub fn segments(pattern: &Mad, data: &[u8]) -> impl Iterator<Item = Mad> {
    (1..=Layout::of(pattern).segments(data.len()) as u32)
        .map(|number| segment(pattern, data, number))
}

fn segment(pattern: &Mad, data: &[u8], number: u32) -> Mad {
    let layout = Layout::of(pattern);
    let part = data.chunks(layout.data).nth(number as usize - 1).unwrap_or_default();
    let (flags, length) = match (number == 1, number as usize == layout.segments(data.len())) {
        (true, true) => (flag::FIRST | flag::LAST, layout.class_header + part.len()),
        (true, false) => (flag::FIRST, layout.first_length(data.len())),
        (false, true) => (flag::LAST, layout.class_header + part.len()),
        (false, false) => (0, 0),
    };
    let header = Header::new(kind::DATA, flag::ACTIVE | flags, number, length as u32);
    let mut mad = headed(pattern, header);
    mad[MAD_SIZE - layout.data..][..part.len()].copy_from_slice(part);
    mad
}

/// The headers of `pattern` with this RMPP header, and no data.
fn headed(pattern: &Mad, header: Header) -> Mad {
    let mut mad = Mad::starting_with(&pattern[..pattern.class().data_offset()]);
    header.emit(&mut mad);
    mad
}

/// How a class divides a segment's payload.
#[derive(Clone, Copy)]
struct Layout {
    class_header: usize,
    data: usize,
}

impl Layout {
    fn of(mad: &Mad) -> Self {
        let data = MAD_SIZE - mad.class().data_offset();
        Self { class_header: PAYLOAD - data, data }
    }

    fn segments(self, size: usize) -> usize {
        size.div_ceil(self.data).max(1)
    }

    /// The length that the first segment of `size` bytes of data states.
    fn first_length(self, size: usize) -> usize {
        size + self.segments(size) * self.class_header
    }

    /// The reverse of that.
    fn size(self, first_length: usize) -> usize {
        first_length.saturating_sub(first_length.div_ceil(PAYLOAD) * self.class_header)
    }
}
