//! Deprecated calls on the process's one global port
//!
//! Each passes the port that madrpc_init() opened to its twin, and shares that twin's buffer sizes,
//! failure value and errno. Before madrpc_init() they fail with EINVAL. New programs open a port
//! with mad_rpc_open_port() and call the twins.

#![allow(deprecated)]

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::boundary::{entry, hold, into_handle, io_entry, required};
use super::messages::*;
use super::opening::Opening;
use super::performance::*;
use super::ports::*;
use super::register::*;
use super::report::save_next_request;
use super::resolve::*;
use super::rpc::*;
use super::sa::*;
use super::settings::*;
use super::smp::*;
use super::types::*;
use super::vendor::*;
use crate::address::{Gid, PortId};
use crate::umad;
use crate::wire::Agent;

/// Null, or a port that is never closed.
static GLOBAL: AtomicPtr<Port> = AtomicPtr::new(null_mut());

fn global() -> *mut Port {
    GLOBAL.load(Ordering::Acquire)
}

fn or_global(port: *const Port) -> *const Port {
    if port.is_null() { global() } else { port }
}

/// Opens the global port as mad_rpc_open_port() does. On failure it exits the process with 255.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_init(
    dev_name: *mut c_char,
    dev_port: c_int,
    mgmt_classes: *mut c_int,
    num_classes: c_int,
) {
    // SAFETY: the pointer rules.
    let opening = unsafe { Opening::new(dev_name, dev_port, mgmt_classes, num_classes) };
    let port =
        io_entry(|| opening.single().map(into_handle).map_err(|failure| opening.exit(failure)));
    GLOBAL.store(port, Ordering::Release);
}

/// Has the first `len` bytes, 256 at most, of the next request on any port copied to `madbuf`.
///
/// The buffer must last until then; NULL withdraws it. Cannot fail.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_save_mad(madbuf: *mut c_void, len: c_int) {
    // SAFETY: the pointer rules.
    unsafe { save_next_request(madbuf, len.max(0) as usize) }
}

/// Calls mad_rpc_portid() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_portid() -> c_int {
    // SAFETY: the pointer rules.
    unsafe { mad_rpc_portid(global()) }
}

/// Calls mad_rpc_class_agent() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_class_agent(mgmt: c_int) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { mad_rpc_class_agent(global(), mgmt) }
}

/// Calls mad_register_client_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_register_client(mgmt: c_int, rmpp_version: u8) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { mad_register_client_via(mgmt, rmpp_version, global()) }
}

/// Calls mad_register_server_via() on the global port.
/// cbindgen:ptrs-as-arrays=[[method_mask; 16 / sizeof(long)]]
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_register_server(
    mgmt: c_int,
    rmpp_version: u8,
    method_mask: *mut c_long,
    class_oui: u32,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { mad_register_server_via(mgmt, rmpp_version, method_mask, class_oui, global()) }
}

/// Calls mad_rpc() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc(
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    payload: *mut c_void,
    rcvdata: *mut c_void,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    unsafe { mad_rpc(global(), rpc, dport, payload, rcvdata) }
}

/// Calls mad_rpc_rmpp() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madrpc_rmpp(
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    unsafe { mad_rpc_rmpp(global(), rpc, dport, rmpp, data) }
}

/// Calls mad_send_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_send(
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { mad_send_via(rpc, dport, rmpp, data, global()) }
}

/// Calls mad_receive_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_receive(umad: *mut c_void, timeout: c_int) -> *mut c_void {
    // SAFETY: the pointer rules.
    unsafe { mad_receive_via(umad, timeout, global()) }
}

/// Calls mad_respond_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_respond(
    umad: *mut c_void,
    portid: Option<&mut PortId>,
    rstatus: u32,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { mad_respond_via(umad, portid, rstatus, global()) }
}

/// Calls smp_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_query(
    buf: *mut c_void,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { smp_query_via(buf, id, attrid, r#mod, timeout, global()) }
}

/// Calls smp_set_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smp_set(
    buf: *mut c_void,
    id: Option<&mut PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { smp_set_via(buf, id, attrid, r#mod, timeout, global()) }
}

/// Calls sa_rpc_call() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sa_call(
    rcvbuf: *mut c_void,
    portid: Option<&mut PortId>,
    sa: Option<&mut SaCall>,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { sa_rpc_call(global(), rcvbuf, portid, sa, timeout) }
}

/// Calls ib_path_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_path_query(
    srcgid: GidArgument,
    destgid: GidArgument,
    sm_id: *mut PortId,
    buf: *mut c_void,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { ib_path_query_via(global(), srcgid, destgid, sm_id, buf) }
}

/// Calls ib_vendor_call_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_vendor_call(
    data: *mut c_void,
    portid: Option<&mut PortId>,
    call: Option<&mut VendorCall>,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { ib_vendor_call_via(data, portid, call, global()) }
}

/// Calls ib_resolve_smlid_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_smlid(sm_id: Option<&mut PortId>, timeout: c_int) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { ib_resolve_smlid_via(sm_id, timeout, global()) }
}

/// Calls ib_resolve_guid_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_guid(
    portid: *mut PortId,
    guid: *mut u64,
    sm_id: *mut PortId,
    timeout: c_int,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { ib_resolve_guid_via(portid, guid, sm_id, timeout, global()) }
}

/// Calls ib_resolve_portid_str_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_portid_str(
    portid: *mut PortId,
    addr_str: *mut c_char,
    dest: AddressKind,
    sm_id: *mut PortId,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { ib_resolve_portid_str_via(portid, addr_str, dest, sm_id, global()) }
}

/// Calls ib_resolve_self_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_self(
    portid: *mut PortId,
    portnum: *mut c_int,
    gid: *mut Gid,
) -> c_int {
    // SAFETY: the pointer rules.
    unsafe { ib_resolve_self_via(portid, portnum, gid, global()) }
}

/// Returns the process's timeout in milliseconds. Cannot fail.
#[deprecated]
#[unsafe(no_mangle)]
pub extern "C" fn madrpc_def_timeout() -> c_int {
    mad_get_timeout(None, 0)
}

/// Returns the class of an agent of the global port, or -1 with EINVAL if it is unknown.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_agent_class(agent: c_int) -> c_int {
    // SAFETY: the pointer rules.
    entry(|| Ok(required(unsafe { hold(global()) }?.class_of(Agent(agent)))?.0.into()))
}

/// Registers a client for class `mgmt` on the libibumad descriptor `port_id`.
///
/// On the global port it becomes the agent for that class. Returns the agent, or -1 with errno as
/// mad_register_client_via().
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_register_port_client(
    port_id: c_int,
    mgmt: c_int,
    rmpp_version: u8,
) -> c_int {
    // SAFETY: the pointer rules.
    let port = unsafe { global().as_ref() }.filter(|port| port.transport().descriptor() == port_id);
    let register = |client: &_| {
        port.map_or_else(|| umad::register(port_id, client), |port| port.register(client))
    };
    entry(|| register_client(mgmt, rmpp_version, register).map(|agent| agent.0))
}

/// Calls perf_classportinfo_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perf_classportinfo_query(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { perf_classportinfo_query_via(rcvbuf, dest, port, timeout, global()) }
}

/// Calls pma_query_via() for ClassPortInfo; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perf_classportinfo_query_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { pma_query_via(rcvbuf, dest, port, timeout, 0x01, or_global(srcport)) }
}

/// Calls port_performance_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_query(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { port_performance_query_via(rcvbuf, dest, port, timeout, global()) }
}

/// Calls pma_query_via() for PortCounters; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_query_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { pma_query_via(rcvbuf, dest, port, timeout, 0x12, or_global(srcport)) }
}

/// Calls port_performance_ext_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_ext_query(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { port_performance_ext_query_via(rcvbuf, dest, port, timeout, global()) }
}

/// Calls pma_query_via() for PortCountersExtended; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_ext_query_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { pma_query_via(rcvbuf, dest, port, timeout, 0x1d, or_global(srcport)) }
}

/// Calls port_samples_control_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_samples_control_query(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { port_samples_control_query_via(rcvbuf, dest, port, timeout, global()) }
}

/// Calls pma_query_via() for PortSamplesControl; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_samples_control_query_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { pma_query_via(rcvbuf, dest, port, timeout, 0x10, or_global(srcport)) }
}

/// Calls port_samples_result_query_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_samples_result_query(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { port_samples_result_query_via(rcvbuf, dest, port, timeout, global()) }
}

/// Calls pma_query_via() for PortSamplesResult; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_samples_result_query_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { pma_query_via(rcvbuf, dest, port, timeout, 0x11, or_global(srcport)) }
}

/// Calls port_performance_reset_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_reset(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { port_performance_reset_via(rcvbuf, dest, port, mask, timeout, global()) }
}

/// Calls performance_reset_via() for PortCounters; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_reset_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { performance_reset_via(rcvbuf, dest, port, mask, timeout, 0x12, or_global(srcport)) }
}

/// Calls port_performance_ext_reset_via() on the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_ext_reset(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { port_performance_ext_reset_via(rcvbuf, dest, port, mask, timeout, global()) }
}

/// Calls performance_reset_via() for PortCountersExtended; a null `srcport` is the global port.
#[deprecated]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn port_performance_ext_reset_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    unsafe { performance_reset_via(rcvbuf, dest, port, mask, timeout, 0x1d, or_global(srcport)) }
}
