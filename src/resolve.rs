//! Finding addresses: our own, the subnet manager's, and that of a GUID or GID.

use crate::address::{Gid, PortId, is_unicast};
use crate::class::{self, NODE_INFO, PORT_INFO, sa};
use crate::error::Result;
use crate::field::*;
use crate::port::Port;
use crate::transport::Transport;
use crate::wire::{Packet, Request, method};

const DEFAULT_PREFIX: u64 = 0xfe80 << 48;

pub struct Resolver<'a, T: Transport> {
    pub port: &'a Port<T>,
    /// For each query; 0 takes the port's.
    pub timeout_ms: i32,
}

pub struct LocalPort {
    pub lid: u16,
    pub sm_sl: u8,
    pub number: u8,
    pub gid: Gid,
}

impl<T: Transport> Resolver<'_, T> {
    pub fn local_port(&self) -> Result<LocalPort> {
        let mut local = PortId::LOCAL;
        let node = self.ask(&mut local, NODE_INFO)?;
        let port = self.ask(&mut local, PORT_INFO)?;
        Ok(LocalPort {
            lid: IB_PORT_LID_F.get(&port) as u16,
            sm_sl: IB_PORT_SMSL_F.get(&port) as u8,
            number: IB_NODE_LOCAL_PORT_F.get(&node) as u8,
            gid: gid(IB_PORT_GID_PREFIX_F.get64(&port), IB_NODE_PORT_GUID_F.get64(&node)),
        })
    }

    pub fn subnet_manager(&self, sm: &mut PortId) -> Result<()> {
        *sm = PortId::LOCAL;
        let port = self.ask(&mut { PortId::LOCAL }, PORT_INFO)?;
        sm.lid = IB_PORT_SMLID_F.get(&port) as i32;
        sm.sl = IB_PORT_SMSL_F.get(&port) as u8;
        Ok(())
    }

    /// Sets the LID of `found` to that of `gid`.
    pub fn by_gid(&self, found: &mut PortId, gid: &Gid, sm: &mut PortId) -> Result<()> {
        self.complete(sm)?;
        self.path(found, gid, gid, sm).map(drop)
    }

    /// Sets the GID, LID and SL of `found`. Its GID gives the prefix, and the GUID if there is none.
    pub fn by_guid(&self, found: &mut PortId, guid: Option<u64>, sm: &mut PortId) -> Result<()> {
        self.complete(sm)?;
        let own_guid = IB_NODE_PORT_GUID_F.get64(&self.ask(&mut { PortId::LOCAL }, NODE_INFO)?);
        let prefix = match IB_GID_PREFIX_F.get64(&found.gid) {
            0 => DEFAULT_PREFIX,
            prefix => prefix,
        };
        let wanted = gid(prefix, guid.unwrap_or(IB_GID_GUID_F.get64(&found.gid)));
        found.gid = wanted;
        let record = self.path(found, &gid(DEFAULT_PREFIX, own_guid), &wanted, sm)?;
        found.sl = IB_SA_PR_SL_F.get(&record) as u8;
        Ok(())
    }

    fn complete(&self, sm: &mut PortId) -> Result<()> {
        if is_unicast(sm.lid.into()) { Ok(()) } else { self.subnet_manager(sm) }
    }

    fn path(
        &self,
        found: &mut PortId,
        source: &Gid,
        destination: &Gid,
        sm: &mut PortId,
    ) -> Result<sa::Data> {
        let mut record = [0; size_of::<sa::Data>()];
        let lid = sa::path(self.port, source, destination, sm, self.timeout_ms, &mut record);
        found.lid = lid.map_or(-1, i32::from);
        lid.map(|_| record)
    }

    fn ask(&self, to: &mut PortId, attribute: u32) -> Result<[u8; 64]> {
        let (mut reply, mut data) = (Packet::empty(), [0; 64]);
        let request = class::smp(to, method::GET, attribute, 0, self.port.settings.m_key());
        let mut request = Request { timeout_ms: self.timeout_ms, ..request };
        self.port.rpc(&mut request, to, &[], &mut reply)?;
        data.copy_from_slice(&reply.mad[request.class.data_area(attribute)]);
        Ok(data)
    }
}

fn gid(prefix: u64, guid: u64) -> Gid {
    (u128::from(prefix) << 64 | u128::from(guid)).to_be_bytes()
}
