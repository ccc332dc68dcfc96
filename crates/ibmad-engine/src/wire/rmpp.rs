//! The RMPP header, at bytes 24..36 in the classes that have one.

use super::Mad;
use crate::field::*;

pub const BYTES: std::ops::Range<usize> = 24..36;
pub const VERSION: u8 = 1;
pub const NO_RESPONSE_TIME: u8 = 0x1f;

pub mod kind {
    pub const DATA: u8 = 1;
    pub const ACK: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ABORT: u8 = 4;
}

pub mod flag {
    pub const ACTIVE: u8 = 1;
    pub const FIRST: u8 = 2;
    pub const LAST: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: u8,
    pub kind: u8,
    pub response_time: u8,
    pub flags: u8,
    pub status: u8,
    pub segment: u32,
    /// In a DATA packet this is the payload length, and in an ACK the last segment of the window.
    pub length_or_window: u32,
}

impl Header {
    pub fn new(kind: u8, flags: u8, segment: u32, length_or_window: u32) -> Self {
        Self {
            version: VERSION,
            kind,
            response_time: NO_RESPONSE_TIME,
            flags,
            status: 0,
            segment,
            length_or_window,
        }
    }

    pub fn parse(mad: &[u8]) -> Self {
        Self {
            version: IB_SA_RMPP_VERS_F.get(mad) as u8,
            kind: IB_SA_RMPP_TYPE_F.get(mad) as u8,
            response_time: IB_SA_RMPP_RESP_F.get(mad) as u8,
            flags: IB_SA_RMPP_FLAGS_F.get(mad) as u8,
            status: IB_SA_RMPP_STATUS_F.get(mad) as u8,
            segment: IB_SA_RMPP_SEGNUM_F.get(mad),
            length_or_window: IB_SA_RMPP_D2_F.get(mad),
        }
    }

    /// Returns a MAD's RMPP header, if the MAD takes part in a transfer.
    pub fn of(mad: &Mad) -> Option<Self> {
        mad.class().has_rmpp().then(|| Self::parse(mad)).filter(|header| header.has(flag::ACTIVE))
    }

    pub fn emit(&self, mad: &mut [u8]) {
        IB_SA_RMPP_VERS_F.set(mad, self.version.into());
        IB_SA_RMPP_TYPE_F.set(mad, self.kind.into());
        IB_SA_RMPP_RESP_F.set(mad, self.response_time.into());
        IB_SA_RMPP_FLAGS_F.set(mad, self.flags.into());
        IB_SA_RMPP_STATUS_F.set(mad, self.status.into());
        IB_SA_RMPP_SEGNUM_F.set(mad, self.segment);
        IB_SA_RMPP_D2_F.set(mad, self.length_or_window);
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Says whether this is a segment that does not hold its whole message.
    pub fn is_part(&self) -> bool {
        self.version == VERSION
            && self.kind == kind::DATA
            && (self.segment > 1 || (self.has(flag::FIRST) && !self.has(flag::LAST)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_segment_has_these_bytes() {
        let header = Header::new(kind::DATA, flag::ACTIVE | flag::FIRST, 1, 101_852);
        let mut mad = Mad::ZERO;
        header.emit(&mut mad);
        assert_eq!(mad[24..36], [1, 1, 0xfb, 0, 0, 0, 0, 1, 0, 1, 0x8d, 0xdc]);
        assert_eq!(Header::parse(&mad), header);
    }

    #[test]
    fn any_bytes_parse_and_emit_back() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let (mut mad, mut copy) = (Mad::ZERO, Mad::ZERO);
            rng.fill(&mut mad[24..36]);
            Header::parse(&mad).emit(&mut copy);
            assert_eq!(copy, mad);
        }
    }
}
