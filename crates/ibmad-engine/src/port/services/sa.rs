//! Blocking queries of the subnet administrator whose reply fits one MAD.

use crate::address::{Gid, PortId};
use crate::error::Result;
use crate::event::{Call, Event};
use crate::port::Port;
use crate::proto::class::sa::{self, Path, Query};
use crate::transport::Transport;
use crate::wire::Packet;

impl<T: Transport> Port<T> {
    /// Sends `query` with `data`, and replaces `data` with the data of the reply. Returns the size
    /// of a record, in 8-byte words.
    pub fn query_sa(&self, to: &mut PortId, query: Query, data: &mut [u8]) -> Result<u32> {
        let mut request = query.request(to).ok_or_else(|| self.needs_lid(Call::Sa))?;
        let mut reply = Packet::empty();
        self.rmpp_rpc(&mut request, to, None, data, &mut reply)?;
        data.copy_from_slice(&reply.mad[request.data_offset..][..data.len()]);
        Ok(sa::record_size(&reply.mad))
    }

    /// Fetches a PathRecord into `data`.
    pub fn query_path(
        &self,
        to: &mut PortId,
        source: &Gid,
        destination: &Gid,
        timeout_ms: i32,
        data: &mut [u8],
    ) -> Result<Path> {
        self.query_sa(to, Query::path(source, destination, timeout_ms, data), data)
            .inspect_err(|_| self.tell(Event::QueryFailed(Call::PathQuery)))?;
        Ok(Path::parse(data))
    }

    /// Fetches the NodeRecord of the port with this GUID into `data`.
    pub fn query_node(&self, to: &mut PortId, port_guid: u64, data: &mut [u8]) -> Result<()> {
        self.query_sa(to, Query::node(port_guid, data), data)
            .inspect_err(|_| self.tell(Event::QueryFailed(Call::NodeQuery)))
            .map(drop)
    }
}
