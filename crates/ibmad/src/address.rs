//! Where a request goes: along a directed route, or to a LID.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::str::FromStr;
use std::sync::Arc;

use ibmad_engine::address::{DrPath, PATH_ENTRIES, PortId, is_unicast};

use crate::{Error, ErrorKind, Result};

/// A directed route: the port by which an SMP leaves each node, beginning with the local one.
///
/// It works without a subnet manager. Its text is that of the InfiniBand tools, with a leading 0.
///
/// ```
/// let route: ibmad::Route = "0, 1".parse()?;
/// assert_eq!(route.through(7).unwrap().to_string(), "0,1,7");
/// # Ok::<(), ibmad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route(Arc<[u8]>);

impl Route {
    /// Returns the route of no hops, which leads to the local port.
    pub fn local() -> Self {
        Self(Arc::new([]))
    }

    /// Returns the port numbers, without the leading 0.
    pub fn hops(&self) -> &[u8] {
        &self.0
    }

    /// Returns the route that goes on through `port`, or none if that would exceed the 63 hops that
    /// an SMP has room for.
    pub fn through(&self, port: u8) -> Option<Self> {
        let hops = self.0.iter().copied().chain([port]);
        (self.0.len() + 1 < PATH_ENTRIES).then(|| Self(hops.collect()))
    }

    pub(crate) fn from_engine(path: &DrPath) -> Option<Self> {
        Some(Self(path.ports[1..=path.hops().ok()?].into()))
    }
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut path = DrPath::LOCAL;
        // The first entry is no hop, so "1,3" would silently lead elsewhere than "0,1,3".
        let is_route = path.parse(text.as_bytes(), 0, 0).is_ok() && path.ports[0] == 0;
        Self::from_engine(&path).filter(|_| is_route).ok_or_else(|| {
            let form = "0 and then up to 63 port numbers, with commas, such as 0,1,3";
            Error::new(
                ErrorKind::Invalid,
                format!("{text:?} is not a directed route: write {form}"),
            )
        })
    }
}

impl Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("0")?;
        self.0.iter().try_for_each(|port| write!(out, ",{port}"))
    }
}

/// The way to a port by its LID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Path {
    /// The destination's LID.
    pub lid: u16,
    /// The service level. Some routing engines need the one that a
    /// [`PathRecord`](crate::PathRecord) gives. SMPs have none.
    pub sl: u8,
    /// The destination's GID. It is sent in a global route header (GRH) only where the local port
    /// refuses packets without one, as some virtual functions do.
    pub gid: Option<Ipv6Addr>,
}

impl Path {
    /// Returns the path to a LID on service level 0.
    pub fn new(lid: u16) -> Self {
        Self { lid, sl: 0, gid: None }
    }
}

/// The destination of a request.
///
/// As text, `0` and anything with a comma is a route. Any other number, in decimal or with `0x`, is
/// a LID.
///
/// ```
/// use ibmad::{Address, Path};
///
/// assert_eq!("0x1F".parse(), Ok(Address::Lid(Path::new(31))));
/// assert!(matches!("0,1,3".parse(), Ok(Address::Route(_))));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// A directed route, which only subnet management can use.
    Route(Route),
    /// A LID.
    Lid(Path),
}

impl Address {
    pub(crate) fn to_engine(&self, pkey_index: u16, with_grh: bool) -> PortId {
        let mut to = PortId { pkey_index: pkey_index.into(), ..PortId::LOCAL };
        match self {
            Self::Route(route) => {
                to.path.hop_count = route.hops().len() as i32;
                to.path.ports[1..=route.hops().len()].copy_from_slice(route.hops());
            }
            Self::Lid(path) => {
                (to.lid, to.sl) = (path.lid.into(), path.sl);
                if let Some(gid) = path.gid.filter(|_| with_grh) {
                    (to.grh_present, to.gid) = (1, gid.octets());
                }
            }
        }
        to
    }
}

impl From<Route> for Address {
    fn from(route: Route) -> Self {
        Self::Route(route)
    }
}

impl From<&Route> for Address {
    fn from(route: &Route) -> Self {
        Self::Route(route.clone())
    }
}

impl From<Path> for Address {
    fn from(path: Path) -> Self {
        Self::Lid(path)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.trim().to_ascii_lowercase();
        if number == "0" || number.contains(',') {
            return text.parse().map(Self::Route);
        }
        let lid = match number.strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16),
            None => number.parse(),
        };
        lid.ok().and_then(unicast).map(|lid| Path::new(lid).into()).ok_or_else(|| {
            let forms = "a LID from 1 to 49151, or a directed route such as 0,1,3";
            Error::new(ErrorKind::Invalid, format!("{text:?} is not an address: write {forms}"))
        })
    }
}

impl Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Route(route) => write!(out, "route {route}"),
            Self::Lid(path) => write!(out, "LID {}", path.lid),
        }
    }
}

/// A port that no subnet manager has set up shows the LID 0 or 0xffff.
pub(crate) fn unicast(lid: u16) -> Option<u16> {
    is_unicast(lid.into()).then_some(lid)
}

pub(crate) fn gid(subnet_prefix: u64, guid: u64) -> Ipv6Addr {
    Ipv6Addr::from_bits(u128::from(subnet_prefix) << 64 | u128::from(guid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        for text in ["26", " 26\n", "026", "0x1a", "0X1A", "\u{a0}0x001a"] {
            assert_eq!(text.parse(), Ok(Address::Lid(Path::new(26))), "{text:?}");
        }
        for text in ["0,1,12", " 0, 1 ,12\r\n", "0,1,12,", "[0, 1, 12]"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), "route 0,1,12", "{text:?}");
        }
        assert_eq!(" 0 ".parse(), Ok(Address::Route(Route::local())));
    }

    #[test]
    fn text_that_could_lead_to_another_port_is_refused() {
        for text in ["", "1a", "0x", "0x0", "49152", "65535", "-1", "1,3", "0,256", "0.1.3", "1 2"]
        {
            let error = text.parse::<Address>().unwrap_err();
            assert!(error.to_string().starts_with(&format!("{text:?} is not a")), "{error}");
        }
    }

    #[test]
    fn a_route_has_at_most_63_hops() {
        let longest =
            std::iter::successors(Some(Route::local()), |it| it.through(9)).last().unwrap();
        assert_eq!(longest.hops(), [9; 63]);
        assert_eq!(longest.to_string().parse(), Ok(longest.clone()));
        assert_eq!(Address::from(longest).to_engine(0, false).path.ports[63], 9);
    }
}
