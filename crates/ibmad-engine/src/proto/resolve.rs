//! The parts of finding an address that need no I/O: reading the address from text, and taking LIDs
//! and GIDs from the local port's NodeInfo and PortInfo.

use crate::address::{DrPath, Gid, PortId, is_unicast, parse_gid};
use crate::error::{Error, Result};
use crate::field::*;

const DEFAULT_PREFIX: u64 = 0xfe80 << 48;
/// The ways in which an address can be written, in the order of `enum MAD_DEST` in `mad.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Lid,
    Route,
    Guid,
    LidThenRoute,
    Gid,
}

/// The question that the fabric must still answer after an address has been read from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The port with this GUID must be found. `None` stands for the GUID in the GID that the
    /// address already holds.
    Guid(Option<u64>),
    /// The port with this GID must be found.
    Gid(Gid),
    /// The local port's LID must be found. This directed route starts after a LID-routed part, so
    /// replies need that LID to find their way back.
    SourceLid(DrPath),
}

impl Notation {
    pub fn with_number(number: u32) -> Option<Self> {
        [Self::Lid, Self::Route, Self::Guid, Self::LidThenRoute, Self::Gid]
            .get(number as usize)
            .copied()
    }

    /// Writes into `address` all that the text alone says. Returns the look-up that is needed to
    /// complete the address, if one is.
    pub fn read(self, text: &[u8], address: &mut PortId) -> Result<Option<Lookup>> {
        match self {
            Self::Lid => {
                (address.lid, _) = leading_lid(text)?;
                Ok(None)
            }
            Self::Route => address.path.parse(text, 0, 0).map(|()| None),
            Self::Guid => match leading_number(text) {
                (0, _) => Err(Error::Invalid),
                (guid, _) => Ok(Some(Lookup::Guid(Some(guid)))),
            },
            Self::LidThenRoute => {
                let ((lid, rest), mut path) = (leading_lid(text)?, DrPath::LOCAL);
                path.parse(rest.get(1..).unwrap_or_default(), 0, 0)?;
                address.lid = lid;
                Ok(Some(Lookup::SourceLid(path)))
            }
            Self::Gid => Ok(Some(Lookup::Gid(parse_gid(text)?))),
        }
    }
}

/// Returns the number that the text starts with, read as `strtoull` reads it in base 0, and the
/// rest of the text.
fn leading_number(text: &[u8]) -> (u64, &[u8]) {
    let spaces = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
    let (is_negative, unsigned) = match &text[spaces..] {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        rest => (false, rest),
    };
    let (radix, digits) = match unsigned {
        [b'0', b'x' | b'X', first, ..] if first.is_ascii_hexdigit() => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let values = digits.iter().map_while(|&byte| char::from(byte).to_digit(radix));
    let rest = match values.clone().count() {
        0 => text,
        count => &digits[count..],
    };
    let append =
        |number: u64, digit: u32| number.checked_mul(radix.into())?.checked_add(digit.into());
    match { values }.try_fold(0, append) {
        None => (u64::MAX, rest),
        Some(number) if is_negative => (number.wrapping_neg(), rest),
        Some(number) => (number, rest),
    }
}

fn leading_lid(text: &[u8]) -> Result<(i32, &[u8])> {
    let (lid, rest) = leading_number(text);
    if is_unicast(lid as i64) { Ok((lid as i32, rest)) } else { Err(Error::Invalid) }
}

pub struct LocalPort {
    pub lid: u16,
    pub sm_sl: u8,
    pub number: u8,
    pub gid: Gid,
}

impl LocalPort {
    pub fn parse(node_info: &[u8], port_info: &[u8]) -> Self {
        Self {
            lid: IB_PORT_LID_F.get(port_info) as u16,
            sm_sl: IB_PORT_SMSL_F.get(port_info) as u8,
            number: IB_NODE_LOCAL_PORT_F.get(node_info) as u8,
            gid: gid(IB_PORT_GID_PREFIX_F.get64(port_info), IB_NODE_PORT_GUID_F.get64(node_info)),
        }
    }
}

/// Returns the address of the subnet manager that a PortInfo names.
pub fn subnet_manager(port_info: &[u8]) -> Result<PortId> {
    match IB_PORT_SMLID_F.get(port_info) as u16 {
        lid if !is_unicast(lid.into()) => Err(Error::NoSubnetManager),
        lid => Ok(PortId { sl: IB_PORT_SMSL_F.get(port_info) as u8, ..PortId::at(lid) }),
    }
}

/// Returns the timeout for each query of a look-up.
///
/// The C library ignores the caller's timeout, so a program that works with it may pass -1, a
/// number of seconds, or less than its fabric needs. Only one above the port's is honoured.
pub fn timeout_ms(of_caller: i32, of_port: i32) -> i32 {
    if of_port < 0 { of_port } else { of_caller.max(of_port) }
}

/// Returns the local GID that a look-up by GUID puts into its path query as the source.
pub fn source_gid(node_info: &[u8]) -> Gid {
    gid(DEFAULT_PREFIX, IB_NODE_PORT_GUID_F.get64(node_info))
}

/// Returns the GID of the port with `guid`.
///
/// The subnet prefix is that of `known`, or the default prefix if that is 0. If `guid` is `None`,
/// the GUID is taken from `known` too.
pub fn destination_gid(known: &Gid, guid: Option<u64>) -> Gid {
    let prefix = match IB_GID_PREFIX_F.get64(known) {
        0 => DEFAULT_PREFIX,
        prefix => prefix,
    };
    gid(prefix, guid.unwrap_or(IB_GID_GUID_F.get64(known)))
}

fn gid(prefix: u64, guid: u64) -> Gid {
    (u128::from(prefix) << 64 | u128::from(guid)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(unsafe_code)]
    fn numbers_are_read_as_strtoull_reads_them() {
        let mut rng = fastrand::Rng::with_seed(3);
        let pieces = ["0", "0x", "0X", "7", "9", "f", "G", "-", "+", " ", "\x0b", ",", "ffffffff"];
        for _ in 0..50_000 {
            let text: String = (0..rng.usize(..6)).map(|_| rng.choice(pieces).unwrap()).collect();
            let terminated = std::ffi::CString::new(text.clone()).unwrap();
            let mut end = std::ptr::null_mut();
            // SAFETY: a `CString` ends with a zero byte.
            let number = unsafe { libc::strtoull(terminated.as_ptr(), &mut end, 0) };
            let rest = &text.as_bytes()[end.addr() - terminated.as_ptr().addr()..];
            assert_eq!(leading_number(text.as_bytes()), (number, rest), "{text:?}");
        }
    }

    #[test]
    fn a_look_up_never_gives_up_before_the_c_librarys() {
        let given = [-1, 0, 5, 100, 1000, 2000];
        assert_eq!(given.map(|ms| timeout_ms(ms, 1000)), [1000, 1000, 1000, 1000, 1000, 2000]);
        assert_eq!(given.map(|ms| timeout_ms(ms, -1)), [-1; 6]);
    }

    #[test]
    fn a_lid_may_be_followed_by_a_route() {
        let (mut address, mut path) = (PortId::LOCAL, DrPath::LOCAL);
        path.parse(b"0,4", 0, 0).unwrap();
        let lookup = Notation::LidThenRoute.read(b"0x10 0,4", &mut address);
        assert_eq!((lookup, address.lid), (Ok(Some(Lookup::SourceLid(path))), 16));
        assert_eq!(Notation::LidThenRoute.read(b"16", &mut address), Err(Error::Invalid));
    }
}
