//! Subnet management: query and set attributes
//!
//! The buffer holds 64 bytes, which are sent and then replaced by the reply's. The request goes by
//! directed route if the address has no LID or either of its directed LIDs is 0xffff, and carries
//! the port's M_Key. The address's `qp` and `sl` become 0. A `timeout` of 0 takes the port's.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::boundary::{entry, hold, io_entry, required};
use super::rpc::{exchange, with_status};
use super::types::Port;
use crate::address::PortId;
use crate::class;
use crate::wire::{Request, method};

const DATA_SIZE: usize = 64;

/// # Safety
/// The pointer rules.
unsafe fn smp(
    port: *const Port,
    (method, attribute, modifier): (u8, u32, u32),
    to: Option<&mut PortId>,
    timeout: c_uint,
    data: *mut c_void,
    rstatus: Option<&mut c_int>,
) -> *mut u8 {
    io_entry(|| {
        // SAFETY: the pointer rules.
        with_status(rstatus, || unsafe {
            let (port, to) = (hold(port)?, required(to)?);
            let request = class::smp(to, method, attribute, modifier, port.settings.m_key());
            exchange(
                &port,
                &mut Request { timeout_ms: timeout as i32, ..request },
                to,
                data,
                data,
                DATA_SIZE,
            )
        })?;
        Ok(data.cast())
    })
}

/// Gets an attribute into the 64 bytes at `buf`. Returns `buf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_query_via(
    buf: *mut c_void,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { smp(srcport, (method::GET, attrid, r#mod), id, timeout, buf, None) }
}

/// Sets an attribute from the 64 bytes at `buf`. Returns `buf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_set_via(
    buf: *mut c_void,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { smp(srcport, (method::SET, attrid, r#mod), id, timeout, buf, None) }
}

/// Like smp_query_via(); a non-null `rstatus` gets the reply's status, or 0 if none came.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_query_status_via(
    rcvbuf: *mut c_void,
    portid: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    rstatus: Option<&mut c_int>,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { smp(srcport, (method::GET, attrid, r#mod), portid, timeout, rcvbuf, rstatus) }
}

/// Like smp_set_via(); a non-null `rstatus` gets the reply's status, or 0 if none came.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_set_status_via(
    data: *mut c_void,
    portid: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    rstatus: Option<&mut c_int>,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { smp(srcport, (method::SET, attrid, r#mod), portid, timeout, data, rstatus) }
}

/// Sets the M_Key that a port's SMPs carry. A null `srcport` only sets EINVAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_mkey_set(srcport: *mut Port, mkey: u64) {
    // SAFETY: the pointer rules.
    entry(|| unsafe { hold(srcport) }.map(|port| port.settings.m_key.store(mkey, Relaxed)));
}

/// Returns a port's M_Key, or 0 with EINVAL for a null `srcport`.
#[unsafe(no_mangle)]
pub extern "C" fn smp_mkey_get(srcport: Option<&Port>) -> u64 {
    entry(|| Ok(required(srcport)?.settings.m_key()))
}
