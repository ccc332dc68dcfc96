//! Which requests a server takes.

use crate::error::{Error, Result};
use crate::memory::try_concat;
use crate::wire::{BaseVersion, Class, Mad, Served, method, status};

/// `struct madx_route`: a kind of request that the program wants. Attribute 0 means any.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Selector {
    pub method: u32,
    pub attribute: u32,
}

impl Selector {
    /// Returns the request's method and the method of the ACKs for its answer. A server must claim
    /// both, since the kernel routes ACKs by method too (`find_mad_agent` in Linux's `mad.c`).
    fn methods(&self) -> [u8; 2] {
        match self.method as u8 {
            method::SET => [method::SET, method::GET],
            method::GET_TRACE_TABLE => [method::GET_TRACE_TABLE, method::GET_TABLE],
            method => [method; 2],
        }
    }

    fn is_valid(&self) -> bool {
        (1..method::RESPONSE.into()).contains(&self.method)
            && self.method != u32::from(method::TRAP_REPRESS)
            && self.attribute <= u16::MAX.into()
    }
}

pub struct Selection {
    pub class: Class,
    /// What the server's agent is registered for.
    pub served: Served,
    selectors: Vec<Selector>,
}

impl Selection {
    pub fn new(
        version: BaseVersion,
        class: Class,
        oui: u32,
        selectors: &[Selector],
    ) -> Result<Self> {
        let oui = if class.is_vendor_range2() { oui } else { 0 };
        if !class.can_be_registered()
            || oui >> 24 != 0
            || selectors.is_empty()
            || !selectors.iter().all(Selector::is_valid)
        {
            return Err(Error::Invalid);
        }
        let claimed = if class.has_rmpp() { 2 } else { 1 };
        let methods = selectors.iter().flat_map(|it| it.methods().into_iter().take(claimed));
        let served = Served::new(methods, oui, version);
        Ok(Self { class, served, selectors: try_concat(&[selectors])? })
    }

    /// Returns the status with which to refuse a request, or None if the program wants it.
    pub fn refusal(&self, request: &Mad) -> Option<u16> {
        let is_selected = self.selectors.iter().any(|selector| {
            selector.method == u32::from(request.method())
                && [0, request.attribute()].contains(&selector.attribute)
        });
        if request.base_version() != self.served.base_version {
            return Some(status::BAD_VERSION);
        }
        (!is_selected || request.oui() != self.served.oui).then_some(status::UNSUPPORTED_ATTRIBUTE)
    }
}
