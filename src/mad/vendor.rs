//! Vendor classes and baseboard management
//!
//! With the methods Get, Set and Trap a call waits for the reply, which replaces the bytes at
//! `data`. A request with any other method is sent once, and the call does not wait. `portid` needs
//! a LID. These calls set its `qp` to 1, and its `qkey` to the default Q_Key if that is 0.

use std::ffi::c_void;

use super::messages::warn_of_send;
use crate::boundary::{
    BaseboardCall, Bytes, Handle, In, Port, Region, VendorCall, io_entry, required,
};
use ibmad_engine::address::PortId;
use ibmad_engine::error::Result;
use ibmad_engine::proto::class::vendor::{BASEBOARD_DATA_SIZE, VendorClass, is_answered};
use ibmad_engine::proto::class::{Data, Operation};

/// Makes a call in a vendor class, without following redirects.
///
/// `data` holds 232 bytes in range 1 (0x09 to 0x0f) and 216 in range 2 (0x30 to 0x4f). Returns
/// `data`, or NULL with errno as mad_rpc_rmpp(); any other class is EINVAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_vendor_call_via(
    data: *mut c_void,
    portid: Option<&mut PortId>,
    call: In<VendorCall>,
    srcport: Handle<Port>,
) -> *mut u8 {
    io_entry(|| {
        let (port, to, call) = (srcport.hold()?, required(portid)?, required(call)?);
        let class = VendorClass::new(call.class)?;
        // SAFETY: `data` is null or holds the class's data: 232 bytes in range 1, 216 in range 2.
        let buffer = unsafe { Region::new(data, class.data_size()) };
        let operation = Operation::new(call.method, call.attribute, call.modifier, call.timeout_ms);
        // In range 1 a program may leave `oui` uninitialised.
        let oui = if class.has_oui() { call.oui } else { 0 };
        conclude(buffer, operation, port.call_vendor(to, class, operation, oui, &buffer.read()))
    })
}

/// Makes a baseboard management call with the 192 bytes at `data`, following redirects.
///
/// Returns `data`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn bm_call_via(
    data: Bytes<BASEBOARD_DATA_SIZE>,
    portid: Option<&mut PortId>,
    call: In<BaseboardCall>,
    srcport: Handle<Port>,
) -> *mut u8 {
    io_entry(|| {
        let (port, to, call) = (srcport.hold()?, required(portid)?, required(call)?);
        let buffer = data.region().required()?;
        let operation = Operation::new(call.method, call.attribute, call.modifier, call.timeout_ms);
        conclude(buffer, operation, port.call_baseboard(to, operation, call.b_key, &buffer.read()))
    })
}

/// Copies the reply, if there is one, into the caller's buffer, and returns that buffer.
///
/// A failed send gets its warning here only if the method has no reply, because a call that waits
/// for a reply has already warned of its failure.
fn conclude(buffer: Region, operation: Operation, reply: Result<Option<Data>>) -> Result<*mut u8> {
    match &reply {
        Ok(Some(data)) => buffer.write(data),
        Err(error) if !is_answered(operation) => warn_of_send(error),
        _ => {}
    }
    reply.map(|_| buffer.start())
}
