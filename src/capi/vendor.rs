//! Vendor classes and baseboard management
//!
//! Get, Set and Trap wait for the reply, which replaces the data; other methods are sent once. The
//! address needs a LID; it gets QP 1, and the default Q_Key where it has 0.

use std::ffi::{c_int, c_void};

use super::boundary::{copy_out, hold, io_entry, payload, required};
use super::messages::warn_of_send;
use super::rpc::exchange;
use super::types::{BaseboardCall, Port, VendorCall};
use crate::address::PortId;
use crate::class;
use crate::error::Error;
use crate::event::{Call, Event};
use crate::wire::{Class, MAD_SIZE, Packet, Request};

/// Makes a call in a vendor class, without following redirects.
///
/// `data` holds 232 bytes in range 1 (0x09 to 0x0f) and 216 in range 2 (0x30 to 0x4f). Returns
/// `data`, or NULL with errno as mad_rpc_rmpp(); any other class is EINVAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_vendor_call_via(
    data: *mut c_void,
    portid: Option<&mut PortId>,
    call: Option<&mut VendorCall>,
    srcport: *mut Port,
) -> *mut u8 {
    // SAFETY: the pointer rules; the payload's slice has ended before the reply is copied.
    io_entry(|| unsafe {
        let (port, to, call) = (hold(srcport)?, required(portid)?, required(call)?);
        let class = Class::try_from(call.class as c_int)?;
        if to.lid <= 0 || !(class.is_vendor_range1() || class.is_vendor_range2()) {
            return Err(Error::Invalid);
        }
        class::aim_at_qp1(to);
        let request = Request::new(class, call.method as u8, call.attribute, call.modifier);
        let mut request = Request { oui: call.oui, ..request };
        let question = payload(data, MAD_SIZE - request.data_offset);
        if class::is_answered(call.method) {
            let mut reply = Packet::empty();
            request.timeout_ms = call.timeout_ms as i32;
            port.rmpp_rpc(&mut request, to, None, question, &mut reply)?;
            copy_out(data, &reply.mad[request.data_offset..]);
        } else {
            port.send(&mut request, to, None, question)
                .inspect_err(warn_of_send("mad_send_via"))?;
        }
        Ok(data.cast())
    })
}

/// Makes a baseboard management call with the 192 bytes at `data`, following redirects.
///
/// Returns `data`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bm_call_via(
    data: *mut c_void,
    portid: Option<&mut PortId>,
    call: Option<&mut BaseboardCall>,
    srcport: *mut Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (port, to, call) = (hold(srcport)?, required(portid)?, required(call)?);
        required(data.as_ref())?;
        if to.lid <= 0 {
            port.tell(Event::NeedsLid(Call::Baseboard));
            return Err(Error::Invalid);
        }
        class::aim_at_qp1(to);
        let request =
            Request::new(Class::BASEBOARD, call.method as u8, call.attribute, call.modifier);
        let (mut request, size) =
            (Request { key: call.b_key, ..request }, MAD_SIZE - request.data_offset);
        if class::is_answered(call.method) {
            request.timeout_ms = call.timeout_ms as i32;
            exchange(&port, &mut request, to, data, data, size)?;
        } else {
            port.send(&mut request, to, None, payload(data, size))
                .inspect_err(warn_of_send("mad_send_via"))?;
        }
        Ok(data.cast())
    })
}
