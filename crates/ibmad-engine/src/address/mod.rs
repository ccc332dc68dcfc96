//! The address that a MAD is sent to: a LID, a GID or a directed route.
//!
//! The structs have the layout of their C counterparts in `mad.h`.

mod spelling;

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::error::{Error, Result};

pub type Gid = [u8; 16];

/// Every port accepts the permissive LID. As the source or destination LID of a directed route, it
/// says that no LID-routed part lies at that end.
pub const PERMISSIVE_LID: u16 = 0xffff;
pub const DEFAULT_QKEY: u32 = 0x8001_0000;
/// The number of entries in a directed route. Entry 0 is not a hop, so a route has at most 63 hops.
pub const PATH_ENTRIES: usize = 64;

pub fn is_unicast(lid: i64) -> bool {
    (1..0xc000).contains(&lid)
}

/// A directed route, which lists the port that an SMP leaves by at each hop. In C it is
/// `ib_dr_path_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrPath {
    pub hop_count: i32,
    pub ports: [u8; PATH_ENTRIES],
    pub source_lid: u16,
    pub destination_lid: u16,
}

impl DrPath {
    pub const LOCAL: Self =
        Self { hop_count: 0, ports: [0; PATH_ENTRIES], source_lid: 0, destination_lid: 0 };

    pub fn hops(&self) -> Result<usize> {
        usize::try_from(self.hop_count)
            .ok()
            .filter(|&hops| hops < PATH_ENTRIES)
            .ok_or(Error::Invalid)
    }

    /// Reads the route from text such as `0,1,12`. A LID of 0 stands for the permissive LID.
    ///
    /// After a failure the hop count is -1, so that the path cannot be sent by mistake.
    pub fn parse(&mut self, text: &[u8], source_lid: i32, destination_lid: i32) -> Result<()> {
        self.hop_count = -1;
        // A negative LID is accepted, because some programs write the permissive LID as -1.
        let lid = |lid: i32| {
            (lid <= PERMISSIVE_LID.into()).then(|| or_permissive(lid as u16)).ok_or(Error::Invalid)
        };
        (self.source_lid, self.destination_lid) = (lid(source_lid)?, lid(destination_lid)?);

        let (mut ports, mut hop_count) = (self.ports, -1);
        for (index, port) in spelling::entries(text).enumerate() {
            *ports.get_mut(index).ok_or(Error::Invalid)? = port.ok_or(Error::Invalid)?;
            hop_count += 1;
        }
        (self.ports, self.hop_count) = (ports, hop_count);
        Ok(())
    }
}

pub fn or_permissive(lid: u16) -> u16 {
    if lid == 0 { PERMISSIVE_LID } else { lid }
}

impl fmt::Display for DrPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "slid {}; dlid {}; {}", self.source_lid, self.destination_lid, self.ports[0])?;
        let mut hops = self.ports[1..].iter().take(self.hop_count.max(0) as usize);
        hops.try_for_each(|port| write!(out, ",{port}"))
    }
}

/// The address of a port, with all that is needed to send it a MAD. In C it is `ib_portid_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortId {
    /// The LID is 0 if the port is reached by `path` alone.
    pub lid: i32,
    pub path: DrPath,
    pub grh_present: i32,
    pub gid: Gid,
    pub qp: u32,
    pub qkey: u32,
    pub sl: u8,
    pub pkey_index: u32,
}

impl PortId {
    /// The address of the local port, which is a directed route of no hops.
    pub const LOCAL: Self = Self {
        lid: 0,
        path: DrPath::LOCAL,
        grh_present: 0,
        gid: [0; 16],
        qp: 0,
        qkey: 0,
        sl: 0,
        pkey_index: 0,
    };

    pub fn at(lid: u16) -> Self {
        Self { lid: lid.into(), ..Self::LOCAL }
    }

    pub fn has_lid(&self) -> bool {
        self.lid > 0
    }

    pub fn is_directed(&self) -> bool {
        !self.has_lid()
            || self.path.source_lid == PERMISSIVE_LID
            || self.path.destination_lid == PERMISSIVE_LID
    }

    /// Sets the QP to 1, the general services QP, and the Q_Key to the default one. Each changes
    /// only if the caller left it 0.
    pub fn default_to_qp1(&mut self) {
        if self.qp == 0 {
            self.qp = 1;
        }
        if self.qkey == 0 {
            self.qkey = DEFAULT_QKEY;
        }
    }

    /// Returns the last entry but one of a directed route, or 0 for a route of no hops, as
    /// `portid2portnum` does in the C library. Fails for an address with a LID.
    pub fn port_number(&self) -> Result<u8> {
        match self.path.hops() {
            _ if self.has_lid() => Err(Error::Invalid),
            Ok(0) => Ok(0),
            hops => Ok(self.path.ports[hops? - 1]),
        }
    }
}

impl fmt::Display for PortId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.has_lid() {
            write!(out, "Lid {}", self.lid)?;
            if self.grh_present != 0 {
                let gid = Ipv6Addr::from(self.gid);
                match gid.to_bits() {
                    // The C library prints GIDs with `inet_ntop`, which writes this range in the
                    // old IPv4-compatible form. Rust's `Ipv6Addr` does not.
                    low @ 0x1_0000..=0xffff_ffff => {
                        write!(out, " Gid ::{}", Ipv4Addr::from_bits(low as u32))?
                    }
                    _ => write!(out, " Gid {gid}")?,
                }
            }
            if self.path.hop_count == 0 {
                return Ok(());
            }
            out.write_str(" ")?;
        }
        write!(out, "DR path {}", self.path)
    }
}

pub fn parse_gid(text: &[u8]) -> Result<Gid> {
    let text = std::str::from_utf8(text).map_err(|_| Error::Invalid)?;
    Ok(text.trim().parse::<Ipv6Addr>().map_err(|_| Error::Invalid)?.octets())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hops(text: &str) -> Result<Vec<u8>> {
        let mut path = DrPath::LOCAL;
        let parsed = path.parse(text.as_bytes(), 0, 0);
        assert_eq!(parsed.is_err(), path.hop_count == -1);
        Ok(path.ports[..=path.hops()?].to_vec())
    }

    #[test]
    fn routes_are_read_as_people_type_them() {
        let pasted = ["0,1,12 Attr 0x11:0", "(DR path slid 0; dlid 0; 0,1,12)", "[0, 1, 12]"];
        let typed = ["0,1,12", " 0, 1 ,\t12\n", "+0,01,012", "0,1,12,", "0,1,12, ", ",1,12"];
        for text in typed.into_iter().chain(pasted).chain(["0,\u{a0}1,12\u{a0}", "0,1,12,\u{a0}"]) {
            assert_eq!(hops(text), Ok(vec![0, 1, 12]), "{text:?}");
        }
    }

    #[test]
    fn a_route_that_would_reach_another_port_is_refused() {
        for text in ["", "x", "0.1.3", "0,257", "0,x", "0,,1", "0,-1", "0,0x10", "0,1 2", "0,1,,"] {
            assert_eq!(hops(text), Err(Error::Invalid), "{text:?}");
        }
        assert_eq!(hops(&"1,".repeat(64)).unwrap().len(), 64);
        assert_eq!(hops(&"1,".repeat(65)), Err(Error::Invalid));
    }

    #[test]
    fn a_printed_address_parses_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut address = PortId::at(rng.u16(1..));
            address.path.hop_count = rng.i32(1..64);
            rng.fill(&mut address.path.ports[..=address.path.hop_count as usize]);
            (address.path.source_lid, address.path.destination_lid) = (7, 9);
            address.grh_present = 1;
            rng.fill(&mut address.gid[rng.clone().usize(..16)..]);

            let printed = address.to_string();
            let words: Vec<&str> = printed.split(' ').collect();
            let mut path = DrPath::LOCAL;
            path.parse(words[words.len() - 1].as_bytes(), 7, 9).unwrap();
            assert_eq!(path, address.path);
            assert_eq!(parse_gid(words[3].to_uppercase().as_bytes()), Ok(address.gid));
        }
    }

    #[test]
    fn any_text_gives_a_sendable_route_or_an_error() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let text: Vec<u8> =
                (0..rng.usize(..9)).map(|_| *rng.choice(b"0129,, +-x:\xff").unwrap()).collect();
            let mut path = DrPath::LOCAL;
            assert_eq!(path.parse(&text, 0, 0).is_ok(), path.hops().is_ok());
            assert!(parse_gid(&text).is_err() || text.contains(&b':'));
        }
    }
}
