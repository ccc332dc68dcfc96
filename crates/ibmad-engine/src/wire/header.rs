//! The header that all classes share.

use std::ops::{Deref, DerefMut, Range};

use super::{BaseVersion, Class, MAD_SIZE};
use crate::address::{DrPath, PATH_ENTRIES};
use crate::field::*;

pub mod method {
    pub const GET: u8 = 0x01;
    pub const SET: u8 = 0x02;
    pub const SEND: u8 = 0x03;
    pub const TRAP: u8 = 0x05;
    pub const TRAP_REPRESS: u8 = 0x07;
    pub const GET_TABLE: u8 = 0x12;
    pub const GET_TRACE_TABLE: u8 = 0x13;
    pub const GET_MULTI: u8 = 0x14;
    /// The bit that marks most responses.
    pub const RESPONSE: u8 = 0x80;

    /// Whether this method, or the response to it, is for a whole table.
    pub fn is_for_table(method: u8) -> bool {
        matches!(method & !RESPONSE, GET_TABLE | GET_TRACE_TABLE | GET_MULTI)
    }

    /// The method that answers `request`.
    pub fn answering(request: u8) -> u8 {
        match request {
            SET => GET | RESPONSE,
            TRAP => TRAP_REPRESS,
            other => other | RESPONSE,
        }
    }
}

pub mod status {
    pub const BUSY: u16 = 0x0001;
    pub const REDIRECT: u16 = 0x0002;
    pub const BAD_VERSION: u16 = 0x0004;
    pub const UNSUPPORTED_ATTRIBUTE: u16 = 0x000c;
    pub const TOO_MANY_RECORDS: u16 = 0x0400;
}

/// Where a directed SMP has its outward path, and the low 16 bits of its two LIDs.
pub(super) struct DirectedRoute {
    pub source_lid: usize,
    pub destination_lid: usize,
    pub path: usize,
}

impl DirectedRoute {
    /// The offsets are those of `struct ib_smp` and `struct opa_smp` in Linux.
    pub const fn of(version: BaseVersion) -> Self {
        match version {
            BaseVersion::InfiniBand => Self { source_lid: 32, destination_lid: 34, path: 128 },
            BaseVersion::OmniPath => Self { source_lid: 34, destination_lid: 38, path: 40 },
        }
    }
}

/// The bytes of an InfiniBand MAD, or the start of a longer message with all its headers.
#[repr(transparent)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mad(pub [u8; MAD_SIZE]);

impl Mad {
    pub const ZERO: Self = Self([0; MAD_SIZE]);

    /// Makes a MAD of as many of these bytes as fit, filled up with zeros.
    pub fn starting_with(bytes: &[u8]) -> Self {
        let (mut mad, len) = (Self::ZERO, bytes.len().min(MAD_SIZE));
        mad[..len].copy_from_slice(&bytes[..len]);
        mad
    }

    pub fn base_version(&self) -> BaseVersion {
        let is_omni_path = self[0] == BaseVersion::OmniPath as u8;
        if is_omni_path { BaseVersion::OmniPath } else { BaseVersion::InfiniBand }
    }

    pub fn class(&self) -> Class {
        Class(self[1])
    }

    /// Returns the method, with its response bit.
    pub fn method(&self) -> u8 {
        self[3]
    }

    pub fn set_method(&mut self, method: u8) {
        self[3] = method;
    }

    /// Returns the status, without the direction bit that a directed-route SMP has in its place.
    pub fn status(&self) -> u16 {
        match self.class() {
            Class::DIRECTED_SMP => IB_DRSMP_STATUS_F.get(&self.0) as u16,
            _ => IB_MAD_STATUS_F.get(&self.0) as u16,
        }
    }

    pub fn tid(&self) -> u64 {
        IB_MAD_TRID_F.get64(&self.0)
    }

    pub fn set_tid(&mut self, tid: u64) {
        IB_MAD_TRID_F.set64(&mut self.0, tid);
    }

    pub fn attribute(&self) -> u32 {
        IB_MAD_ATTRID_F.get(&self.0)
    }

    pub fn modifier(&self) -> u32 {
        IB_MAD_ATTRMOD_F.get(&self.0)
    }

    /// Returns the OUI of a MAD in vendor range 2, and 0 in any other class.
    pub fn oui(&self) -> u32 {
        if self.class().is_vendor_range2() { IB_VEND2_OUI_F.get(self) } else { 0 }
    }

    pub fn has_sa_header(&self) -> bool {
        self.base_version().has_sa_header(self.class())
    }

    /// How many bytes of headers come before the data.
    pub fn data_offset(&self) -> usize {
        self.base_version().data_offset(self.class())
    }

    /// Where the longest MAD of this kind holds its attribute.
    pub fn data_area(&self) -> Range<usize> {
        self.base_version().data_area(self.class(), self.attribute())
    }

    /// The outward route of a directed SMP.
    pub fn directed_path(&self) -> Option<DrPath> {
        (self.class() == Class::DIRECTED_SMP).then(|| {
            let (at, mut ports) = (DirectedRoute::of(self.base_version()), DrPath::LOCAL.ports);
            let lid = |at: usize| u16::from_be_bytes([self[at], self[at + 1]]);
            ports.copy_from_slice(&self[at.path..][..PATH_ENTRIES]);
            DrPath {
                hop_count: IB_DRSMP_HOPCNT_F.get(self) as i32,
                ports,
                source_lid: lid(at.source_lid),
                destination_lid: lid(at.destination_lid),
            }
        })
    }

    /// Says whether this request changes nothing at its peer. The table methods count only in the
    /// SA's class, since a vendor may give the same numbers any meaning.
    pub fn is_read(&self) -> bool {
        let is_table = self.class() == Class::SA && method::is_for_table(self.method());
        !self.is_response() && (self.method() == method::GET || is_table)
    }

    /// Says whether this is a request of `ibping`, with any OUI, or the ping of `ibsysstat`.
    pub fn is_ping(&self) -> bool {
        const OPENIB: u32 = 0x1405;
        matches!(
            (self.class().0, self.oui(), self.attribute()),
            (0x32, _, 0) | (0x33, OPENIB, 0x10)
        )
    }

    /// Says whether the kernel takes this MAD for a response (`ib_response_mad` in Linux's
    /// `mad.c`).
    pub fn is_response(&self) -> bool {
        self.method() & method::RESPONSE != 0
            || self.method() == method::TRAP_REPRESS
            || (self.class() == Class::BASEBOARD && self.modifier() & 1 != 0)
    }
}

impl Deref for Mad {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Mad {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
