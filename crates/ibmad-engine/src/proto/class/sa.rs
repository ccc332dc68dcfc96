//! Builds the queries of the subnet administrator whose reply fits one MAD, and reads their
//! replies.

use super::{Operation, aim_at_qp1};
use crate::address::{Gid, PortId};
use crate::field::*;
use crate::wire::{Class, Request, method};

pub const DATA_SIZE: usize = Class::SA.data_size();

const NODE_RECORD: u32 = 0x11;
const NODE_RECORD_SIZE: usize = 108;
const BY_PORT_GUID: u64 = 1 << 8;
const PATH_RECORD: u32 = 0x35;
const PATH_RECORD_SIZE: usize = 64;
const BY_BOTH_GIDS: u64 = 1 << 2 | 1 << 3;

#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub operation: Operation,
    /// The component mask, which has a bit for each field of the query's data that a record must
    /// match.
    pub mask: u64,
    /// The transaction id to send, or 0 to have the port choose one.
    pub tid: u64,
}

impl Query {
    /// Returns the query for the PathRecord between two GIDs, and writes both GIDs into `data`.
    pub fn path(source: &Gid, destination: &Gid, timeout_ms: i32, data: &mut [u8]) -> Self {
        data[..PATH_RECORD_SIZE].fill(0);
        IB_SA_PR_DGID_F.set_array(data, destination);
        IB_SA_PR_SGID_F.set_array(data, source);
        Self::get(PATH_RECORD, BY_BOTH_GIDS, timeout_ms)
    }

    /// Returns the query for the NodeRecord of a port, and writes the port's GUID into `data`.
    pub fn node(port_guid: u64, data: &mut [u8]) -> Self {
        data[..NODE_RECORD_SIZE].fill(0);
        IB_SA_NR_PORT_GUID_F.set64(data, port_guid);
        Self::get(NODE_RECORD, BY_PORT_GUID, 0)
    }

    fn get(attribute: u32, mask: u64, timeout_ms: i32) -> Self {
        Self {
            operation: Operation::new(method::GET, attribute, 0, timeout_ms as u32),
            mask,
            tid: 0,
        }
    }

    /// Returns the request for this query and points `to` at QP 1. Returns `None` if `to` has no
    /// LID.
    pub fn request(self, to: &mut PortId) -> Option<Request> {
        to.has_lid().then(|| {
            aim_at_qp1(to);
            Request { mask: self.mask, tid: self.tid, ..self.operation.request(Class::SA) }
        })
    }
}

/// Returns a reply's AttributeOffset, which is the distance from one record to the next in 8-byte
/// words.
pub fn record_size(reply: &[u8]) -> u32 {
    IB_SA_ATTROFFS_F.get(reply)
}

/// The destination's LID and the service level, from a PathRecord.
pub struct Path {
    pub lid: u16,
    pub sl: u8,
}

impl Path {
    pub fn parse(record: &[u8]) -> Self {
        Self { lid: IB_SA_PR_DLID_F.get(record) as u16, sl: IB_SA_PR_SL_F.get(record) as u8 }
    }
}
