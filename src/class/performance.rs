//! Performance management: reading and resetting counters.

use crate::address::PortId;
use crate::field::*;
use crate::wire::{Class, Request};

const PORT_COUNTERS_EXTENDED: u32 = 0x1d;

/// A request about `port`, which is written into its data.
#[inline]
pub fn request(to: &mut PortId, method: u8, attribute: u32, port: i32, data: &mut [u8]) -> Request {
    to.default_to_qp1();
    IB_PC_PORT_SELECT_F.set(data, port as u32);
    Request::new(Class::PERFORMANCE, method, attribute, 0)
}

/// Chooses the counters that a Set resets. A mask of 0 means all.
pub fn select_counters(data: &mut [u8], attribute: u32, mask: u32) {
    let mask = if mask == 0 { u32::MAX } else { mask };
    let second = match attribute {
        PORT_COUNTERS_EXTENDED => IB_PC_EXT_COUNTER_SELECT2_F,
        _ => IB_PC_COUNTER_SELECT2_F,
    };
    IB_PC_COUNTER_SELECT_F.set(data, mask);
    second.set(data, mask >> 16);
}
