//! Subnet management: query and set attributes
//!
//! The buffer holds 64 bytes, which are sent and then replaced by the data of the reply. The
//! request carries the port's M_Key. It goes by directed route if the address has no LID, or if the
//! route's `drslid` or `drdlid` is 0xffff. These calls set the address's `qp` and `sl` to 0. A
//! `timeout` of 0 stands for the port's timeout.

use std::ffi::{c_int, c_uint};
use std::sync::atomic::Ordering::Relaxed;

use super::rpc::with_status;
use crate::boundary::{Bytes, ConstHandle, Handle, Port, Ptr, entry, io_entry, required};
use ibmad_engine::address::PortId;
use ibmad_engine::proto::class::{Operation, SMP_DATA_SIZE};
use ibmad_engine::wire::method;

fn smp(
    port: ConstHandle<Port>,
    to: Option<&mut PortId>,
    operation: Operation,
    data: Bytes<SMP_DATA_SIZE>,
    rstatus: Ptr<c_int>,
) -> *mut u8 {
    io_entry(|| {
        let buffer = data.region();
        let ask = || port.hold()?.smp(required(to)?, operation, &buffer.read());
        buffer.write(&with_status(rstatus, ask)?);
        Ok(buffer.start())
    })
}

/// Gets an attribute into the 64 bytes at `buf`. Returns `buf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn smp_query_via(
    buf: Bytes<SMP_DATA_SIZE>,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    smp(srcport, id, Operation::new(method::GET, attrid, r#mod, timeout), buf, Ptr::NULL)
}

/// Sets an attribute from the 64 bytes at `buf`. Returns `buf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn smp_set_via(
    buf: Bytes<SMP_DATA_SIZE>,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    smp(srcport, id, Operation::new(method::SET, attrid, r#mod, timeout), buf, Ptr::NULL)
}

/// Works like smp_query_via(). A non-null `rstatus` gets the reply's status, or 0 if no reply came.
#[unsafe(no_mangle)]
pub extern "C" fn smp_query_status_via(
    rcvbuf: Bytes<SMP_DATA_SIZE>,
    portid: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    rstatus: Ptr<c_int>,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    smp(srcport, portid, Operation::new(method::GET, attrid, r#mod, timeout), rcvbuf, rstatus)
}

/// Works like smp_set_via(). A non-null `rstatus` gets the reply's status, or 0 if no reply came.
#[unsafe(no_mangle)]
pub extern "C" fn smp_set_status_via(
    data: Bytes<SMP_DATA_SIZE>,
    portid: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
    rstatus: Ptr<c_int>,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    smp(srcport, portid, Operation::new(method::SET, attrid, r#mod, timeout), data, rstatus)
}

/// Sets the M_Key that a port's SMPs carry. A null `srcport` only sets EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn smp_mkey_set(srcport: Handle<Port>, mkey: u64) {
    entry(|| srcport.get().map(|port| port.settings.m_key.store(mkey, Relaxed)));
}

/// Returns a port's M_Key, or 0 with EINVAL for a null `srcport`.
#[unsafe(no_mangle)]
pub extern "C" fn smp_mkey_get(srcport: ConstHandle<Port>) -> u64 {
    entry(|| Ok(srcport.get()?.settings.m_key()))
}
