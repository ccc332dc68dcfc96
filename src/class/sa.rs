//! Queries of the subnet administrator that one MAD answers.

use crate::address::{Gid, PortId};
use crate::error::{Error, Result};
use crate::event::{Call, Event};
use crate::field::*;
use crate::port::Port;
use crate::transport::Transport;
use crate::wire::{Class, Packet, Request, method};

/// The data area of one MAD.
pub type Data = [u8; 200];

const NODE_RECORD: u32 = 0x11;
const NODE_RECORD_SIZE: usize = 108;
const BY_PORT_GUID: u64 = 1 << 8;
const PATH_RECORD: u32 = 0x35;
const PATH_RECORD_SIZE: usize = 64;
const BY_BOTH_GIDS: u64 = 1 << 2 | 1 << 3;

/// Asks with `data` and replaces it with the reply's. Returns the record size, in 8-byte words.
pub fn call<T: Transport>(
    port: &Port<T>,
    mut request: Request,
    to: &mut PortId,
    data: &mut Data,
) -> Result<u32> {
    if to.lid <= 0 {
        port.tell(Event::NeedsLid(Call::Sa));
        return Err(Error::Invalid);
    }
    super::aim_at_qp1(to);
    let mut reply = Packet::empty();
    port.rmpp_rpc(&mut request, to, None, data, &mut reply)?;
    *data = IB_SA_DATA_F.array(&reply.mad);
    Ok(IB_SA_ATTROFFS_F.get(&reply.mad))
}

/// Fetches a PathRecord and returns its destination LID.
pub fn path<T: Transport>(
    port: &Port<T>,
    source: &Gid,
    destination: &Gid,
    sa: &mut PortId,
    timeout_ms: i32,
    data: &mut Data,
) -> Result<u16> {
    data[..PATH_RECORD_SIZE].fill(0);
    IB_SA_PR_DGID_F.set_array(data, destination);
    IB_SA_PR_SGID_F.set_array(data, source);
    let request = Request { timeout_ms, ..get(PATH_RECORD, BY_BOTH_GIDS) };
    call(port, request, sa, data)
        .inspect_err(|_| port.tell(Event::QueryFailed(Call::PathQuery)))?;
    Ok(IB_SA_PR_DLID_F.get(data) as u16)
}

/// Fetches the NodeRecord of the port with this GUID.
pub fn node<T: Transport>(
    port: &Port<T>,
    guid: u64,
    sa: &mut PortId,
    data: &mut Data,
) -> Result<()> {
    data[..NODE_RECORD_SIZE].fill(0);
    IB_SA_NR_PORT_GUID_F.set64(data, guid);
    call(port, get(NODE_RECORD, BY_PORT_GUID), sa, data)
        .inspect_err(|_| port.tell(Event::QueryFailed(Call::NodeQuery)))?;
    Ok(())
}

fn get(attribute: u32, mask: u64) -> Request {
    Request { mask, ..Request::new(Class::SA, method::GET, attribute, 0) }
}
