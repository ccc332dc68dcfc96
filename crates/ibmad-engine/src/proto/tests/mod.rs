//! Each machine by itself, with exact expectations. The simulation tests them together.

mod classes;
mod demux;
mod queue;
mod server;
mod transfers;

use crate::time::{MILLISECOND, Time};
use crate::wire::rmpp::{Header, flag, kind};
use crate::wire::{Agent, Class, Mad, Packet, Route};

fn ms(milliseconds: u64) -> Time {
    Time(milliseconds * MILLISECOND)
}

/// An InfiniBand MAD for attribute 0x11, from QP 1 at `lid`.
fn packet(class: Class, method: u8, lid: u16, tid: u64) -> Packet {
    let (mut mad, mut route) = (Mad::starting_with(&[1, class.0, 1, method]), Route::default());
    mad.set_tid(tid);
    mad[17] = 0x11;
    route.set(lid, 1, 0, 0);
    Packet::new(Agent(0), route, mad)
}

fn with_header(mut packet: Packet, header: Header) -> Packet {
    header.emit(&mut packet.mad);
    packet
}

fn data(flags: u8, number: u32, length: u32) -> Header {
    Header::new(kind::DATA, flag::ACTIVE | flags, number, length)
}

fn ack(number: u32, window: u32) -> Header {
    Header::new(kind::ACK, flag::ACTIVE, number, window)
}

fn abort(status: u8) -> Header {
    Header { status, ..Header::new(kind::ABORT, flag::ACTIVE, 0, 0) }
}

fn notice(mut packet: Packet) -> Packet {
    (packet.header.status, packet.len) = (libc::ETIMEDOUT, 24);
    packet
}
