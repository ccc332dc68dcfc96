//! Performance management: reading and resetting counters.

use super::Operation;
use crate::address::PortId;
use crate::field::*;
use crate::wire::{Class, Request};

pub const DATA_SIZE: usize = Class::PERFORMANCE.data_size();

pub const CLASS_PORT_INFO: u32 = 0x01;
pub const PORT_SAMPLES_CONTROL: u32 = 0x10;
pub const PORT_SAMPLES_RESULT: u32 = 0x11;
pub const PORT_COUNTERS: u32 = 0x12;
pub const PORT_COUNTERS_EXTENDED: u32 = 0x1d;

/// Returns whether a request may be sent to this address. Like the C library, this refuses only LID
/// -1, which a failed look-up leaves in an address.
pub fn can_reach(to: &PortId) -> bool {
    to.lid != -1
}

/// Returns a request for the counters of `port`. It writes the port's number into PortSelect in
/// `data`, and gives `to` the default QP and Q_Key where it has none.
pub fn request(to: &mut PortId, operation: Operation, port: i32, data: &mut [u8]) -> Request {
    to.default_to_qp1();
    IB_PC_PORT_SELECT_F.set(data, port as u32);
    operation.request(Class::PERFORMANCE)
}

/// Writes into `data` which counters a Set resets. The lower half of `mask` is CounterSelect and
/// the upper half is CounterSelect2. A mask of 0 selects all counters.
pub fn select_counters(data: &mut [u8], attribute: u32, mask: u32) {
    let mask = if mask == 0 { u32::MAX } else { mask };
    let second = match attribute {
        PORT_COUNTERS_EXTENDED => IB_PC_EXT_COUNTER_SELECT2_F,
        _ => IB_PC_COUNTER_SELECT2_F,
    };
    IB_PC_COUNTER_SELECT_F.set(data, mask);
    second.set(data, mask >> 16);
}
