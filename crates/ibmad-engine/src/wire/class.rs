//! Management classes, and what differs between them.

use std::ops::Range;

use super::{COMMON_HEADER, MAD_SIZE};
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(pub u8);

impl Class {
    pub const SMP: Self = Self(0x01);
    pub const DIRECTED_SMP: Self = Self(0x81);
    pub const SA: Self = Self(0x03);
    pub const PERFORMANCE: Self = Self(0x04);
    pub const BASEBOARD: Self = Self(0x05);
    pub const DEVICE: Self = Self(0x06);
    pub const CONGESTION: Self = Self(0x21);
    /// Omni-Path's Performance Administrator.
    pub const PERFORMANCE_ADMIN: Self = Self(0x32);

    const CONGESTION_LOG: u32 = 0x13;

    pub fn is_smp(self) -> bool {
        self == Self::SMP || self == Self::DIRECTED_SMP
    }

    pub const fn is_vendor_range1(self) -> bool {
        matches!(self.0, 0x09..=0x0f)
    }

    pub const fn is_vendor_range2(self) -> bool {
        matches!(self.0, 0x30..=0x4f)
    }

    /// Says whether the class may use RMPP (`ib_is_mad_class_rmpp` in Linux's `mad.c`). Classes
    /// that cannot be registered are left out.
    pub fn has_rmpp(self) -> bool {
        self == Self::SA || self == Self::DEVICE || self.is_vendor_range2()
    }

    pub fn can_be_registered(self) -> bool {
        matches!(self.0, 0x01 | 0x03..=0x06 | 0x09..=0x0f | 0x21 | 0x30..=0x4f | 0x81)
    }

    /// Returns the RMPP version of the client that a port is opened with. As in the C library, the
    /// kernel does RMPP only for the SA's.
    pub fn usual_rmpp_version(self) -> u8 {
        (self == Self::SA).into()
    }

    pub fn version(self) -> u8 {
        if self == Self::SA || self == Self::CONGESTION { 2 } else { 1 }
    }

    /// Returns how many bytes of headers come before the data of an InfiniBand MAD
    /// (`ib_get_mad_data_offset` in Linux's `mad.c`).
    pub const fn data_offset(self) -> usize {
        match self {
            Self::SA => 56,
            _ if self.is_vendor_range1() => COMMON_HEADER,
            _ if self.is_vendor_range2() => 40,
            _ => 64,
        }
    }

    /// Returns where an InfiniBand MAD holds an attribute.
    pub const fn data_area(self, attribute: u32) -> Range<usize> {
        match self {
            Self::SMP | Self::DIRECTED_SMP => 64..128,
            Self::CONGESTION if attribute == Self::CONGESTION_LOG => 32..MAD_SIZE,
            _ => self.data_offset()..MAD_SIZE,
        }
    }

    /// Returns the length of the data area, for all attributes but the congestion log.
    pub const fn data_size(self) -> usize {
        let area = self.data_area(0);
        area.end - area.start
    }
}

impl TryFrom<i32> for Class {
    type Error = Error;

    fn try_from(number: i32) -> Result<Self, Error> {
        u8::try_from(number).map(Self).map_err(|_| Error::Invalid)
    }
}
