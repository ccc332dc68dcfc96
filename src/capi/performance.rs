//! Performance management: read and reset counters
//!
//! `id` is the attribute and `port` the port on the node at `dest`, which gets QP 1 and the default
//! Q_Key where it has 0. A `timeout` of 0 takes the port's.

use std::ffi::{c_int, c_uint, c_void};

use super::boundary::{bytes_mut, hold, io_entry, required};
use super::report;
use super::rpc::exchange;
use super::types::Port;
use crate::address::PortId;
use crate::class::performance;
use crate::error::{Error, Result};
use crate::event::{Call, Event};
use crate::wire::{MAD_SIZE, Request, method};

const DATA_SIZE: usize = 192;

#[inline]
fn routed_by_lid(to: Option<&mut PortId>, call: Call) -> Result<&mut PortId> {
    let to = required(to)?;
    if to.lid == -1 {
        report::event(&Event::NeedsLid(call));
        return Err(Error::Invalid);
    }
    Ok(to)
}

/// Gets a set of counters into the 192 bytes at `rcvbuf`, which are sent too.
///
/// Returns `rcvbuf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pma_query_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    timeout: c_uint,
    id: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (source, to) = (hold(srcport)?, routed_by_lid(dest, Call::PerformanceQuery)?);
        let request =
            performance::request(to, method::GET, id, port, bytes_mut(rcvbuf, DATA_SIZE)?);
        exchange(
            &source,
            &mut Request { timeout_ms: timeout as i32, ..request },
            to,
            rcvbuf,
            rcvbuf,
            DATA_SIZE,
        )?;
        Ok(rcvbuf.cast())
    })
}

/// Resets the counters that `mask` selects; 0 means all, and the upper half is CounterSelect2.
///
/// `rcvbuf` holds 256 bytes, which are cleared; the first 192 get the reply. Returns `rcvbuf`, or
/// NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn performance_reset_via(
    rcvbuf: *mut c_void,
    dest: Option<&mut PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
    id: c_uint,
    srcport: *const Port,
) -> *mut u8 {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (source, to) = (hold(srcport)?, routed_by_lid(dest, Call::PerformanceReset)?);
        let data = bytes_mut(rcvbuf, MAD_SIZE)?;
        data.fill(0);
        performance::select_counters(data, id, mask);
        let request = performance::request(to, method::SET, id, port, data);
        exchange(
            &source,
            &mut Request { timeout_ms: timeout as i32, ..request },
            to,
            rcvbuf,
            rcvbuf,
            DATA_SIZE,
        )?;
        Ok(rcvbuf.cast())
    })
}
