//! What a reply's data amounts to. A table is whole, or it is an error.

use crate::error::{Error, Result};
use crate::field::IB_SA_ATTROFFS_F;
use crate::memory::try_concat;
use crate::proto::rmpp::SegmentSizes;
use crate::wire::rmpp::{self, Header, flag, kind};
use crate::wire::{BaseVersion, MAD_SIZE, Mad, Packet, method};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub data: Vec<u8>,
    pub record_size: usize,
    pub record_count: usize,
}

impl Reply {
    /// AttributeOffset counts the distance between records in words of 8 bytes, and the records
    /// run across the segments' borders (`sa_query` in infiniband-diags).
    pub(super) fn new(head: &Mad, data: Vec<u8>) -> Result<Self> {
        if !head.has_sa_header() {
            return Ok(Self { data, ..Self::default() });
        }
        let record_size = IB_SA_ATTROFFS_F.get(head) as usize * 8;
        let fitting = data.len().checked_div(record_size).unwrap_or(0);
        // On InfiniBand, senders pad a table, and the count has always been rounded down.
        let is_exact = head.base_version() == BaseVersion::OmniPath;
        match (Header::of(head), method::is_for_table(head.method())) {
            (Some(_), true) if is_exact && fitting * record_size != data.len() => {
                Err(Error::Protocol)
            }
            (Some(_), _) => Ok(Self { data, record_size, record_count: fitting }),
            // Without RMPP, nothing says how many of the records are real.
            (None, false) => Ok(Self { data, record_size, record_count: fitting.min(1) }),
            (None, true) if is_exact && data.iter().any(|&byte| byte != 0) => Err(Error::Protocol),
            (None, true) if record_size == 0 => Ok(Self::default()),
            (None, true) => Err(Error::Protocol),
        }
    }
}

/// Says whether a packet with an active RMPP header is a segment that we must acknowledge, and not
/// a message that the kernel has put together.
///
/// ibsim passes segments on even to an agent that asked for them to be put together. Where that
/// cannot be told, no ACK is sent, because a real kernel would turn it into a request.
pub(super) fn is_segment(packet: &Packet, header: &Header, kernel_reassembles: bool) -> bool {
    let is_padded = (1..MAD_SIZE - rmpp::BYTES.end).contains(&(header.length_or_window as usize));
    match packet.len {
        _ if packet.mad.base_version() == BaseVersion::OmniPath && !kernel_reassembles => true,
        _ if header.version == 0 || packet.is_long() => false,
        _ if !kernel_reassembles => true,
        _ if matches!(header.kind, kind::ACK | kind::STOP | kind::ABORT) => true,
        MAD_SIZE => header.is_part() || (header.has(flag::LAST) && is_padded),
        _ => false,
    }
}

/// Returns the data of a message that the kernel has put together. Such a message has the first
/// segment's headers, and then all the data without padding (`copy_recv_mad` in Linux's
/// `user_mad.c`).
pub(super) fn reassembled(packet: &mut Packet, header: &Header, limit: usize) -> Result<Vec<u8>> {
    let offset = packet.mad.data_offset();
    let size = packet.len.checked_sub(offset).ok_or(Error::Protocol)?;
    let is_whole = match header.version {
        // OpenSM leaves it to the kernel to fill in the RMPP header. ibsim does not do that, and
        // cuts the table off after one MAD.
        0 => packet.len != MAD_SIZE,
        _ => {
            SegmentSizes::of(&packet.mad).first_length_fits(header.length_or_window as usize, size)
        }
    };
    if !is_whole {
        return Err(Error::Protocol);
    }
    if size > limit {
        return Err(Error::TooLarge);
    }
    let bytes = packet.bytes()?;
    if !packet.is_long() {
        return try_concat(&[&bytes[offset..]]);
    }
    let mut data = std::mem::take(&mut packet.long);
    data.drain(..offset);
    Ok(data)
}
