//! What a reply's data amounts to. A table is whole, or it is an error.

use crate::error::{Error, Result};
use crate::field::IB_SA_ATTROFFS_F;
use crate::rmpp::{self, PAYLOAD};
use crate::wire::rmpp::{Header, flag, kind};
use crate::wire::{Class, MAD_SIZE, Mad, Packet, method};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub data: Vec<u8>,
    pub record_size: usize,
    pub record_count: usize,
}

impl Answer {
    pub(super) fn new(head: &Mad, data: Vec<u8>) -> Result<Self> {
        if head.class() != Class::SA {
            return Ok(Self { data, ..Self::default() });
        }
        let record_size = IB_SA_ATTROFFS_F.get(head) as usize * 8;
        let fitting = data.len().checked_div(record_size).unwrap_or(0);
        match (Header::of(head), method::is_for_table(head.method())) {
            (Some(_), _) => Ok(Self { data, record_size, record_count: fitting }),
            // Without RMPP, nothing says how many of the records are real.
            (None, false) => Ok(Self { data, record_size, record_count: fitting.min(1) }),
            (None, true) if record_size == 0 => Ok(Self::default()),
            (None, true) => Err(Error::Protocol),
        }
    }
}

/// Whether a packet with an active RMPP header is for us to acknowledge, and no finished message.
///
/// ibsim passes segments on even to an agent that asked for them to be put together. Where that
/// cannot be told, no ACK is sent, because a real kernel would turn it into a request.
pub(super) fn is_raw(packet: &Packet, header: &Header, is_reassembled: bool) -> bool {
    let is_padded = (1..PAYLOAD).contains(&(header.length_or_window as usize));
    match packet.len {
        _ if header.version == 0 || packet.is_long() => false,
        _ if !is_reassembled || matches!(header.kind, kind::ACK | kind::STOP | kind::ABORT) => true,
        MAD_SIZE => header.is_part() || (header.has(flag::LAST) && is_padded),
        _ => false,
    }
}

/// The data of a message that is not raw.
pub(super) fn assembled(packet: &mut Packet, header: &Header, limit: usize) -> Result<Vec<u8>> {
    let offset = packet.mad.class().data_offset();
    let size = packet.len.checked_sub(offset).ok_or(Error::Protocol)?;
    let is_whole = match header.version {
        // OpenSM leaves the header to a kernel. ibsim has none, and cuts the table at one MAD.
        0 => packet.len != MAD_SIZE,
        _ => rmpp::first_length_fits(&packet.mad, size),
    };
    if !is_whole {
        return Err(Error::Protocol);
    }
    if size > limit {
        return Err(Error::TooLarge);
    }
    if !packet.is_long() {
        return Ok(packet.mad[offset..packet.len].to_vec());
    }
    let mut data = std::mem::take(&mut packet.long);
    data.drain(..offset);
    Ok(data)
}
