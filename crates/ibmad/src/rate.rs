//! The width and the speed of a link.

use std::fmt::{self, Display};
use std::str::FromStr;

use ibmad_engine::proto::class::link;

use crate::{Error, ErrorKind, Result};

/// How many lanes a link has. A wider link compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Width {
    /// One lane.
    X1 = 1,
    /// Two lanes.
    X2 = 2,
    /// Four lanes.
    X4 = 4,
    /// Eight lanes.
    X8 = 8,
    /// Twelve lanes.
    X12 = 12,
}

impl Width {
    const ALL: [Self; 5] = [Self::X1, Self::X2, Self::X4, Self::X8, Self::X12];

    /// Returns the number of lanes.
    pub fn lanes(self) -> u8 {
        self as u8
    }
}

/// The speed of each lane. A faster one compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Speed {
    /// 2 Gb/s of data.
    Sdr,
    /// 4 Gb/s of data.
    Ddr,
    /// 8 Gb/s of data.
    Qdr,
    /// 10 Gb/s of data. This speed is Mellanox's own, and PortInfo shows it as QDR.
    Fdr10,
    /// 13.64 Gb/s of data.
    Fdr,
    /// 25 Gb/s of data.
    Edr,
    /// 50 Gb/s of data.
    Hdr,
    /// 100 Gb/s of data.
    Ndr,
    /// 200 Gb/s of data.
    Xdr,
}

impl Speed {
    /// The order is that of the engine's speeds, so that one index serves both.
    const ALL: [Self; link::Speed::ALL.len()] = {
        use Speed::*;
        [Sdr, Ddr, Qdr, Fdr10, Fdr, Edr, Hdr, Ndr, Xdr]
    };

    fn to_engine(self) -> link::Speed {
        link::Speed::ALL[self as usize]
    }
}

/// A link's width and speed.
///
/// ```
/// let rate = ibmad::LinkRate { width: "4x".parse()?, speed: "hdr".parse()? };
/// assert_eq!(rate.to_string(), "4X HDR");
/// assert_eq!(rate.bits_per_second(), 200_000_000_000);
/// # Ok::<(), ibmad::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkRate {
    /// The number of lanes.
    pub width: Width,
    /// The speed of each lane.
    pub speed: Speed,
}

impl LinkRate {
    /// Returns the data rate in each direction, which leaves out the line code.
    pub fn bits_per_second(self) -> u64 {
        self.speed.to_engine().bits_per_second(self.width.lanes())
    }

    pub(crate) fn from_engine(rate: link::Rate) -> Option<Self> {
        let width = Width::ALL.into_iter().find(|width| width.lanes() == rate.lanes)?;
        Some(Self { width, speed: Speed::ALL[rate.speed as usize] })
    }
}

impl Display for Width {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}X", self.lanes())
    }
}

impl Display for Speed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.to_engine().name().to_string_lossy())
    }
}

impl Display for LinkRate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.width, self.speed)
    }
}

impl FromStr for Width {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        find_by_name(&Self::ALL, text, "a link width, such as 4X")
    }
}

impl FromStr for Speed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        find_by_name(&Self::ALL, text, "a link speed, such as HDR")
    }
}

fn find_by_name<T: Copy + Display>(all: &[T], text: &str, expected: &str) -> Result<T> {
    let found = all.iter().find(|it| it.to_string().eq_ignore_ascii_case(text.trim()));
    found
        .copied()
        .ok_or_else(|| Error::new(ErrorKind::Invalid, format!("{text:?} is not {expected}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_speed_is_the_engines_of_the_same_name() {
        for speed in link::Speed::ALL {
            let rate = LinkRate::from_engine(link::Rate { lanes: 12, speed }).unwrap();
            assert_eq!(format!("{speed:?}"), format!("{:?}", rate.speed));
            assert_eq!(format!(" {speed:?}\n").parse(), Ok(rate.speed));
            assert_eq!(rate.bits_per_second(), speed.bits_per_second(12));
        }
    }
}
