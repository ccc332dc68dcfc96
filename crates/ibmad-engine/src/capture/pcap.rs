//! Formats a MAD as a pcap record of the InfiniBand or Omni-Path packet that might have carried it.
//!
//! Each packet is wrapped in an ERF (Extensible Record Format) record. Wireshark decodes InfiniBand
//! inside those, but not under pcap's own link type for InfiniBand.

use std::io::Write;
use std::time::Duration;

use crate::address::{DEFAULT_QKEY, Gid};
use crate::wire::{BaseVersion, Class, MAD_SIZE, Mad, Route};

const LINK_TYPE_ERF: u32 = 197;
const ERF_INFINIBAND: u8 = 21;
const ERF_OMNI_PATH_9B: u8 = 29;
const ERF_VARYING_LENGTH: u8 = 4;
const ERF_HEADER: usize = 16;

const LRH: usize = 8;
const GRH: usize = 40;
const BTH_AND_DETH: usize = 12 + 8;
const ICRC: usize = 4;
const VCRC: usize = 2;
const UD_SEND_ONLY: u8 = 0x64;

/// Whether the port sent or received a MAD. The value is written as the ERF record's interface
/// number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Sent = 0,
    Received = 1,
}

#[derive(Clone, Copy, Default)]
pub struct Endpoint {
    pub lid: u16,
    pub gid: Gid,
}

pub fn file_header() -> &'static [u8] {
    const fn word(value: u32) -> [u8; 4] {
        value.to_le_bytes()
    }
    const MAGIC: [u8; 4] = word(0xa1b2_c3d4);
    const VERSION: [u8; 4] = word(2 | 4 << 16);
    const LONGEST: [u8; 4] = word(0xffff);
    const { &[MAGIC, VERSION, [0; 4], [0; 4], LONGEST, word(LINK_TYPE_ERF)] }.as_flattened()
}

/// When, in which direction and between which ports one MAD travelled.
pub struct Passage {
    /// The time since the Unix epoch.
    pub when: Duration,
    pub direction: Direction,
    pub local: Endpoint,
    /// The route holds the peer's address, in both directions.
    pub route: Route,
}

/// One pcap record. It is kept as headers, borrowed data and a count of trailing zeros, so that a
/// long MAD need not be copied.
pub struct Record<'a> {
    headers: Headers,
    data: &'a [u8],
    zeros: usize,
}

/// The start of a record. It has room for every header, from pcap's own to those of an RMPP
/// segment.
struct Headers {
    bytes: [u8; MAD_SIZE],
    len: usize,
}

impl Headers {
    fn push(&mut self, piece: impl AsRef<[u8]>) {
        self.len += (&mut self.bytes[self.len..]).write(piece.as_ref()).unwrap_or(0);
    }
}

impl Record<'_> {
    pub fn parts(&self) -> [&[u8]; 3] {
        [
            &self.headers.bytes[..self.headers.len],
            self.data,
            &[0; MAD_SIZE + ICRC + VCRC][..self.zeros],
        ]
    }
}

impl Passage {
    /// Returns the record of a MAD that consists of the first `offset` bytes of `mad`, followed by
    /// `data`.
    pub fn record<'a>(&self, mad: &Mad, offset: usize, data: &'a [u8]) -> Record<'a> {
        let used = offset + data.len();
        let (erf_type, mad_size, vcrc) = match mad.base_version() {
            BaseVersion::InfiniBand => (ERF_INFINIBAND, MAD_SIZE, VCRC),
            BaseVersion::OmniPath => (ERF_OMNI_PATH_9B, used, 0),
        };
        let padded = mad_size.next_multiple_of(4);
        let on_wire = LRH + self.grh_size() + BTH_AND_DETH + padded + ICRC + vcrc;
        let mut headers = Headers { bytes: [0; MAD_SIZE], len: 0 };
        self.emit_record_headers(&mut headers, erf_type, on_wire);
        self.emit_packet_headers(&mut headers, mad.class(), mad_size);
        headers.push(&mad[..offset]);
        Record { headers, data, zeros: padded - used + ICRC + vcrc }
    }

    fn grh_size(&self) -> usize {
        if self.route.grh_present != 0 { GRH } else { 0 }
    }

    fn emit_record_headers(&self, bytes: &mut Headers, erf_type: u8, on_wire: usize) {
        let (when, size) = (self.when, ERF_HEADER + on_wire);
        let fraction = (u64::from(when.subsec_nanos()) << 32) / 1_000_000_000;
        let pcap = [when.as_secs() as u32, when.subsec_micros(), size as u32, size as u32];
        bytes.push(pcap.map(u32::to_le_bytes).as_flattened());
        bytes.push((when.as_secs() << 32 | fraction).to_le_bytes());
        bytes.push([erf_type, ERF_VARYING_LENGTH | self.direction as u8]);
        bytes.push([size as u16, 0, on_wire as u16].map(u16::to_be_bytes).as_flattened());
    }

    /// Writes the packet's local route, global route, base transport and datagram headers (LRH,
    /// GRH, BTH and DETH). The P_Key and the packet sequence number are not known here, so they get
    /// fixed values.
    fn emit_packet_headers(&self, bytes: &mut Headers, class: Class, mad_size: usize) {
        let Self { route, local, .. } = self;
        let is_smp = class.is_smp();
        // An SMP that is sent to the permissive LID has that LID as its source too.
        let own_lid = match class {
            Class::DIRECTED_SMP if route.lid == [0xff; 2] => route.lid,
            _ => local.lid.to_be_bytes(),
        };
        let ours = (own_lid, local.gid, u32::from(!is_smp).to_be_bytes());
        let theirs = (route.lid, route.gid, route.qp);
        let ((from_lid, from_gid, from_qp), (to_lid, to_gid, to_qp), qkey) = match self.direction {
            Direction::Sent => (ours, theirs, route.port_id().qkey),
            Direction::Received => (theirs, ours, if is_smp { 0 } else { DEFAULT_QKEY }),
        };
        let (grh, padding) = (self.grh_size(), mad_size.next_multiple_of(4) - mad_size);
        let transport = BTH_AND_DETH + mad_size + padding + ICRC;
        let (lane, next_header) = (if is_smp { 15 } else { 0 }, if grh != 0 { 3 } else { 2 });

        bytes.push([lane << 4, route.sl << 4 | next_header]);
        bytes.push(
            [to_lid, (((LRH + grh + transport) / 4) as u16).to_be_bytes(), from_lid].as_flattened(),
        );
        if grh != 0 {
            bytes.push([0x60, 0, 0, 0]);
            bytes.push((transport as u16).to_be_bytes());
            bytes.push([0x1b, route.hop_limit]);
            bytes.push([from_gid, to_gid].as_flattened());
        }
        let bth = [[UD_SEND_ONLY, (padding as u8) << 4, 0xff, 0xff], to_qp, [0; 4]];
        bytes.push(bth.as_flattened());
        bytes.push([qkey.to_be_bytes(), from_qp].as_flattened());
    }
}
