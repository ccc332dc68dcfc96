//! What each management class puts into a request, and how it completes the caller's address.

pub mod performance;
pub mod sa;

use crate::address::PortId;
use crate::wire::{Class, Request, method};

pub const NODE_INFO: u32 = 0x11;
pub const PORT_INFO: u32 = 0x15;

/// A subnet management request, by LID or by directed route as the address says.
#[inline]
pub fn smp(to: &mut PortId, method: u8, attribute: u32, modifier: u32, m_key: u64) -> Request {
    (to.qp, to.sl) = (0, 0);
    let class = if to.is_directed() { Class::DIRECTED_SMP } else { Class::SMP };
    Request { key: m_key, ..Request::new(class, method, attribute, modifier) }
}

/// Most classes always ask QP 1, even after a redirect named another.
pub fn aim_at_qp1(to: &mut PortId) {
    to.qp = 1;
    to.default_to_qp1();
}

/// Whether a vendor or baseboard call waits for a reply.
pub fn is_answered(method: u32) -> bool {
    matches!(u8::try_from(method), Ok(method::GET | method::SET | method::TRAP))
}
