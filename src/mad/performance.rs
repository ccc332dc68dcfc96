//! Performance management: read and reset counters
//!
//! `id` is the attribute and `port` the port on the node at `dest`, which gets QP 1 and the default
//! Q_Key where it has 0. A `timeout` of 0 takes the port's.

use std::ffi::{c_int, c_uint};

use crate::boundary::{Bytes, ConstHandle, Port, Ptr, io_entry};
use ibmad_engine::address::PortId;
use ibmad_engine::proto::class::{Operation, performance};
use ibmad_engine::wire::{MAD_SIZE, Packet, method};

pub const COUNTERS_SIZE: usize = performance::DATA_SIZE;

/// Gets a set of counters into the 192 bytes at `rcvbuf`, which are sent too.
///
/// Returns `rcvbuf`, or NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn pma_query_via(
    rcvbuf: Bytes<COUNTERS_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    timeout: c_uint,
    id: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    io_entry(|| {
        let (source, buffer) = (srcport.hold()?, rcvbuf.region().required()?);
        let get = Operation::new(method::GET, id, 0, timeout);
        let mut data = [0; COUNTERS_SIZE];
        let mut reply = Packet::empty();
        dest.follow(|to| {
            buffer.read_into(&mut data);
            let counters = source.query_counters(to, get, port, &mut data, &mut reply);
            buffer.write(counters.unwrap_or(&data));
            counters.map(|_| buffer.start())
        })
    })
}

/// Resets the counters that `mask` selects; 0 means all, and the upper half is CounterSelect2.
///
/// `rcvbuf` holds 256 bytes, which are cleared; the first 192 get the reply. Returns `rcvbuf`, or
/// NULL with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn performance_reset_via(
    rcvbuf: Bytes<MAD_SIZE>,
    dest: Ptr<PortId>,
    port: c_int,
    mask: c_uint,
    timeout: c_uint,
    id: c_uint,
    srcport: ConstHandle<Port>,
) -> *mut u8 {
    io_entry(|| {
        let (source, buffer) = (srcport.hold()?, rcvbuf.region().required()?);
        let set = Operation::new(method::SET, id, 0, timeout);
        dest.follow(|to| buffer.edit(|data| source.reset_counters(to, set, port, mask, data)))?;
        Ok(buffer.start())
    })
}
