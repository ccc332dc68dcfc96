//! Deprecated calls on the process's one global port
//!
//! Each of these calls passes the port that madrpc_init() opened to a newer call that takes a port,
//! and has that call's buffer sizes, failure value and errno. Before madrpc_init() they fail with
//! EINVAL. New programs open a port with mad_rpc_open_port() and use the newer calls.

#![allow(deprecated)]

use std::ffi::{c_int, c_uint, c_void};

use super::boundary::*;
use super::frame;
use super::mad::messages::*;
use super::mad::opening::Opening;
use super::mad::ports::*;
use super::mad::register::*;
use super::mad::resolve::*;
use super::mad::rpc::*;
use super::mad::sa::*;
use super::mad::settings::*;
use super::mad::smp::*;
use super::mad::vendor::*;
use super::report::save_next_request;
use ibmad_engine::address::{Gid, PortId};
use ibmad_engine::proto::class::SMP_DATA_SIZE;
use ibmad_engine::umad;
use ibmad_engine::wire::MethodMask;

static GLOBAL: GlobalHandle<Port> = GlobalHandle::new();

pub(super) fn global() -> Handle<Port> {
    GLOBAL.get()
}

/// Opens the global port as mad_rpc_open_port() does. On failure it exits the process with 255.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_init(
    dev_name: Str,
    dev_port: c_int,
    mgmt_classes: *mut c_int,
    num_classes: c_int,
) {
    // SAFETY: `mgmt_classes` is null or holds `num_classes` classes.
    let opening = unsafe { Opening::new(dev_name.get(), dev_port, mgmt_classes, num_classes) };
    let opened = frame::run(|| opening.single().map(OwnedHandle::new));
    GLOBAL.set(opened.unwrap_or_else(|failed| opening.exit(failed)));
    // As after any open, a capture that has failed is reported, and errno is left 0.
    io_entry(|| Ok(()))
}

/// Makes the library copy the next request that is sent on any port to `madbuf`.
///
/// The first `len` bytes are copied, and 256 at most. The buffer must stay valid until then, and a
/// null `madbuf` cancels the copy. Cannot fail.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_save_mad(madbuf: *mut c_void, len: c_int) {
    // SAFETY: `madbuf` is null, or has room for `len` bytes until the next request has been sent.
    unsafe { save_next_request(madbuf, len.max(0) as usize) }
}

/// Calls mad_rpc_portid() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn madrpc_portid() -> c_int {
    mad_rpc_portid(global())
}

/// Calls mad_rpc_class_agent() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn mad_class_agent(mgmt: c_int) -> c_int {
    mad_rpc_class_agent(global(), mgmt)
}

/// Calls mad_register_client_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn mad_register_client(mgmt: c_int, rmpp_version: u8) -> c_int {
    mad_register_client_via(mgmt, rmpp_version, global())
}

/// Calls mad_register_server_via() on the global port.
/// cbindgen:ptrs-as-arrays=[[method_mask; 16 / sizeof(long)]]
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn mad_register_server(
    mgmt: c_int,
    rmpp_version: u8,
    method_mask: Ptr<MethodMask>,
    class_oui: u32,
) -> c_int {
    mad_register_server_via(mgmt, rmpp_version, method_mask, class_oui, global())
}

/// Calls mad_rpc() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc(
    rpc: RpcPtr,
    dport: Ptr<PortId>,
    payload: *mut c_void,
    rcvdata: *mut c_void,
) -> *mut c_void {
    // SAFETY: each buffer is null or holds `rpc->datasz` bytes.
    unsafe { mad_rpc(global(), rpc, dport, payload, rcvdata) }
}

/// Calls mad_rpc_rmpp() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_rmpp(
    rpc: RpcPtr,
    dport: In<PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
) -> *mut c_void {
    // SAFETY: `data` is null or holds `rpc->datasz` bytes.
    unsafe { mad_rpc_rmpp(global(), rpc, dport, rmpp, data) }
}

/// Calls mad_send_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_send(
    rpc: RpcPtr,
    dport: In<PortId>,
    rmpp: In<RmppHeader>,
    data: *mut c_void,
) -> c_int {
    // SAFETY: `data` is null or holds `rpc->datasz` bytes.
    unsafe { mad_send_via(rpc, dport, rmpp, data, global()) }
}

/// Calls mad_receive_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn mad_receive(umad: UmadPtr, timeout: c_int) -> *mut c_void {
    mad_receive_via(umad, timeout, global())
}

/// Calls mad_respond_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn mad_respond(umad: UmadPtr, portid: Ptr<PortId>, rstatus: u32) -> c_int {
    mad_respond_via(umad, portid, rstatus, global())
}

/// Calls smp_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn smp_query(
    buf: Bytes<SMP_DATA_SIZE>,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    smp_query_via(buf, id, attrid, r#mod, timeout, global())
}

/// Calls smp_set_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn smp_set(
    buf: Bytes<SMP_DATA_SIZE>,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    smp_set_via(buf, id, attrid, r#mod, timeout, global())
}

/// Calls sa_rpc_call() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn sa_call(
    rcvbuf: Bytes<RECORD_SIZE>,
    portid: Option<&mut PortId>,
    sa: Option<&mut SaCall>,
    timeout: c_uint,
) -> *mut u8 {
    sa_rpc_call(global(), rcvbuf, portid, sa, timeout)
}

/// Calls ib_path_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn ib_path_query(
    srcgid: GidArgument,
    destgid: GidArgument,
    sm_id: Ptr<PortId>,
    buf: Bytes<RECORD_SIZE>,
) -> c_int {
    ib_path_query_via(global(), srcgid, destgid, sm_id, buf)
}

/// Calls ib_vendor_call_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_vendor_call(
    data: *mut c_void,
    portid: Option<&mut PortId>,
    call: In<VendorCall>,
) -> *mut u8 {
    // SAFETY: `data` is null or holds the class's data, as ib_vendor_call_via() documents.
    unsafe { ib_vendor_call_via(data, portid, call, global()) }
}

/// Calls ib_resolve_smlid_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_smlid(sm_id: Ptr<PortId>, timeout: c_int) -> c_int {
    ib_resolve_smlid_via(sm_id, timeout, global())
}

/// Calls ib_resolve_guid_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_guid(
    portid: Ptr<PortId>,
    guid: Ptr<u64>,
    sm_id: Ptr<PortId>,
    timeout: c_int,
) -> c_int {
    ib_resolve_guid_via(portid, guid, sm_id, timeout, global())
}

/// Calls ib_resolve_portid_str_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_portid_str(
    portid: Ptr<PortId>,
    addr_str: Str,
    dest: AddressKind,
    sm_id: Ptr<PortId>,
) -> c_int {
    ib_resolve_portid_str_via(portid, addr_str, dest, sm_id, global())
}

/// Calls ib_resolve_self_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_self(
    portid: Ptr<PortId>,
    portnum: Ptr<c_int>,
    gid: Ptr<Gid>,
) -> c_int {
    ib_resolve_self_via(portid, portnum, gid, global())
}

/// Returns the process's timeout in milliseconds. Cannot fail.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn madrpc_def_timeout() -> c_int {
    mad_get_timeout(Handle::NULL, 0)
}

/// Registers a client for class `mgmt` on the libibumad descriptor `port_id`.
///
/// If `port_id` is the global port's descriptor, the client becomes that port's agent for the
/// class. Returns the agent, or -1 with errno as mad_register_client_via().
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn mad_register_port_client(port_id: c_int, mgmt: c_int, rmpp_version: u8) -> c_int {
    port_entry(|| {
        let port = global().hold().ok().filter(|port| port.transport().descriptor() == port_id);
        let register = |client: &_| {
            port.map_or_else(|| umad::register(port_id, client), |port| port.register(client))
        };
        register_client(mgmt, rmpp_version, register).map(|agent| agent.0)
    })
}
