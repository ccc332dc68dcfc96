//! What the calls put on the wire, and what they tell the program.

use super::*;
use crate::address::DrPath;
use crate::memory::try_arc;
use crate::port::Queue;
use crate::proto::class::Operation;
use crate::proto::class::vendor::VendorClass;
use crate::proto::resolve::Lookup;
use crate::wire::rmpp::{self, Header, flag, kind};

fn last_sent(port: &Port<Device>) -> Mad {
    port.transport().sent.lock().last().unwrap().mad.clone()
}

fn get(class: Class) -> Request {
    Request::new(class, method::GET, 0x12, 0)
}

#[test]
fn only_a_directed_route_is_reported_for_its_hop_count() {
    let port = open();
    let is_reported = |class, hop_count| {
        let to = PortId { path: DrPath { hop_count, ..DrPath::LOCAL }, ..PortId::at(1) };
        let _ = port.send(&mut get(class), &to, None, &[]);
        EVENTS.take().contains(&format!("BadHopCount({hop_count})"))
    };
    let cases = [(Class::DIRECTED_SMP, 64), (Class::DIRECTED_SMP, 1), (CLASS, 64)];
    assert_eq!(cases.map(|(class, hops)| is_reported(class, hops)), [true, false, false]);
}

#[test]
fn a_send_has_the_tid_that_it_writes_back_and_an_rmpp_header_unless_it_is_an_smp() {
    let (port, header) = (open(), Header::new(kind::DATA, flag::ACTIVE, 3, 0));
    let response = Request::new(Class::SA, method::GET | method::RESPONSE, 0x12, 0);
    for (mut request, segment) in [(get(Class::SA), 3), (response, 3), (get(Class::SMP), 0)] {
        port.send(&mut request, &PortId::at(2), Some(&header), &[]).unwrap();
        let sent = last_sent(port);
        assert_eq!((request.tid, sent.tid()), (DRAWN_TID, DRAWN_TID));
        assert_eq!(Header::parse(&sent).segment, segment);
    }
}

#[test]
fn the_process_learns_of_a_tid_that_a_call_has_drawn_but_not_of_a_chosen_one() {
    let port = open();
    let drawn = port.set(1).1;
    let mut chosen = Request { tid: 5, ..get(CLASS) };
    port.rpc(&mut chosen, &mut PortId::at(1), &[], &mut Packet::empty()).unwrap();
    assert_eq!(u64::from(port.transport().program.written_back.load(Relaxed)), drawn);
}

#[test]
fn a_reply_of_another_rmpp_version_fails_and_gives_only_its_flags() {
    let port = open();
    let (mut reply, flags) = (packet(0x81, 5, 256), flag::ACTIVE | flag::FIRST);
    reply.mad[1] = Class::SA.0;
    Header { version: rmpp::VERSION + 1, ..Header::new(kind::DATA, flags, 1, 0) }
        .emit(&mut reply.mad);
    port.make_readable(reply);
    let (mut request, mut header) = (Request { tid: 5, ..get(Class::SA) }, Header::new(0, 0, 9, 0));
    let to = PortId::at(2);
    let outcome = port.rmpp_rpc(&mut request, &to, Some(&mut header), &[], &mut Packet::empty());
    assert_eq!((outcome, header.flags, header.segment), (Err(Error::Protocol), flags, 9));
}

#[test]
fn a_response_goes_out_under_its_requests_tid() {
    let port = open();
    port.respond(&mut packet(method::GET, 6, 256), Some(&mut PortId::at(2)), 0).unwrap();
    assert_eq!((last_sent(port).method(), last_sent(port).tid()), (0x81, 6));
}

#[test]
fn a_vendor_call_returns_data_only_if_its_method_has_a_reply() {
    let (port, class) = (open(), VendorClass::new(0x0a).unwrap());
    for (method, first_byte) in [(method::GET, Some(0x5a)), (method::SEND, None)] {
        let operation = Operation::new(method, 0x12, 0, 0);
        let data = port.call_vendor(&mut PortId::at(1), class, operation, 0, &[]).unwrap();
        assert_eq!((data.map(|data| data[0]), last_sent(port).method()), (first_byte, method));
    }
}

#[test]
fn a_route_that_follows_a_lid_gets_the_local_lid_as_its_source() {
    let (port, mut found, mut sm) = (open(), PortId::at(4), PortId::LOCAL);
    port.look_up(Lookup::SourceLid(DrPath::LOCAL), &mut found, &mut sm, 0).unwrap();
    assert_eq!(found.path.source_lid, 0x5a5a);
}

#[test]
fn a_single_call_gets_its_reply_through_a_queue() {
    let port = try_arc(new_port()).unwrap();
    port.register(&Registration::client(CLASS, 0)).unwrap();
    let queue = Queue::open(port).unwrap();
    queue.submit_call(&get(CLASS), &PortId::at(1), &[]).unwrap();
    assert!(queue.next(-1, || Ok(())).unwrap().1.outcome.is_ok());
}
