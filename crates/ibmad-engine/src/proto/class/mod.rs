//! These modules say what each management class puts into a request and reads from its reply, and
//! which defaults it fills into the caller's address.

pub mod attributes;
mod data;
pub mod headers;
pub mod link;
pub mod performance;
pub mod sa;
pub mod status;
pub mod vendor;

pub use data::Data;

use crate::address::PortId;
use crate::wire::{Class, Request};

pub const NODE_INFO: u32 = 0x11;
pub const PORT_INFO: u32 = 0x15;
pub const SMP_DATA_SIZE: usize = Class::SMP.data_size();

/// The parts of a request that the caller chooses, whatever the class.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// The method keeps the width that the C caller gave it. Only its low 8 bits are sent.
    pub method: u32,
    pub attribute: u32,
    pub modifier: u32,
    /// The timeout of each try. With 0, the port's timeout is used.
    pub timeout_ms: i32,
}

impl Operation {
    pub fn new(method: impl Into<u32>, attribute: u32, modifier: u32, timeout_ms: u32) -> Self {
        Self { method: method.into(), attribute, modifier, timeout_ms: timeout_ms as i32 }
    }

    fn request(self, class: Class) -> Request {
        let request = Request::new(class, self.method as u8, self.attribute, self.modifier);
        Request { timeout_ms: self.timeout_ms, ..request }
    }
}

/// Makes an SMP, which goes by LID or by directed route as the address says. It sets the address's
/// QP and SL to 0, because SMPs have no others.
pub fn smp(to: &mut PortId, operation: Operation, m_key: u64) -> Request {
    (to.qp, to.sl) = (0, 0);
    let class = if to.is_directed() { Class::DIRECTED_SMP } else { Class::SMP };
    Request { key: m_key, ..operation.request(class) }
}

/// Makes a congestion control request, and points the address at QP 1.
pub fn congestion(to: &mut PortId, operation: Operation, cc_key: u64) -> Request {
    aim_at_qp1(to);
    Request { key: cc_key, ..operation.request(Class::CONGESTION) }
}

/// Returns how many bytes a congestion control attribute has in a MAD.
pub fn congestion_data_size(attribute: u32) -> usize {
    Class::CONGESTION.data_area(attribute).len()
}

/// Points the address at QP 1, even if an earlier redirect left another QP in it. The C library
/// does so in most classes.
fn aim_at_qp1(to: &mut PortId) {
    to.qp = 1;
    to.default_to_qp1();
}
