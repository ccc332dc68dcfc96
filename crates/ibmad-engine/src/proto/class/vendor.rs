//! The vendor classes and baseboard management, where the method decides whether a reply comes.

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

    /// None for an address without a LID.
    pub fn request(self, to: &mut PortId, operation: Operation, oui: u32) -> Option<Request> {
        request(self.0, to, operation).map(|request| Request { oui, ..request })
    }
}

/// None for an address without a LID.
pub fn baseboard(to: &mut PortId, operation: Operation, b_key: u64) -> Option<Request> {
    request(Class::BASEBOARD, to, operation).map(|request| Request { key: b_key, ..request })
}

/// Whether a call waits for a reply.
pub fn is_answered(operation: Operation) -> bool {
    matches!(u8::try_from(operation.method), Ok(method::GET | method::SET | method::TRAP))
}

/// The call's timeout counts only where it waits.
fn request(class: Class, to: &mut PortId, operation: Operation) -> Option<Request> {
    to.has_lid().then(|| {
        aim_at_qp1(to);
        let timeout_ms = if is_answered(operation) { operation.timeout_ms } else { 0 };
        Operation { timeout_ms, ..operation }.request(class)
    })
}
