//! What follows from a port's own kind and P_Key table for the requests of `madx.h`.

use crate::error::Result;
use crate::field::IB_NODE_BASE_VERS_F;
use crate::time::{Micros, SECOND, Time};
use crate::transport::PortAttributes;
use crate::wire::BaseVersion;

/// How long a reading of the P_Key table serves, since it takes a file in sysfs for each entry.
const PKEY_LIFETIME: Micros = 10 * SECOND;

/// The tries of a request for a table on Omni-Path, unless the program has set them.
///
/// opa-fm sends a lost segment again only after 4.2 to 5.4 s, and drops a repeated request
/// meanwhile (`sa_send_multi` and `pa_send_multi`). A request waits for a first or a next segment
/// for its tries times its timeout, and this many outlast opa-fm at the default timeout of a
/// second.
pub const OMNI_PATH_TABLE_TRIES: u32 = 7;

/// The kind of fabric that a port belongs to. The numbers are those of `enum madx_link`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkLayer {
    InfiniBand = 1,
    Ethernet = 2,
    OmniPath = 3,
}

impl LinkLayer {
    pub const ALL: [Self; 3] = [Self::InfiniBand, Self::Ethernet, Self::OmniPath];

    /// The kernel calls an Omni-Path port InfiniBand, and only the port's own NodeInfo tells the
    /// two apart (`port_is_opa` in libopamgt).
    pub fn from_node_info(info: &[u8]) -> Self {
        let is_omni_path = IB_NODE_BASE_VERS_F.get(info) == BaseVersion::OmniPath as u32;
        if is_omni_path { Self::OmniPath } else { Self::InfiniBand }
    }
}

/// Returns where the P_Key table has the management partition: at 0xffff, or for a limited member
/// at 0x7fff, with which it may still ask the SA (`opamgt_sa.c` in libopamgt).
pub fn management_pkey_index(port: &PortAttributes) -> Option<u16> {
    port.full_pkey_index.or(port.limited_pkey_index)
}

/// The P_Key index of a request whose address names none: that of the management partition on
/// Omni-Path, whose index 0 belongs to applications, and 0 on any other fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DefaultPkey {
    pub index: u16,
    /// When the table must be read again, because a subnet manager may have changed it.
    pub expiry: Time,
}

impl DefaultPkey {
    /// `link_layer` costs an SMP. It is called only where the answer makes a difference, and so not
    /// on most InfiniBand ports.
    pub fn choose(
        now: Time,
        port: &PortAttributes,
        link_layer: impl FnOnce() -> Result<LinkLayer>,
    ) -> Self {
        let for_good = Self { index: 0, expiry: Time::NEVER };
        let for_now = |index| Self { index, expiry: now + PKEY_LIFETIME };
        match management_pkey_index(port) {
            _ if port.full_pkey_index == Some(0) => for_good,
            None | Some(0) => for_now(0),
            Some(index) => match link_layer() {
                Ok(LinkLayer::OmniPath) => for_now(index),
                Ok(LinkLayer::InfiniBand | LinkLayer::Ethernet) => for_good,
                Err(_) => for_now(0),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn only_omni_path_looks_for_the_management_partition_and_prefers_full_membership() {
        let (omni_path, infiniband) =
            (Some(Ok(LinkLayer::OmniPath)), Some(Ok(LinkLayer::InfiniBand)));
        let (soon, never) = (Time(10 * SECOND), Time::NEVER);
        for (full_pkey_index, limited_pkey_index, link_layer, index, expiry) in [
            (Some(2), Some(1), omni_path, 2, soon),
            (None, Some(1), omni_path, 1, soon),
            (None, Some(1), infiniband, 0, never),
            (Some(2), None, Some(Err(Error::Silence)), 0, soon),
            (Some(0), Some(1), None, 0, never),
            (None, Some(0), None, 0, soon),
            (None, None, None, 0, soon),
        ] {
            let port = PortAttributes { full_pkey_index, limited_pkey_index, ..Default::default() };
            let chosen =
                DefaultPkey::choose(Time(0), &port, || link_layer.expect("it is not asked"));
            assert_eq!(chosen, DefaultPkey { index, expiry }, "{port:?}");
        }
    }
}
