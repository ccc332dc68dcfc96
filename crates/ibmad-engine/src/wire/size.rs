//! How long a MAD is, and where its data lies. No other file knows these sizes.

use std::ops::Range;

use super::Class;

/// The size of an InfiniBand MAD, which is the only kind that the calls of `mad.h` know.
pub const MAD_SIZE: usize = 256;
/// The size of the header that all classes share.
pub const COMMON_HEADER: usize = 24;

/// An Omni-Path MAD is sent with as many of these zeros as make its length a multiple of 8, as
/// libopamgt and the hfi1 driver send theirs (`opamgt.c`).
pub const PADDING: [u8; 8] = [0; 8];

/// Byte 0 of a MAD. Both kinds can pass through one Omni-Path port (`ib_create_send_mad` in
/// Linux's `mad.c`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseVersion {
    /// A MAD of this version always has [`MAD_SIZE`] bytes.
    InfiniBand = 1,
    /// A MAD of this version is as long as its data, up to 2,048 bytes.
    OmniPath = 0x80,
}

impl BaseVersion {
    pub const fn max_mad_size(self) -> usize {
        match self {
            Self::InfiniBand => MAD_SIZE,
            Self::OmniPath => 2048,
        }
    }

    /// Returns the length on the wire of a MAD whose headers and data take `used` bytes.
    pub fn padded(self, used: usize) -> usize {
        match self {
            Self::InfiniBand => MAD_SIZE,
            // The kernel refuses a MAD that is too short for an RMPP header (`ib_umad_write` in
            // Linux's `user_mad.c`).
            Self::OmniPath => used.max(super::rmpp::BYTES.end).next_multiple_of(PADDING.len()),
        }
    }

    pub fn class_version(self, class: Class) -> u8 {
        match self {
            Self::InfiniBand => class.version(),
            Self::OmniPath => 0x80,
        }
    }

    /// Says whether the class has SM_Key, AttributeOffset and a component mask in its header.
    pub fn has_sa_header(self, class: Class) -> bool {
        class == Class::SA || (self == Self::OmniPath && class == Class::PERFORMANCE_ADMIN)
    }

    /// Returns how many bytes of headers come before the data.
    pub fn data_offset(self, class: Class) -> usize {
        match (self, class) {
            _ if self.has_sa_header(class) => Class::SA.data_offset(),
            // These offsets are those of `struct opa_smp` and `struct opa_pma_mad` in Linux.
            (Self::OmniPath, Class::SMP) => 32,
            (Self::OmniPath, Class::DIRECTED_SMP) => 176,
            (Self::OmniPath, Class::PERFORMANCE) => COMMON_HEADER,
            _ => class.data_offset(),
        }
    }

    /// Returns where a MAD of the greatest length holds an attribute.
    pub fn data_area(self, class: Class, attribute: u32) -> Range<usize> {
        match self {
            Self::InfiniBand => class.data_area(attribute),
            Self::OmniPath => self.data_offset(class)..self.max_mad_size(),
        }
    }
}
