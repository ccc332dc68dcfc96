//! Builds requests in the vendor classes and in baseboard management. In these classes the method
//! decides whether a call waits for a reply.

use super::{Operation, aim_at_qp1};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::wire::{Class, Request, method};

pub const BASEBOARD_DATA_SIZE: usize = Class::BASEBOARD.data_size();

/// A class in one of the two vendor ranges.
#[derive(Clone, Copy, Debug)]
pub struct VendorClass(Class);

impl VendorClass {
    pub fn new(number: u32) -> Result<Self> {
        let class = Class::try_from(number as i32)?;
        let is_vendors = class.is_vendor_range1() || class.is_vendor_range2();
        if is_vendors { Ok(Self(class)) } else { Err(Error::Invalid) }
    }

    pub fn data_size(self) -> usize {
        self.0.data_size()
    }

    pub fn has_oui(self) -> bool {
        self.0.is_vendor_range2()
    }

    /// Returns the request for an operation and points `to` at QP 1. Returns `None` if `to` has no
    /// LID.
    pub fn request(self, to: &mut PortId, operation: Operation, oui: u32) -> Option<Request> {
        request(self.0, to, operation).map(|request| Request { oui, ..request })
    }
}

/// Returns a baseboard management request and points `to` at QP 1. Returns `None` if `to` has no
/// LID.
pub fn baseboard(to: &mut PortId, operation: Operation, b_key: u64) -> Option<Request> {
    request(Class::BASEBOARD, to, operation).map(|request| Request { key: b_key, ..request })
}

/// Returns whether a call with this operation waits for a reply.
pub fn is_answered(operation: Operation) -> bool {
    matches!(u8::try_from(operation.method), Ok(method::GET | method::SET | method::TRAP))
}

/// Builds the request for either kind of class. The operation's timeout is used only if the call
/// waits for a reply.
fn request(class: Class, to: &mut PortId, operation: Operation) -> Option<Request> {
    to.has_lid().then(|| {
        aim_at_qp1(to);
        let timeout_ms = if is_answered(operation) { operation.timeout_ms } else { 0 };
        Operation { timeout_ms, ..operation }.request(class)
    })
}
