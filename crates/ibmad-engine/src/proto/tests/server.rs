//! What a server does with each packet and timer.

use super::{abort, ack, data, ms, notice, packet, with_header};
use crate::counter::Counter;
use crate::error::{Errno, Error, Result};
use crate::proto::machine::{Machine, TestPort};
use crate::proto::server::{
    Answer, Incoming, Options, Response, Selection, Selector, Sending, Service,
};
use crate::time::Time;
use crate::wire::rmpp::{Header, flag};
use crate::wire::{BaseVersion, Class, Packet, method};

const REFUSAL: Error = Error::Send(Errno::EINVAL);

struct Bench {
    port: TestPort,
    service: Service,
}

fn selection(class: Class, oui: u32, wanted: &[(u32, u32)]) -> Result<Selection> {
    let selectors: Vec<_> =
        wanted.iter().map(|&(method, attribute)| Selector { method, attribute }).collect();
    Selection::new(BaseVersion::InfiniBand, class, oui, &selectors)
}

fn get(lid: u16, tid: u64) -> Packet {
    packet(Class::SA, method::GET, lid, tid)
}

fn get_table(lid: u16, tid: u64) -> Packet {
    packet(Class::SA, method::GET_TABLE, lid, tid)
}

fn answer(data: &[u8]) -> Answer<'_> {
    Answer { status: 0, attribute: 0x35, modifier: 4, data, record_size: 64 }
}

impl Bench {
    fn new(contexts: usize) -> Self {
        let selection = selection(Class::SA, 0, &[(1, 0x11), (0x12, 0), (5, 0)]).unwrap();
        let options = Options { contexts, ..Options::default() };
        Self { port: TestPort::new(), service: Service::new(selection, options) }
    }

    fn receive(&mut self, at: u64, mut packet: Packet) {
        self.service.handle_packet(&mut self.port.at(ms(at)), &mut packet);
    }

    fn take(&mut self, at: u64) -> Option<Incoming> {
        self.service.poll_item(&mut self.port.at(ms(at)))
    }

    fn respond(&mut self, at: u64, request: &Incoming, size: usize) -> Sending {
        let response = Response::new(&request.first, &answer(&vec![1; size])).unwrap();
        self.service.respond(&mut self.port.at(ms(at)), request, response).unwrap()
    }

    fn serve(&mut self, at: u64, request: Packet, size: usize) -> Sending {
        self.receive(at, request);
        let request = self.take(at).unwrap();
        self.respond(at, &request, size)
    }

    fn refuse(&mut self, at: u64, sending: &Sending, error: Error) -> Result<Option<u64>> {
        self.service.handle_refused_answer(&mut self.port.at(ms(at)), sending, error)
    }

    fn time_out(&mut self, at: u64) {
        assert_eq!(self.service.poll_timeout(), ms(at));
        self.service.handle_timeout(&mut self.port.at(ms(at)));
    }

    /// Returns the TID, the status and the RMPP header of each packet that the server sends.
    fn sent(&mut self, at: u64) -> Vec<(u64, u16, Option<Header>)> {
        let mut packet = Packet::empty();
        while self.service.poll_transmit(&mut self.port.at(ms(at)), &mut packet) {
            self.port.outbox.push_back(packet.clone());
        }
        assert!(!self.service.can_transmit());
        let sent = self.port.outbox.drain(..).map(|packet| packet.mad);
        sent.map(|mad| (mad.tid(), mad.status(), Header::of(&mad))).collect()
    }

    fn load(&self) -> usize {
        self.service.readiness().load
    }
}

#[test]
fn a_selection_claims_the_methods_of_its_acks_too_and_refuses_nonsense() {
    let claimed = |class, method| {
        let served = selection(class, 0, &[(method, 0xffff)]).unwrap().served;
        (0..=255).filter(|&method| served.has_method(method)).collect::<Vec<u8>>()
    };
    assert_eq!([claimed(Class::SA, 2), claimed(Class::SA, 0x13)], [[1, 2], [0x12, 0x13]]);
    assert_eq!([claimed(Class::PERFORMANCE, 2), claimed(Class::SA, 0x7f)], [[2], [0x7f]]);
    for wanted in [&[][..], &[(0, 0)], &[(7, 0)], &[(0x80, 0)], &[(1, 0), (1, 0x10000)]] {
        assert!(selection(Class::SA, 0, wanted).is_err(), "{wanted:?}");
    }
    let oui = |class, oui| selection(Class(class), oui, &[(1, 0)]).ok().map(|it| it.served.oui);
    assert_eq!(
        [oui(0x30, 5), oui(3, 1 << 24), oui(0x30, 1 << 24), oui(2, 0)],
        [Some(5), Some(0), None, None]
    );
    let other_vendors = selection(Class(0x30), 5, &[(1, 0)]).unwrap();
    assert_eq!(other_vendors.refusal(&packet(Class(0x30), 1, 2, 1).mad), Some(0x0c));
}

#[test]
fn a_request_that_is_not_selected_gets_an_error_status_or_nothing() {
    let mut bench = Bench::new(1);
    let [mut other_attribute, mut other_version, mut other_partition] =
        [1, 2, 3].map(|tid| get(2, tid));
    (other_attribute.mad[17], other_version.mad[0]) = (0x12, 0x80);
    (other_partition.header.route.pkey_index, bench.service.options.pkey_index) = (1, Some(0));
    let strays = [data(0, 2, 0), ack(1, 2), abort(127), data(flag::FIRST, 2, 0)];
    let others = [other_attribute, other_version, other_partition, notice(get(2, 4))];
    for request in others.into_iter().chain(strays.map(|header| with_header(get(2, 5), header))) {
        bench.receive(0, request);
    }
    assert_eq!(bench.sent(0), [(1, 0x0c, None), (2, 0x04, None), (5, 0, Some(abort(120)))]);
    let counters = [Counter::Unrouted, Counter::Dropped, Counter::Dead, Counter::AbortsBadFirst];
    assert_eq!((counters.map(|it| bench.port.counted(it)), bench.load()), ([2, 2, 3, 1], 0));
}

#[test]
fn a_response_has_the_programs_headers_and_nothing_of_the_requests_data() {
    let mut request = get(2, 9);
    request.mad[24..].fill(0xee);
    let sent = Bench::new(1).serve(0, request, 200).packet;
    assert_eq!(
        sent.mad[..24],
        [1, 3, 2, 0x81, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0x35, 0, 0, 0, 0, 0, 4]
    );
    assert_eq!(
        (&sent.mad[24..45], sent.mad[45], &sent.mad[56..]),
        (&[0; 21][..], 8, &[1; 200][..])
    );
    let too_many = Bench::new(1).serve(0, get(2, 9), 201).packet.mad;
    assert_eq!((too_many.status(), Header::of(&too_many)), (0x0400, None));

    let refusal = |class, method, size, record_size| {
        let data = vec![0; size];
        Response::new(&packet(class, method, 2, 1).mad, &Answer { record_size, ..answer(&data) })
            .err()
    };
    assert_eq!([12, 8 << 16].map(|size| refusal(Class::SA, 1, 0, size)), [Some(Error::Invalid); 2]);
    let too_large = [refusal(Class::PERFORMANCE, 1, 193, 0), refusal(Class::SA, 5, 201, 0)];
    assert_eq!(too_large, [Some(Error::TooLarge); 2]);
    assert_eq!(
        [refusal(Class::PERFORMANCE, 0x12, 192, 0), refusal(Class(0x30), 1, 217, 0)],
        [None; 2]
    );
}

#[test]
fn a_repeat_is_dropped_and_a_request_that_waits_too_long_expires() {
    let mut bench = Bench::new(9);
    for (at, lid) in [(0, 2), (1, 2), (1, 3)] {
        bench.receive(at, get(lid, 1));
    }
    for (lid, stored) in [(4, 0), (5, 1)] {
        bench.receive(3201, Packet { stored: Some(ms(stored)), ..get(lid, 1) });
    }
    let taken = [(); 3].map(|()| bench.take(3201).map(|request| request.from.peer().0));
    assert_eq!(taken, [Some(3), Some(5), None]);
    assert_eq!([Counter::Duplicates, Counter::Expired].map(|it| bench.port.counted(it)), [1, 2]);
}

#[test]
fn busy_is_the_answer_only_while_the_program_holds_every_context() {
    let mut bench = Bench::new(1);
    [1, 2, 2].into_iter().for_each(|tid| bench.receive(0, get(2, tid)));
    assert!(!bench.service.readiness().reads_ahead && bench.service.poll_timeout() == Time::NEVER);
    let first = bench.take(0).unwrap();
    bench.receive(0, get(2, 3));
    bench.receive(0, packet(Class::SA, method::TRAP, 2, 4));
    assert_eq!(bench.sent(0), [(3, 1, None)]);
    bench.service.forget(&mut bench.port.at(ms(1)), &first);
    bench.receive(1, get(2, 5));
    let second = bench.take(1).unwrap();
    bench.respond(1, &second, 0);
    bench.receive(1, get(2, 6));
    assert_eq!((second.first.tid(), bench.take(1).unwrap().first.tid()), (2, 5));
    assert_eq!((bench.sent(1), bench.port.counted(Counter::Duplicates)), (vec![], 1));
    bench.time_out(101);
    assert_eq!(bench.sent(101), [(6, 1, None)]);
}

#[test]
fn a_full_backlog_gives_up_its_oldest_and_an_old_one_expires() {
    let mut bench = Bench::new(1);
    (0..4098).for_each(|tid| bench.receive(0, get(2, tid)));
    assert_eq!(bench.sent(0), [(1, 1, None)]);
    assert!(bench.take(3201).is_none() && bench.service.readiness().reads_ahead);
    assert_eq!(bench.port.counted(Counter::Expired), 4097);
}

#[test]
fn only_another_client_takes_the_place_of_one_that_has_stalled_several_transfers() {
    for (clients, aborted) in [([2, 2, 3], &[(1, 0, Some(abort(127)))][..]), ([2, 4, 3], &[])] {
        let mut bench = Bench::new(3);
        (0..).zip(clients).for_each(|(tid, lid)| drop(bench.serve(0, get_table(lid, tid), 400)));
        bench.receive(5, get(2, 7));
        bench.receive(6, get(9, 8));
        bench.time_out(105);
        let last = if aborted.is_empty() { &[(8, 1, None)] } else { aborted };
        assert_eq!(bench.sent(105), [&[(7, 1, None)], last].concat());
        assert_eq!(bench.take(105).is_some(), !aborted.is_empty());
    }
}

#[test]
fn transfers_that_move_keep_their_places() {
    let mut bench = Bench::new(2);
    (0..2).for_each(|tid| drop(bench.serve(0, get_table(2, tid), 600)));
    bench.receive(5, get(9, 8));
    (0..2).for_each(|tid| bench.receive(100, with_header(get_table(2, tid), ack(1, 2))));
    bench.sent(100);
    bench.time_out(105);
    assert_eq!(bench.sent(105), [(8, 1, None)]);
}

#[test]
fn a_transfer_is_repeated_three_times_and_then_aborted() {
    let mut bench = Bench::new(1);
    let first = data(flag::FIRST, 1, 440);
    assert_eq!(Header::of(&bench.serve(0, get_table(2, 1), 400).packet.mad), Some(first));
    for (at, header) in [(2000, first), (4000, first), (6000, first), (8000, abort(126))] {
        bench.time_out(at);
        assert_eq!(bench.service.can_transmit(), header == first);
        assert_eq!(bench.sent(at), [(1, 0, Some(header))]);
    }
    assert_eq!((bench.port.counted(Counter::Resends), bench.load()), (3, 0));
}

#[test]
fn a_long_request_is_acknowledged_and_its_turn_opens_the_answers_window() {
    let mut bench = Bench::new(1);
    let segment = |header| with_header(get_table(2, 1), header);
    bench.receive(0, segment(Header { response_time: 20, ..data(flag::FIRST, 1, 0) }));
    bench.time_out(2000);
    (0..2).for_each(|_| bench.receive(2001, segment(data(flag::LAST, 2, 25))));
    let acks = [ack(1, 65), ack(1, 65), ack(2, 66), ack(2, 66)];
    assert_eq!(bench.sent(2001), acks.map(|ack| (1, 0, Some(ack))));
    let request = bench.take(2001).unwrap();
    [ack(0, 2), ack(1, 9), abort(127)].into_iter().for_each(|it| bench.receive(2002, segment(it)));
    bench.respond(3000, &request, 600);
    assert_eq!((request.data.len(), bench.sent(3000)), (205, vec![(1, 0, Some(data(0, 2, 0)))]));
    assert_eq!(bench.service.poll_timeout(), ms(3000) + 4_294_967);
}

#[test]
fn the_end_of_a_long_request_is_acknowledged_again_after_its_plain_answer() {
    let mut bench = Bench::new(1);
    let segment = |tid, header| with_header(get(2, tid), header);
    bench.receive(0, segment(1, data(flag::FIRST, 1, 0)));
    bench.receive(0, segment(1, data(0, 2, 0)));
    bench.serve(0, segment(1, data(flag::LAST, 3, 25)), 0);
    bench.sent(0);
    for (tid, header) in
        [(1, data(0, 2, 0)), (1, data(flag::LAST, 3, 25)), (2, data(flag::LAST, 3, 25))]
    {
        bench.receive(1000, segment(tid, header));
    }
    assert_eq!((bench.sent(1000), bench.load()), (vec![(1, 0, Some(ack(3, 67)))], 0));
}

#[test]
fn a_request_over_the_limit_is_stopped_and_closing_aborts_the_transfers() {
    let mut bench = Bench::new(9);
    let first = |tid, size: u32| {
        with_header(get_table(2, tid), data(flag::FIRST, 1, size + 20 * size.div_ceil(200)))
    };
    bench.serve(0, get_table(2, 1), 400);
    [first(2, (1 << 20) + 1), first(3, 1 << 20), get(2, 4)]
        .into_iter()
        .for_each(|it| bench.receive(0, it));
    assert_eq!(
        bench.sent(0),
        [(2, 0, Some(Header { kind: 3, ..abort(1) })), (3, 0, Some(ack(1, 65)))]
    );
    bench.service.close(&mut bench.port.at(ms(1)));
    assert_eq!(bench.sent(1), [1, 3].map(|tid| (tid, 0, Some(abort(127)))));
    let port = &mut bench.port.at(ms(1));
    assert_eq!(
        bench.service.handle_receive_error(port, Error::Interrupted),
        Err(Error::Interrupted)
    );
}

#[test]
fn a_refused_answer_is_offered_again_only_behind_an_ack() {
    let mut bench = Bench::new(9);
    let after_ack =
        bench.serve(0, with_header(get(2, 1), data(flag::FIRST | flag::LAST, 1, 20)), 0);
    let offers = [999, 1000].map(|at| bench.refuse(at, &after_ack, REFUSAL));
    assert_eq!(offers, [Ok(Some(1000)), Err(REFUSAL)]);
    assert_eq!(bench.refuse(0, &after_ack, Error::NoMemory), Err(Error::NoMemory));
    for outcome in [Err(REFUSAL), Ok(None)] {
        let plain = bench.serve(0, get(2, 2), 0);
        assert_eq!(bench.refuse(0, &plain, REFUSAL), outcome, "the first answer serves a repeat");
    }
    let transfer = bench.serve(0, get_table(2, 3), 400);
    assert_eq!((bench.refuse(0, &transfer, REFUSAL), bench.load()), (Err(REFUSAL), 0));
}
