//! MADs as `ib_mad.h` and `opa_smi.h` of Linux lay them out. The simulation reads and writes the
//! bytes itself, so that it shares no mistake with the code under test.

use std::ops::Range;

use crate::wire::{Agent, BaseVersion, Class, Mad, Packet, Request, Route};

pub const VENDOR: Class = Class(0x30);

pub const DATA: u8 = 1;
pub const ACK: u8 = 2;
pub const ACTIVE: u8 = 1;
pub const FIRST: u8 = 2;
pub const LAST: u8 = 4;
/// Where the RMPP header ends, and what a segment's length counts begins.
pub const PAYLOAD_OFFSET: usize = 36;

/// The layout of a class's MADs, on InfiniBand or on Omni-Path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub class: Class,
    pub is_omni_path: bool,
}

impl Layout {
    pub const fn infiniband(class: Class) -> Self {
        Self { class, is_omni_path: false }
    }

    pub const fn omni_path(class: Class) -> Self {
        Self { class, is_omni_path: true }
    }

    pub fn of(mad: &[u8]) -> Self {
        Self { class: Class(mad[1]), is_omni_path: mad[0] == 0x80 }
    }

    pub fn version(self) -> BaseVersion {
        if self.is_omni_path { BaseVersion::OmniPath } else { BaseVersion::InfiniBand }
    }

    pub fn is_smp(self) -> bool {
        self.class.0 & 0x7f == 1
    }

    pub fn has_records(self) -> bool {
        self.data_offset() == 56
    }

    pub fn data_offset(self) -> usize {
        match (self.class.0, self.is_omni_path) {
            (0x03, _) | (0x32, true) => 56,
            (0x30..=0x4f, _) => 40,
            (0x01, true) => 32,
            (0x04, true) => 24,
            _ => 64,
        }
    }

    /// Returns where a MAD of the greatest length holds its data.
    pub fn data_area(self) -> Range<usize> {
        let infiniband_end = if self.is_smp() { 128 } else { 256 };
        self.data_offset()..if self.is_omni_path { 2048 } else { infiniband_end }
    }

    pub fn segments(self, size: usize) -> usize {
        size.div_ceil(self.data_area().len()).max(1)
    }

    /// Returns what the receiver of this data gets: one MAD is padded, and a longer message is not.
    pub fn padded(self, data: &[u8]) -> Vec<u8> {
        let offset = self.data_offset();
        let size = match self.is_omni_path {
            true => (offset + data.len()).max(PAYLOAD_OFFSET).next_multiple_of(8) - offset,
            false => self.data_area().len(),
        };
        let fits_one_mad = data.len() <= self.data_area().len();
        [data, &vec![0; if fits_one_mad { size - data.len() } else { 0 }]].concat()
    }

    pub fn request(self, method: u8, attribute: u32, modifier: u32) -> Request {
        let request = Request::new(self.class, method, attribute, modifier);
        Request { base_version: self.version(), data_offset: self.data_offset(), ..request }
    }
}

pub fn bytes_of(packet: &Packet) -> &[u8] {
    if packet.len > packet.mad.len() { &packet.long } else { &packet.mad[..packet.len] }
}

pub fn data_of(packet: &Packet) -> &[u8] {
    let (area, bytes) = (Layout::of(&packet.mad).data_area(), bytes_of(packet));
    bytes.get(area.start..area.end.min(bytes.len())).unwrap_or_default()
}

pub fn packet_of(route: Route, bytes: &[u8]) -> Packet {
    let mut packet = Packet::new(Agent::NONE, route, Mad::starting_with(bytes));
    packet.len = bytes.len();
    if bytes.len() > packet.mad.len() {
        packet.long = bytes.to_vec();
    }
    packet
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub kind: u8,
    pub flags: u8,
    pub number: u32,
    pub length_or_window: u32,
}

impl Segment {
    pub fn of(mad: &[u8]) -> Option<Self> {
        let word = |at: usize| u32::from_be_bytes(mad[at..at + 4].try_into().unwrap());
        (matches!(mad[1], 0x03 | 0x06 | 0x30..=0x4f) && mad[26] & ACTIVE != 0).then(|| Self {
            kind: mad[25],
            flags: mad[26] & 7,
            number: word(28),
            length_or_window: word(32),
        })
    }

    /// Writes this RMPP header, with version 1, status 0 and no response time.
    pub fn write(&self, mad: &mut [u8]) {
        mad[24..28].copy_from_slice(&[1, self.kind, 0xf8 | self.flags, 0]);
        mad[28..32].copy_from_slice(&self.number.to_be_bytes());
        mad[32..36].copy_from_slice(&self.length_or_window.to_be_bytes());
    }
}
