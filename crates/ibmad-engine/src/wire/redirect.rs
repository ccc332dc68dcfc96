//! The new address in a reply whose status is "redirect".

use crate::address::PortId;
use crate::field::*;

/// How many redirects one request follows.
pub const MAX_REDIRECTS: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub lid: u16,
    pub qp: u32,
    pub qkey: u32,
    pub sl: u8,
}

impl Redirect {
    /// Reads a ClassPortInfo. One that names no LID redirects by GID alone, which is not followed.
    pub fn parse(class_port_info: &[u8]) -> Option<Self> {
        let redirect = Self {
            lid: IB_CPI_REDIRECT_LID_F.get(class_port_info) as u16,
            qp: IB_CPI_REDIRECT_QP_F.get(class_port_info),
            qkey: IB_CPI_REDIRECT_QKEY_F.get(class_port_info),
            sl: IB_CPI_REDIRECT_SL_F.get(class_port_info) as u8,
        };
        (redirect.lid != 0).then_some(redirect)
    }

    pub fn apply(&self, to: &mut PortId) {
        (to.lid, to.qp, to.qkey, to.sl) = (self.lid.into(), self.qp, self.qkey, self.sl);
    }
}
