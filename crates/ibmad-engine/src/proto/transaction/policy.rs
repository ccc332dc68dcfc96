//! The ways in which a transaction of `mad.h`, which keeps the C library's habits, differs from one
//! of `madx.h`.

use crate::event::Call;
use crate::field::IB_MAD_STATUS_F;
use crate::proto::demux::WantedTid;
use crate::wire::rmpp::{Header, flag};
use crate::wire::{Class, Mad};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub redirects: Redirects,
    /// If this is true, a BUSY reply only uses up a try. Otherwise it ends the request.
    pub retries_busy: bool,
    /// If this is true, the direction bit of a directed route counts as an error status.
    pub has_16_bit_status: bool,
    pub reply: ReplyLimit,
}

/// Whether a redirect is followed, and where in the reply its ClassPortInfo is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redirects {
    NotFollowed,
    /// The ClassPortInfo is read at byte 64 in every class, as the C library's `mad_rpc` reads it.
    AtByte64,
    /// The ClassPortInfo is read in the class's data area. A directed route is not redirected.
    InData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyLimit {
    /// The reply is one MAD, which the caller reads from the packet. A segment of a longer message
    /// is refused.
    OneMad,
    /// The reply is one MAD, and may be any segment of a longer message, since the caller runs
    /// RMPP.
    OneSegment,
    /// The reply is a whole message, with at most this many bytes of data.
    Bytes(usize),
}

impl Policy {
    /// The policy of `mad_rpc`, and of the calls that are built on it.
    pub const RPC: Self = Self {
        redirects: Redirects::AtByte64,
        retries_busy: false,
        has_16_bit_status: false,
        reply: ReplyLimit::OneMad,
    };

    /// The policy of `mad_rpc_rmpp`, and of the calls that are built on it.
    const RMPP_RPC: Self =
        Self { redirects: Redirects::NotFollowed, has_16_bit_status: true, ..Self::RPC };

    /// Returns the policy of a blocking call and the TID to ask for, given the TID in the caller's
    /// struct and the caller's RMPP header.
    pub fn of_blocking_call(call: Call, tid: u64, rmpp: Option<&Header>) -> (Self, WantedTid) {
        let policy = match (call, rmpp) {
            (Call::Rpc, _) => Self::RPC,
            (_, None) => Self::RMPP_RPC,
            (_, Some(_)) => Self { reply: ReplyLimit::OneSegment, ..Self::RMPP_RPC },
        };
        let wanted = match rmpp {
            _ if tid == 0 => WantedTid::Fresh,
            Some(header) if header.has(flag::ACTIVE) => WantedTid::Continued(tid),
            _ => WantedTid::IfSafe(tid),
        };
        (policy, wanted)
    }

    pub const fn madx(max_reply: usize) -> Self {
        Self {
            redirects: Redirects::InData,
            retries_busy: true,
            has_16_bit_status: false,
            reply: ReplyLimit::Bytes(max_reply),
        }
    }

    pub fn status(&self, reply: &Mad) -> u16 {
        if self.has_16_bit_status { IB_MAD_STATUS_F.get(reply) as u16 } else { reply.status() }
    }

    /// Returns the ClassPortInfo of a reply whose status is "redirect", if that is to be followed.
    pub fn redirect_info<'a>(&self, reply: &'a Mad) -> Option<&'a [u8]> {
        match self.redirects {
            Redirects::AtByte64 => Some(&reply[64..]),
            Redirects::InData if reply.class() != Class::DIRECTED_SMP => {
                Some(&reply[reply.data_offset()..])
            }
            _ => None,
        }
    }
}
