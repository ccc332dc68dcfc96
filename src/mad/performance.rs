//! Performance management: read and reset counters
//!
//! `id` is the attribute, and `port` is the number of a port on the node at `dest`. These calls set
//! the `qp` of `dest` to 1 if it is 0, and its `qkey` to the default Q_Key if that is 0. A
//! `timeout` of 0 stands for the timeout of `srcport`.

use std::ffi::{c_int, c_uint};

use crate::boundary::{Bytes, ConstHandle, Port, Ptr, io_entry};
use ibmad_engine::address::PortId;
use ibmad_engine::proto::class::{Operation, performance};
use ibmad_engine::wire::{MAD_SIZE, Packet, method};

pub const COUNTERS_SIZE: usize = performance::DATA_SIZE;

/// Gets a set of counters into the 192 bytes at `rcvbuf`.
///
/// The request carries what the buffer held before, with `port` as its PortSelect. Returns
/// `rcvbuf`, or NULL with errno as mad_rpc().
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

/// Resets the counters that `mask` selects, or all of them if `mask` is 0.
///
/// The lower half of `mask` is CounterSelect, and the upper half is CounterSelect2. `rcvbuf` holds
/// 256 bytes, which are cleared; the first 192 then get the reply. Returns `rcvbuf`, or NULL with
/// errno as mad_rpc().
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
