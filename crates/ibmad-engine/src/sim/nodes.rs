//! The nodes that answer requests of one MAD, and the requests that tests send them.

use fastrand::Rng;

use super::layout::{self, Layout};
use super::oracle::Limits;
use crate::address::PortId;
use crate::wire::{Class, Mad, Packet, Request, method};

/// A LID's hundreds say how its node behaves.
pub const HEALTHY: u16 = 100;
pub const DEAD: u16 = 200;
pub const OFTEN_BUSY: u16 = 300;
pub const REDIRECTING: u16 = 400;
pub const LOOPING: u16 = 500;
pub const REFUSING: u16 = 600;

pub const BUSY: u16 = 0x01;
pub const REDIRECT: u16 = 0x02;
const UNSUPPORTED: u16 = 0x0c;
/// Where ClassPortInfo has the LID of a redirect.
const REDIRECT_LID: usize = 28;

/// A request of one MAD, which the trace knows by its number.
pub struct Query {
    pub layout: Layout,
    pub lid: u16,
    pub number: u32,
    pub data: Vec<u8>,
    pub method: u8,
}

pub fn is_dead(lid: u16) -> bool {
    lid / 100 * 100 == DEAD
}

/// Where the node at `lid` sends its clients, if it redirects them.
pub fn redirect_of(lid: u16) -> u16 {
    if lid / 100 * 100 == REDIRECTING { HEALTHY + lid % 100 } else { lid }
}

/// Returns a node's reply, if it gives one. No two replies have the same data, not even those to
/// two tries of one request.
pub fn answer(lid: u16, request: &Packet, rng: &mut Rng) -> Option<Packet> {
    let status = match lid / 100 * 100 {
        DEAD => return None,
        OFTEN_BUSY if rng.bool() => BUSY,
        REDIRECTING | LOOPING => REDIRECT,
        REFUSING => UNSUPPORTED,
        _ => 0,
    };
    let (layout, mut reply) = (Layout::of(&request.mad), layout::bytes_of(request).to_vec());
    reply[3] |= method::RESPONSE;
    reply[4..6].copy_from_slice(&status.to_be_bytes());
    if layout.is_omni_path {
        reply.resize(rng.choice([128, 255, 256, 257, 2047, 2048]).unwrap(), 0);
    }
    // `mad_rpc` looks for the ClassPortInfo at byte 64 in every class.
    for at in [layout.data_offset(), 64].map(|info| info + REDIRECT_LID) {
        reply[at..at + 2].copy_from_slice(&redirect_of(lid).to_be_bytes());
    }
    let end = layout.data_area().end.min(reply.len());
    rng.fill(&mut reply[end - 8..end]);
    Some(layout::packet_of(request.header.route, &reply))
}

/// Answers with the port's own NodeInfo, which begins with its base version.
pub fn answer_locally(mad: &mut Mad, is_omni_path: bool) {
    mad[3] |= method::RESPONSE;
    mad[64] = if is_omni_path { 0x80 } else { 1 };
}

impl Query {
    pub fn new(class: Class, lid: u16, number: u32) -> Self {
        Self {
            layout: Layout::infiniband(class),
            lid,
            number,
            data: Vec::new(),
            method: method::GET,
        }
    }

    pub fn any(rng: &mut Rng, number: u32, may_be_omni_path: bool) -> Self {
        let kind = match rng.u8(..20) {
            kind @ 1..=5 => HEALTHY + 100 * u16::from(kind),
            _ => HEALTHY,
        };
        let class = rng.choice([Class::SMP, Class::PERFORMANCE, Class::SA]).unwrap();
        let layout = Layout { class, is_omni_path: may_be_omni_path && rng.bool() };
        let most = layout.data_area().len();
        let size = rng.choice([0, 0, 0, 3, 256 - layout.data_offset(), 300, most]).unwrap();
        let (lid, data) = (kind + rng.u16(..12), vec![rng.u8(1..); size.min(most)]);
        Self { layout, lid, number, data, method: method::GET }
    }

    /// Turns one query in five into a Set.
    pub fn sometimes_writing(self, rng: &mut Rng) -> Self {
        Self { method: if rng.u8(..5) == 0 { method::SET } else { self.method }, ..self }
    }

    pub fn request(&self) -> Request {
        self.layout.request(self.method, 0x12, self.number)
    }

    pub fn address(&self) -> PortId {
        PortId { qp: (!self.layout.is_smp()).into(), ..PortId::at(self.lid) }
    }
}

pub fn any_limits(rng: &mut Rng) -> Limits {
    Limits {
        timeout_ms: rng.choice([1, 20, 100, 1000]).unwrap(),
        tries: rng.choice([None, None, None, Some(1), Some(2), Some(3), Some(7)]).unwrap(),
    }
}
