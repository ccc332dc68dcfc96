//! Decodes a link's width, speed and data rate, which PortInfo spreads over several fields.

use std::ffi::CStr;

use crate::field::*;

/// These bits of PortInfo's two capability masks say which speed fields are valid
/// (`IB_PORT_EXTENDED_SPEEDS_SUP` and its neighbours in Linux's `ib_verbs.h`).
const HAS_EXTENDED_SPEEDS: u32 = 1 << 14;
const HAS_SECOND_MASK: u32 = 1 << 15;
const HAS_SECOND_EXTENDED_SPEEDS: u16 = 1 << 11;

const PORT_STATE_DOWN: u32 = 1;
/// This is the bit for FDR10 in the speed fields of Mellanox's ExtendedPortInfo.
const MELLANOX_FDR10: u32 = 1;

/// The speed of one lane, from the slowest to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speed {
    Sdr,
    Ddr,
    Qdr,
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

impl Speed {
    pub const ALL: [Self; 9] = {
        use Speed::*;
        [Sdr, Ddr, Qdr, Fdr10, Fdr, Edr, Hdr, Ndr, Xdr]
    };

    pub fn name(self) -> &'static CStr {
        [c"SDR", c"DDR", c"QDR", c"FDR10", c"FDR", c"EDR", c"HDR", c"NDR", c"XDR"][self as usize]
    }

    /// Returns the bit that stands for this speed in a set of speeds.
    pub const fn bit(self) -> u16 {
        1 << self as u16
    }

    /// Returns the data rate, which leaves out the line code: that is 8b/10b up to QDR, and
    /// 64b/66b for FDR's 14.0625 Gb/s. The other speeds are defined to give round data rates.
    pub fn bits_per_second(self, lanes: u8) -> u64 {
        let megabits = |of_lane: u64| of_lane * 1_000_000 * u64::from(lanes);
        match self {
            Self::Sdr => megabits(2_000),
            Self::Ddr => megabits(4_000),
            Self::Qdr => megabits(8_000),
            Self::Fdr10 => megabits(10_000),
            Self::Fdr => 14_062_500_000 * u64::from(lanes) * 64 / 66,
            Self::Edr => megabits(25_000),
            Self::Hdr => megabits(50_000),
            Self::Ndr => megabits(100_000),
            Self::Xdr => megabits(200_000),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub lanes: u8,
    pub speed: Speed,
}

/// A set of widths and a set of speeds. In both, a higher bit is a better choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    /// Bit `n` stands for a width of `n` lanes.
    pub widths: u16,
    /// See [`Speed::bit`].
    pub speeds: u16,
}

impl Modes {
    /// Returns the best width and the best speed that are in both `self` and `other`.
    pub fn best_with(self, other: Self) -> Option<Rate> {
        Some(Rate {
            lanes: (self.widths & other.widths).checked_ilog2()? as u8,
            speed: *Speed::ALL.get((self.speeds & other.speeds).checked_ilog2()? as usize)?,
        })
    }
}

/// Says which of PortInfo's speed fields are valid. A switch says so for all its ports in port 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    has_extended: bool,
    has_second_extended: bool,
}

impl Capabilities {
    pub fn new(mask: u32, mask2: u16) -> Self {
        Self {
            has_extended: mask & HAS_EXTENDED_SPEEDS != 0,
            has_second_extended: mask & HAS_SECOND_MASK != 0
                && mask2 & HAS_SECOND_EXTENDED_SPEEDS != 0,
        }
    }

    pub fn of(port_info: &[u8]) -> Self {
        Self::new(IB_PORT_CAPMASK_F.get(port_info), IB_PORT_CAPMASK2_F.get(port_info) as u16)
    }
}

/// The fields that hold either what is active or what is supported, as they are on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Choices {
    widths: u8,
    speeds: u8,
    extended: u8,
    second_extended: u8,
    has_fdr10: bool,
}

impl Choices {
    fn parse(port_info: &[u8], fields: [Field; 4]) -> Self {
        let [widths, speeds, extended, second_extended] = fields.map(|it| it.get(port_info) as u8);
        Self { widths, speeds, extended, second_extended, has_fdr10: false }
    }

    fn valid(self, capabilities: Capabilities) -> Self {
        Self {
            extended: if capabilities.has_extended { self.extended } else { 0 },
            second_extended: if capabilities.has_second_extended {
                self.second_extended
            } else {
                0
            },
            ..self
        }
    }

    /// Bits that have no meaning yet are left out.
    fn modes(self) -> Modes {
        const LANES_BY_BIT: [u8; 5] = [1, 4, 8, 12, 2];
        let widths = LANES_BY_BIT.iter().enumerate().filter(|(bit, _)| self.widths >> bit & 1 != 0);
        Modes {
            widths: widths.fold(0, |all, (_, lanes)| all | 1 << lanes),
            speeds: u16::from(self.speeds & 0b111)
                | (u16::from(self.has_fdr10) * Speed::Fdr10.bit())
                | (u16::from(self.extended & 0b1111) * Speed::Fdr.bit())
                | (u16::from(self.second_extended & 1) * Speed::Xdr.bit()),
        }
    }
}

/// All that one port says about the width and the speed of its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkFields {
    is_up: bool,
    active: Choices,
    supported: Choices,
}

impl LinkFields {
    /// `port_info` must have all 64 bytes.
    pub fn parse(port_info: &[u8]) -> Self {
        let active = [
            IB_PORT_LINK_WIDTH_ACTIVE_F,
            IB_PORT_LINK_SPEED_ACTIVE_F,
            IB_PORT_LINK_SPEED_EXT_ACTIVE_F,
            IB_PORT_LINK_SPEED_EXT_ACTIVE_2_F,
        ];
        let supported = [
            IB_PORT_LINK_WIDTH_SUPPORTED_F,
            IB_PORT_LINK_SPEED_SUPPORTED_F,
            IB_PORT_LINK_SPEED_EXT_SUPPORTED_F,
            IB_PORT_LINK_SPEED_EXT_SUPPORTED_2_F,
        ];
        Self {
            is_up: IB_PORT_STATE_F.get(port_info) > PORT_STATE_DOWN,
            active: Choices::parse(port_info, active),
            supported: Choices::parse(port_info, supported),
        }
    }

    /// Adds Mellanox's ExtendedPortInfo, without which FDR10 looks like QDR.
    pub fn add_mellanox_info(&mut self, info: &[u8]) {
        let has_fdr10 = |field: Field| field.get(info) & MELLANOX_FDR10 != 0;
        self.active.has_fdr10 = has_fdr10(IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F);
        self.supported.has_fdr10 = has_fdr10(IB_MLNX_EXT_PORT_LINK_SPEED_SUPPORTED_F);
    }

    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// Returns none if the link is down, or has a width or a speed that is not defined here.
    pub fn active(&self, capabilities: Capabilities) -> Option<Rate> {
        // The newest field that is not 0 holds the speed, and the older ones then mean nothing.
        let mut active = self.active.valid(capabilities);
        if active.second_extended != 0 {
            active.extended = 0;
        }
        if active.second_extended | active.extended != 0 {
            (active.speeds, active.has_fdr10) = (0, false);
        }
        let fields = [active.widths, active.speeds | active.extended | active.second_extended];
        let modes = active.modes();
        modes
            .best_with(modes)
            .filter(|_| self.is_up && fields.iter().all(|it| it.count_ones() <= 1))
    }

    pub fn supported(&self, capabilities: Capabilities) -> Modes {
        self.supported.valid(capabilities).modes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL_FIELDS: (u32, u16) = (0xc000, 0x0800);

    /// The arguments are the bytes of PortInfo that hold the active width and the three speeds.
    fn rate(width: u8, [old, extended, second]: [u8; 3], masks: (u32, u16)) -> Option<(u8, Speed)> {
        let mut info = [0; 64];
        (info[31], info[32], info[35], info[62], info[56]) = (width, 4, old, extended, second);
        let rate = LinkFields::parse(&info).active(Capabilities::new(masks.0, masks.1))?;
        Some((rate.lanes, rate.speed))
    }

    #[test]
    fn every_width_and_speed_is_decoded() {
        for (bit, lanes) in [(1, 1), (2, 4), (4, 8), (8, 12), (16, 2)] {
            for (bytes, speed) in [
                ([0x10, 0, 0], Speed::Sdr),
                ([0x20, 0, 0], Speed::Ddr),
                ([0x40, 0, 0], Speed::Qdr),
                ([0x40, 0x10, 0], Speed::Fdr),
                ([0x10, 0x20, 0], Speed::Edr),
                ([0x00, 0x40, 0], Speed::Hdr),
                ([0x40, 0x80, 0], Speed::Ndr),
                ([0x40, 0x80, 0x20], Speed::Xdr),
            ] {
                assert_eq!(rate(bit, bytes, ALL_FIELDS), Some((lanes, speed)));
            }
        }
    }

    #[test]
    fn a_speed_field_counts_only_with_its_capability() {
        let speed = |masks| rate(2, [0x40, 0x80, 0x20], masks).unwrap().1;
        assert_eq!(speed((0, 0x0800)), Speed::Qdr);
        assert_eq!(speed((0x4000, 0x0800)), Speed::Ndr);
        assert_eq!(speed((0xc000, 0)), Speed::Ndr);
        assert_eq!(speed((0x8000, 0x0800)), Speed::Xdr);
    }

    #[test]
    fn an_undefined_value_is_not_taken_for_a_slower_one() {
        for (width, bytes) in [
            (0, [0x40, 0, 0]),
            (3, [0x40, 0, 0]),
            (32, [0x40, 0, 0]),
            (2, [0, 0, 0]),
            (2, [0x80, 0, 0]),
            (2, [0x40, 0x30, 0]),
            (2, [0x40, 0x80, 0x40]),
        ] {
            assert_eq!(rate(width, bytes, ALL_FIELDS), None, "{width} {bytes:?}");
        }
    }

    #[test]
    fn two_lanes_are_worse_than_four_although_their_bit_is_higher() {
        let mut info = [0; 64];
        (info[30], info[32], info[62]) = (0b1_0011, 0x74, 0x06);
        let modes = LinkFields::parse(&info).supported(Capabilities::new(0x4000, 0));
        assert_eq!(modes.best_with(modes), Some(Rate { lanes: 4, speed: Speed::Hdr }));
    }

    #[test]
    fn data_rates_leave_out_the_line_code() {
        let gigabits = Speed::ALL.map(|speed| speed.bits_per_second(4) / 1_000_000_000);
        assert_eq!(gigabits, [8, 16, 32, 40, 54, 100, 200, 400, 800]);
    }
}
