//! Blocking calls in the vendor classes and in baseboard management. A call returns the data of its
//! reply, or `None` if its method has no reply.

use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::Call;
use crate::port::Port;
use crate::proto::class::vendor::{self, VendorClass};
use crate::proto::class::{Data, Operation};
use crate::transport::Transport;
use crate::wire::Packet;

impl<T: Transport> Port<T> {
    /// Makes a call in a vendor class. As in the C library, it follows no redirect, and it refuses
    /// an address without a LID without a warning.
    pub fn call_vendor(
        &self,
        to: &mut PortId,
        class: VendorClass,
        operation: Operation,
        oui: u32,
        data: &[u8],
    ) -> Result<Option<Data>> {
        let mut request = class.request(to, operation, oui).ok_or(Error::Invalid)?;
        if !vendor::is_answered(operation) {
            return self.send(&mut request, to, None, data).map(|()| None);
        }
        let mut reply = Packet::empty();
        self.rmpp_rpc(&mut request, to, None, data, &mut reply)?;
        Ok(Some(Data::copy_of(&reply.mad[request.data_offset..])))
    }

    pub fn call_baseboard(
        &self,
        to: &mut PortId,
        operation: Operation,
        b_key: u64,
        data: &[u8],
    ) -> Result<Option<Data>> {
        let mut request = vendor::baseboard(to, operation, b_key)
            .ok_or_else(|| self.needs_lid(Call::Baseboard))?;
        match vendor::is_answered(operation) {
            true => self.ask(request, to, data).map(Some),
            false => self.send(&mut request, to, None, data).map(|()| None),
        }
    }
}
