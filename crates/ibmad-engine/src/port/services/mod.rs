//! The blocking calls of each management class. What goes into their requests is in `proto/class`.
//!
//! A call returns the data of its reply, so that a caller's buffer changes only on success.

mod resolve;
mod sa;
mod vendor;

use super::Port;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::{Call, Event};
use crate::proto::class::{self, Data, Operation, performance};
use crate::transport::Transport;
use crate::wire::{Packet, Request};

impl<T: Transport> Port<T> {
    /// Gets or sets a subnet management attribute, with the port's M_Key.
    pub fn smp(&self, to: &mut PortId, operation: Operation, data: &[u8]) -> Result<Data> {
        self.ask(class::smp(to, operation, self.settings.m_key()), to, data)
    }

    pub fn congestion(
        &self,
        to: &mut PortId,
        operation: Operation,
        cc_key: u64,
        data: &[u8],
    ) -> Result<Data> {
        self.ask(class::congestion(to, operation, cc_key), to, data)
    }

    /// Gets the counters of `port`, and returns the part of `reply` that holds them. `data` is
    /// filled in and sent as the request's data.
    pub fn query_counters<'a>(
        &self,
        to: &mut PortId,
        operation: Operation,
        port: i32,
        data: &mut [u8],
        reply: &'a mut Packet,
    ) -> Result<&'a [u8]> {
        if !performance::can_reach(to) {
            return Err(self.needs_lid(Call::PerformanceQuery));
        }
        let mut request = performance::request(to, operation, port, data);
        self.rpc(&mut request, to, data, reply)?;
        Ok(&reply.mad[request.data_offset..])
    }

    /// Resets the counters that `mask` selects. `data` is overwritten, first with the request's
    /// data and then with the reply's.
    pub fn reset_counters(
        &self,
        to: &mut PortId,
        operation: Operation,
        port: i32,
        mask: u32,
        data: &mut [u8],
    ) -> Result<()> {
        if !performance::can_reach(to) {
            return Err(self.needs_lid(Call::PerformanceReset));
        }
        data.fill(0);
        performance::select_counters(data, operation.attribute, mask);
        let data = &mut data[..performance::DATA_SIZE];
        let reply = self.ask(performance::request(to, operation, port, data), to, data)?;
        data.copy_from_slice(&reply);
        Ok(())
    }

    /// Sends a request, follows its redirects, and returns the data area of the reply.
    fn ask(&self, mut request: Request, to: &mut PortId, data: &[u8]) -> Result<Data> {
        let mut reply = Packet::empty();
        self.rpc(&mut request, to, data, &mut reply)?;
        Ok(Data::copy_of(&reply.mad[request.class.data_area(request.attribute)]))
    }

    fn needs_lid(&self, call: Call) -> Error {
        self.tell(Event::NeedsLid(call));
        Error::Invalid
    }
}
