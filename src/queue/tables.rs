//! Whole tables from the subnet administrator.

use std::sync::Arc;

use super::{Reply, call};
use crate::address::{PortId, is_unicast};
use crate::error::{Error, Result};
use crate::field::*;
use crate::port::Port;
use crate::proto::class::{self, Operation};
use crate::transport::Transport;
use crate::wire::{Agent, Class, Request, method, rmpp};

pub struct TableQuery<'a> {
    pub attribute: u32,
    pub mask: u64,
    pub record: &'a [u8],
    pub sm_key: u64,
}

/// Without an address it asks the port's subnet manager.
pub fn sa_table<T: Transport>(
    port: &Arc<Port<T>>,
    sa: Option<PortId>,
    query: &TableQuery,
) -> Result<Reply> {
    if port.agent(Class::SA) == Agent::NONE {
        return Err(Error::Invalid);
    }
    let mut to = match sa.map_or_else(|| subnet_manager(port), Ok) {
        Ok(to) => to,
        Err(error) => return Ok(Reply { tag: 0, outcome: Err(error) }),
    };
    to.default_to_qp1();

    // The key lies in SA's own header, so the data starts there.
    let (start, mut message) = (rmpp::BYTES.end, vec![0; Class::SA.data_offset()]);
    IB_SA_MKEY_F.set64(&mut message, query.sm_key);
    IB_SA_COMPMASK_F.set64(&mut message, query.mask);
    message.try_reserve_exact(query.record.len())?;
    message.extend_from_slice(query.record);
    let request = Request::new(Class::SA, method::GET_TABLE, query.attribute, 0);
    call(port, &Request { data_offset: start, ..request }, &to, &message[start..])
}

fn subnet_manager<T: Transport>(port: &Arc<Port<T>>) -> Result<PortId> {
    if let Some(known) = port.transport().subnet_manager() {
        return Ok(known);
    }
    let mut local = PortId::LOCAL;
    let request = class::smp(
        &mut local,
        Operation::new(method::GET, class::PORT_INFO, 0, 0),
        port.settings.m_key(),
    );
    let info = call(port, &request, &local, &[]).map_err(|_| Error::Unreachable)?.outcome?.data;
    let sm = PortId {
        sl: IB_PORT_SMSL_F.get(&info) as u8,
        ..PortId::at(IB_PORT_SMLID_F.get(&info) as u16)
    };
    if is_unicast(sm.lid.into()) { Ok(sm) } else { Err(Error::Unreachable) }
}
