//! Calls that the C library once had and has since removed, exported for programs that were linked
//! against them. New programs get inline functions of the same names from `mad.h`, where each call
//! is described.

use std::ffi::{c_int, c_uint};

use super::boundary::{Bytes, ConstHandle, Handle, Port, Ptr, entry, required};
use super::deprecated::global;
use super::mad::performance::{COUNTERS_SIZE, performance_reset_via, pma_query_via};
use ibmad_engine::address::PortId;
use ibmad_engine::proto::class::performance::*;
use ibmad_engine::wire::{Agent, MAD_SIZE};

fn or_global(port: Handle<Port>) -> Handle<Port> {
    if port.is_null() { global() } else { port }
}

#[unsafe(no_mangle)]
pub extern "C" fn mad_agent_class(agent: c_int) -> c_int {
    entry(|| Ok(required(global().get()?.class_of(Agent(agent)))?.0.into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn perf_classportinfo_query(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    perf_classportinfo_query_via(rcvbuf, dest, port, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn perf_classportinfo_query_via(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    pma_query_via(rcvbuf, dest, port, timeout, CLASS_PORT_INFO, or_global(srcport))
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_query(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    port_performance_query_via(rcvbuf, dest, port, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_query_via(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    pma_query_via(rcvbuf, dest, port, timeout, PORT_COUNTERS, or_global(srcport))
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_ext_query(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    port_performance_ext_query_via(rcvbuf, dest, port, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_ext_query_via(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    pma_query_via(rcvbuf, dest, port, timeout, PORT_COUNTERS_EXTENDED, or_global(srcport))
}

#[unsafe(no_mangle)]
pub extern "C" fn port_samples_control_query(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    port_samples_control_query_via(rcvbuf, dest, port, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn port_samples_control_query_via(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    pma_query_via(rcvbuf, dest, port, timeout, PORT_SAMPLES_CONTROL, or_global(srcport))
}

#[unsafe(no_mangle)]
pub extern "C" fn port_samples_result_query(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
) -> *mut u8 {
    port_samples_result_query_via(rcvbuf, dest, port, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn port_samples_result_query_via(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    pma_query_via(rcvbuf, dest, port, timeout, PORT_SAMPLES_RESULT, or_global(srcport))
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_reset(
    rcvbuf: Bytes<MAD_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    port_performance_reset_via(rcvbuf, dest, port, mask, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_reset_via(
    rcvbuf: Bytes<MAD_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    performance_reset_via(rcvbuf, dest, port, mask, timeout, PORT_COUNTERS, or_global(srcport))
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_ext_reset(
    rcvbuf: Bytes<MAD_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
) -> *mut u8 {
    port_performance_ext_reset_via(rcvbuf, dest, port, mask, timeout, global())
}

#[unsafe(no_mangle)]
pub extern "C" fn port_performance_ext_reset_via(
    rcvbuf: Bytes<MAD_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    performance_reset_via(
        rcvbuf,
        dest,
        port,
        mask,
        timeout,
        PORT_COUNTERS_EXTENDED,
        or_global(srcport),
    )
}
