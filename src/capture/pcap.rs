//! A MAD as the InfiniBand packet that might have carried it, in a pcap file.
//!
//! Wireshark decodes InfiniBand inside ERF records, but not under pcap's own link type for it.

use std::time::Duration;

use crate::address::{DEFAULT_QKEY, Gid};
use crate::wire::{Class, MAD_SIZE, Mad, Route};

const LINK_TYPE_ERF: u32 = 197;
const ERF_INFINIBAND: u8 = 21;
const ERF_VARYING_LENGTH: u8 = 4;
const ERF_HEADER: usize = 16;

const LRH: usize = 8;
const GRH: usize = 40;
/// BTH, DETH, the MAD and ICRC.
const TRANSPORT: usize = 12 + 8 + MAD_SIZE + 4;
const VCRC: usize = 2;
const UD_SEND_ONLY: u8 = 0x64;

/// The number is the record's ERF interface.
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

pub fn file_header() -> Vec<u8> {
    let (magic, version, longest) = (0xa1b2_c3d4, 2 | 4 << 16, 0xffff);
    [magic, version, 0, 0, longest, LINK_TYPE_ERF].map(u32::to_le_bytes).as_flattened().into()
}

/// `when` counts from 1970, and `route` names the peer.
pub fn record(
    when: Duration,
    direction: Direction,
    local: Endpoint,
    route: &Route,
    mad: &Mad,
) -> Vec<u8> {
    let packet = packet(direction, local, route, mad);
    let size = ERF_HEADER + packet.len();
    let fraction = (u64::from(when.subsec_nanos()) << 32) / 1_000_000_000;
    let pcap = [when.as_secs() as u32, when.subsec_micros(), size as u32, size as u32];
    [
        pcap.map(u32::to_le_bytes).as_flattened(),
        &(when.as_secs() << 32 | fraction).to_le_bytes(),
        &[ERF_INFINIBAND, ERF_VARYING_LENGTH | direction as u8],
        &(size as u16).to_be_bytes(),
        &[0; 2],
        &(packet.len() as u16).to_be_bytes(),
        &packet,
    ]
    .concat()
}

/// The P_Key, the sequence number and the checksums are made up.
fn packet(direction: Direction, local: Endpoint, route: &Route, mad: &Mad) -> Vec<u8> {
    let (peer, class) = (route.port_id(), mad.class());
    let is_smp = class.is_smp();
    // A directed route has the permissive LID at both ends.
    let own_lid = match class {
        Class::DIRECTED_SMP if route.lid == [0xff; 2] => route.lid,
        _ => local.lid.to_be_bytes(),
    };
    let ours = (own_lid, local.gid, u32::from(!is_smp).to_be_bytes());
    let theirs = (route.lid, route.gid, route.qp);
    let ((from_lid, from_gid, from_qp), (to_lid, to_gid, to_qp), qkey) = match direction {
        Direction::Sent => (ours, theirs, peer.qkey),
        Direction::Received => (theirs, ours, if is_smp { 0 } else { DEFAULT_QKEY }),
    };
    let (next_header, global) = if route.grh_present != 0 { (3, GRH) } else { (2, 0) };
    let grh = [
        &[0x60, 0, 0, 0][..],
        &(TRANSPORT as u16).to_be_bytes(),
        &[0x1b, route.hop_limit],
        &from_gid,
        &to_gid,
    ]
    .concat();
    [
        &[if is_smp { 15 << 4 } else { 0 }, route.sl << 4 | next_header][..],
        &to_lid,
        &(((LRH + global + TRANSPORT) / 4) as u16).to_be_bytes(),
        &from_lid,
        &grh[..global],
        &[UD_SEND_ONLY, 0, 0xff, 0xff],
        &to_qp,
        &[0; 4],
        &qkey.to_be_bytes(),
        &from_qp,
        &mad.0,
        &[0; 4 + VCRC],
    ]
    .concat()
}
