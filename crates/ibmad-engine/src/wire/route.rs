//! The address that the kernel needs to send a MAD, or reports for one that arrived.

use super::{Class, Redirect};
use crate::address::{Gid, PERMISSIVE_LID, PortId};
use crate::error::{Error, Result};

/// A LID, with a GID if there is a global route header.
pub type Peer = (u16, Option<Gid>);

/// `ib_mad_addr_t`. Byte arrays hold numbers in network order. It is packed so that it can be
/// changed in place in a program's unaligned buffer.
#[repr(C, packed)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub qp: [u8; 4],
    pub qkey: [u8; 4],
    pub lid: [u8; 2],
    pub sl: u8,
    pub path_bits: u8,
    pub grh_present: u8,
    pub gid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub gid: Gid,
    pub flow_label: [u8; 4],
    pub pkey_index: u16,
    pub reserved: [u8; 6],
}

impl Route {
    /// Points the route at `to`. Members for which a `PortId` has no value stay as they are.
    #[inline]
    pub fn aim(&mut self, class: Class, to: &PortId) -> Result<()> {
        if to.lid > PERMISSIVE_LID.into() {
            return Err(Error::Invalid);
        }
        let lid = to.lid as u16;
        match class {
            Class::SMP => self.set(lid, to.qp, 0, 0),
            Class::DIRECTED_SMP if to.lid > 0 && to.path.source_lid != PERMISSIVE_LID => {
                self.set(lid, 0, 0, 0)
            }
            Class::DIRECTED_SMP => self.set(PERMISSIVE_LID, 0, 0, 0),
            _ => self.set(lid, to.qp, to.sl, to.qkey),
        }
        self.pkey_index = if class.is_smp() { 0 } else { to.pkey_index as u16 };
        self.grh_present = (to.grh_present != 0 && !class.is_smp()).into();
        if self.grh_present != 0 {
            (self.gid, self.hop_limit) = (to.gid, u8::MAX);
            (self.traffic_class, self.flow_label) = (0, [0; 4]);
        }
        Ok(())
    }

    #[inline]
    pub fn set(&mut self, lid: u16, qp: u32, sl: u8, qkey: u32) {
        (self.lid, self.qp, self.sl, self.qkey) =
            (lid.to_be_bytes(), qp.to_be_bytes(), sl, qkey.to_be_bytes());
    }

    /// Returns the way back to the sender of a MAD of `class` that came by this route.
    pub fn reversed(mut self, class: Class) -> Self {
        let mut sender = self.port_id();
        super::response::fill_in_qp(&mut sender, class);
        (self.qp, self.qkey) = (sender.qp.to_be_bytes(), sender.qkey.to_be_bytes());
        self
    }

    pub fn redirect(&mut self, to: &Redirect) {
        self.set(to.lid, to.qp, to.sl, to.qkey);
    }

    /// Adds a global route header for the GID that the route has already.
    pub fn add_grh(&mut self) {
        (self.grh_present, self.hop_limit) = (1, u8::MAX);
    }

    pub fn peer(&self) -> Peer {
        (u16::from_be_bytes(self.lid), (self.grh_present != 0).then_some(self.gid))
    }

    /// Says whether two routes lead to the same peer. It compares GIDs where both have one, since
    /// over Ethernet and behind routers the LID says nothing.
    pub fn has_peer_of(&self, other: &Self) -> bool {
        match (self.peer(), other.peer()) {
            ((_, Some(gid)), (_, Some(other))) => gid == other,
            ((lid, _), (other, _)) => lid == other,
        }
    }

    pub fn port_id(&self) -> PortId {
        PortId {
            grh_present: self.grh_present.into(),
            gid: if self.grh_present != 0 { self.gid } else { [0; 16] },
            qp: u32::from_be_bytes(self.qp),
            qkey: u32::from_be_bytes(self.qkey),
            sl: self.sl,
            pkey_index: self.pkey_index.into(),
            ..PortId::at(u16::from_be_bytes(self.lid))
        }
    }
}
