//! Congestion control: query and configure
//!
//! Each buffer holds 192 bytes, or 224 for IB_CC_ATTR_CONGESTION_LOG. These calls set the `qp` of
//! `portid` to 1, and its `qkey` to the default Q_Key if that is 0. A non-null `rstatus` gets the
//! reply's status, or 0 if no reply came.

use std::ffi::{c_int, c_uint, c_void};

use super::rpc::with_status;
use crate::boundary::{ConstHandle, Port, Ptr, Region, io_entry, required};
use ibmad_engine::address::PortId;
use ibmad_engine::proto::class::{Operation, congestion_data_size};
use ibmad_engine::wire::method;

/// # Safety
/// Each buffer is null, or has room for the attribute: 192 bytes, or 224 for the log.
unsafe fn call(
    port: ConstHandle<Port>,
    to: Option<&mut PortId>,
    operation: Operation,
    cc_key: u64,
    buffers: [*mut c_void; 2],
    rstatus: Ptr<c_int>,
) -> *mut c_void {
    let size = congestion_data_size(operation.attribute);
    // SAFETY: each buffer is null or has room for the attribute, which has this size.
    let [payload, result] = buffers.map(|start| unsafe { Region::new(start, size) });
    io_entry(|| {
        result.write(&with_status(rstatus, || {
            port.hold()?.congestion(required(to)?, operation, cc_key, &payload.read())
        })?);
        Ok(result.start())
    })
}

/// Gets an attribute into `rcvbuf`. Returns `rcvbuf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cc_query_status_via(
    rcvbuf: *mut c_void,
    portid: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    rstatus: Ptr<c_int>,
    srcport: ConstHandle<Port>,
    cckey: u64,
) -> *mut c_void {
    let get = Operation::new(method::GET, attrid, r#mod, timeout);
    // SAFETY: `rcvbuf` is null or has room for the attribute, as this module's text requires.
    unsafe { call(srcport, portid, get, cckey, [rcvbuf, rcvbuf], rstatus) }
}

/// Sets an attribute from `payload`; `rcvbuf` gets the reply.
///
/// Returns `rcvbuf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cc_config_status_via(
    payload: *mut c_void,
    rcvbuf: *mut c_void,
    portid: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    rstatus: Ptr<c_int>,
    srcport: ConstHandle<Port>,
    cckey: u64,
) -> *mut c_void {
    let set = Operation::new(method::SET, attrid, r#mod, timeout);
    // SAFETY: each buffer is null or has room for the attribute, as this module's text requires.
    unsafe { call(srcport, portid, set, cckey, [payload, rcvbuf], rstatus) }
}
