//! A request for a whole table, and where a port finds its subnet administrator.

use crate::address::{Gid, PortId, is_unicast};
use crate::error::Result;
use crate::field::*;
use crate::memory::try_concat;
use crate::wire::{Class, Mad, Request, method, rmpp};

/// The GUID under which every subnet administrator answers (`IB_SA_WELL_KNOWN_GUID` in Linux).
const WELL_KNOWN_GUID: u64 = 0x0200_0000_0000_0002;

pub struct TableQuery<'a> {
    pub attribute: u32,
    pub mask: u64,
    pub record: &'a [u8],
    pub sm_key: u64,
}

impl TableQuery<'_> {
    /// Returns the request and its data. The data begins with the SA's own header, since `Request`
    /// has no member for the SM_Key in it.
    pub fn request(&self) -> Result<(Request, Vec<u8>)> {
        let (start, mut headers) = (rmpp::BYTES.end, Mad::ZERO);
        IB_SA_MKEY_F.set64(&mut headers, self.sm_key);
        IB_SA_COMPMASK_F.set64(&mut headers, self.mask);
        let data = try_concat(&[&headers[start..Class::SA.data_offset()], self.record])?;
        let request = Request::new(Class::SA, method::GET_TABLE, self.attribute, 0);
        Ok((Request { data_offset: start, ..request }, data))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubnetManager {
    lid: u16,
    sl: u8,
    subnet_prefix: u64,
}

impl SubnetManager {
    /// Returns None for a LID that is not unicast, which is how a port shows that it has no subnet
    /// manager.
    pub fn new(lid: u16, sl: u8, subnet_prefix: u64) -> Option<Self> {
        is_unicast(lid.into()).then_some(Self { lid, sl, subnet_prefix })
    }

    pub fn from_port_info(info: &[u8]) -> Option<Self> {
        let (lid, sl) = (IB_PORT_SMLID_F.get(info), IB_PORT_SMSL_F.get(info));
        Self::new(lid as u16, sl as u8, IB_PORT_GID_PREFIX_F.get64(info))
    }

    pub fn address(&self) -> PortId {
        PortId { sl: self.sl, ..PortId::at(self.lid) }
    }

    /// Returns the SA's GID, for a port that requires a GRH (`update_sm_ah` in Linux's
    /// `sa_query.c`).
    pub fn gid(&self) -> Gid {
        (u128::from(self.subnet_prefix) << 64 | u128::from(WELL_KNOWN_GUID)).to_be_bytes()
    }
}
