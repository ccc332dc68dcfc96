//! Congestion control: query and configure
//!
//! Buffers hold 192 bytes, or 224 for IB_CC_ATTR_CONGESTION_LOG. The address gets QP 1, and the
//! default Q_Key where it has 0. A non-null `rstatus` gets the reply's status, or 0 if none came.

use std::ffi::{c_int, c_uint, c_void};

use super::boundary::{hold, io_entry, required};
use super::rpc::{exchange, with_status};
use super::types::Port;
use crate::address::PortId;
use crate::class;
use crate::wire::{Class, MAD_SIZE, Request, method};

fn request(method: u8, attribute: c_uint, modifier: c_uint, timeout: c_uint, key: u64) -> Request {
    Request {
        key,
        timeout_ms: timeout as i32,
        ..Request::new(Class::CONGESTION, method, attribute, modifier)
    }
}

/// # Safety
/// The pointer rules.
unsafe fn call(
    port: *const Port,
    mut request: Request,
    to: Option<&mut PortId>,
    question: *const c_void,
    answer: *mut c_void,
    rstatus: Option<&mut c_int>,
) -> *mut c_void {
    io_entry(|| {
        // SAFETY: the pointer rules.
        with_status(rstatus, || unsafe {
            let (port, to, size) = (hold(port)?, required(to)?, MAD_SIZE - request.data_offset);
            class::aim_at_qp1(to);
            exchange(&port, &mut request, to, question, answer, size)
        })?;
        Ok(answer)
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
    rstatus: Option<&mut c_int>,
    srcport: *const Port,
    cckey: u64,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    unsafe {
        call(
            srcport,
            request(method::GET, attrid, r#mod, timeout, cckey),
            portid,
            rcvbuf,
            rcvbuf,
            rstatus,
        )
    }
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
    rstatus: Option<&mut c_int>,
    srcport: *const Port,
    cckey: u64,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    unsafe {
        call(
            srcport,
            request(method::SET, attrid, r#mod, timeout, cckey),
            portid,
            payload,
            rcvbuf,
            rstatus,
        )
    }
}
