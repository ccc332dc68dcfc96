//! The scheduler's decisions that a whole sweep does not show.

use super::{data, ms, notice, with_header};
use crate::address::PortId;
use crate::counter::Counter;
use crate::error::{Errno, Error, Result};
use crate::proto::machine::{Machine, TestPort};
use crate::proto::queue::{Options, Scheduler};
use crate::proto::retry::RetryPolicy;
use crate::proto::transaction::Submission;
use crate::time::Time;
use crate::wire::rmpp::flag;
use crate::wire::{Class, Packet, Request, method};

struct Bench {
    port: TestPort,
    queue: Scheduler,
}

impl Bench {
    fn new(wanted: Options) -> Self {
        let mut queue = Scheduler::default();
        let change = |options: &mut Options| {
            *options = wanted;
            Ok(())
        };
        queue.configure(change).unwrap();
        Self { port: TestPort::new(), queue }
    }

    fn submit_to(&mut self, class: Class, to: &PortId) {
        self.submit_method(class, method::GET, to);
    }

    fn submit_method(&mut self, class: Class, method: u8, to: &PortId) {
        let submission = Submission::new(&Request::new(class, method, 0x12, 0), to, &[]);
        let submission = Submission { retry: RetryPolicy::new(1000, 2), ..submission.unwrap() };
        self.queue.submit(submission, to.lid as u64).unwrap();
    }

    /// Each request's tag is its LID.
    fn submit(&mut self, lids: impl IntoIterator<Item = u16>) {
        lids.into_iter().for_each(|lid| self.submit_to(Class::PERFORMANCE, &PortId::at(lid)));
    }

    /// Runs the timers that are due, and returns what the queue then sends.
    fn sent(&mut self, at: u64) -> Vec<Packet> {
        let (port, mut packet) = (&mut self.port.at(ms(at)), Packet::empty());
        self.queue.handle_timeout(port);
        let sent = std::iter::from_fn(|| {
            self.queue.poll_transmit(port, &mut packet).then(|| packet.clone())
        });
        let sent = sent.collect();
        assert!(!self.queue.can_transmit());
        sent
    }

    fn lids(&mut self, at: u64) -> Vec<u16> {
        self.sent(at).iter().map(|packet| packet.header.route.peer().0).collect()
    }

    fn receive(&mut self, at: u64, mut packet: Packet) {
        self.queue.handle_packet(&mut self.port.at(ms(at)), &mut packet);
    }

    fn answer(&mut self, at: u64, request: &Packet) {
        let mut reply = request.clone();
        reply.mad[3] |= method::RESPONSE;
        self.receive(at, reply);
    }

    fn ended(&mut self) -> Vec<(u64, Result<()>)> {
        let ended = std::iter::from_fn(|| self.queue.poll_item(&mut self.port.at(ms(0))));
        ended.map(|completion| (completion.tag, completion.outcome.map(drop))).collect()
    }
}

fn window_of(window: usize) -> Options {
    Options { window, ..Options::default() }
}

#[test]
fn routes_and_gids_tell_destinations_apart() {
    let mut bench = Bench::new(Options { per_destination: 1, ..Options::default() });
    for route in ["0,1", "0,2", "0,1,1", "0,1"] {
        let mut to = PortId::LOCAL;
        to.path.parse(route.as_bytes(), 0, 0).unwrap();
        bench.submit_to(Class::DIRECTED_SMP, &to);
    }
    for gid in [[1; 16], [2; 16], [1; 16]] {
        bench.submit_to(Class::SA, &PortId { grh_present: 1, gid, ..PortId::at(5) });
    }
    assert_eq!(
        (bench.sent(0).len(), bench.queue.readiness().load, bench.queue.pending()),
        (5, 5, 7)
    );
}

#[test]
fn a_request_is_overdue_after_eight_round_trips_or_at_first_half_its_timeout() {
    let mut bench = Bench::new(window_of(1));
    bench.submit(1..=4);
    let mut request = bench.sent(0);
    assert_eq!(bench.queue.poll_timeout(), ms(500));
    for (answered, overdue) in [(80, 80 + 8 * 80), (88, 88 + 7 * 80 + 8)] {
        bench.answer(answered, &request[0]);
        request = bench.sent(answered);
        assert_eq!(bench.queue.poll_timeout(), ms(overdue));
    }
    assert_eq!((bench.lids(655), bench.lids(656)), (vec![], vec![4]));

    let mut bench = Bench::new(window_of(1));
    bench.submit(1..=2);
    let request = bench.sent(0);
    bench.answer(1, &request[0]);
    bench.sent(1);
    assert_eq!(bench.queue.poll_timeout(), ms(21));
}

#[test]
fn after_a_window_of_silent_destinations_the_list_is_taken_from_its_other_end() {
    let mut bench = Bench::new(window_of(3));
    bench.submit(1..=12);
    assert_eq!([0, 500, 1000].map(|at| bench.lids(at)), [[1, 2, 3], [12, 11, 10], [9, 8, 7]]);
}

#[test]
fn a_list_of_smps_turns_after_their_own_window() {
    let mut bench = Bench::new(Options { smp_window: 2, ..Options::default() });
    (1..=8).for_each(|lid| bench.submit_to(Class::SMP, &PortId::at(lid)));
    let first = bench.sent(0);
    first.into_iter().for_each(|request| bench.receive(1000, notice(request)));
    assert_eq!(bench.lids(1000)[0], 8);
}

#[test]
fn a_table_is_not_overdue_while_its_segments_come() {
    let mut bench = Bench::new(window_of(1));
    (1..=2).for_each(|lid| bench.submit_to(Class::SA, &PortId::at(lid)));
    let request = bench.sent(0).remove(0);
    bench.answer(50, &with_header(request.clone(), data(flag::FIRST, 1, 3 * 220)));
    bench.answer(400, &with_header(request, data(0, 2, 0)));
    assert!(!bench.lids(799).contains(&2) && bench.lids(800).contains(&2));
}

#[test]
fn a_timeout_condemns_no_others_if_the_destination_has_answered_meanwhile() {
    let mut bench = Bench::new(Options { overdue_window: 0, ..Options::default() });
    bench.submit([1; 4]);
    let first = bench.sent(0);
    bench.answer(900, &first[1]);
    bench.sent(900);
    bench.receive(1000, notice(first[0].clone()));
    let again = bench.sent(1000).remove(0);
    bench.receive(2000, notice(again));
    assert_eq!(bench.ended(), [(1, Ok(())), (1, Err(Error::Silence))]);
}

#[test]
fn a_retry_to_a_silent_destination_waits_behind_the_live_ones() {
    let mut bench = Bench::new(Options { overdue_window: 0, ..window_of(1) });
    bench.submit(1..=2);
    let first = bench.sent(0);
    bench.receive(1000, notice(first[0].clone()));
    let second = bench.sent(1000);
    bench.answer(1001, &second[0]);
    assert_eq!((bench.lids(1001), bench.ended()), (vec![1], vec![(2, Ok(()))]));
}

#[test]
fn a_program_that_keeps_submitting_does_not_starve_a_silent_destination() {
    let mut bench = Bench::new(Options { overdue_window: 0, ..window_of(1) });
    bench.submit([1]);
    bench.sent(0);
    bench.sent(1135);
    bench.sent(2270);
    assert_eq!(bench.ended(), [(1, Err(Error::Silence))]);
    bench.submit([1, 2, 3]);
    let turns = (4..10).map(|lid| {
        let request = bench.sent(3000).remove(0);
        bench.answer(3000, &request);
        bench.ended();
        bench.submit([lid]);
        request.header.route.peer().0
    });
    assert_eq!(turns.collect::<Vec<_>>(), [2, 3, 4, 5, 1, 6]);
}

#[test]
fn a_cancelled_request_keeps_its_place_until_it_is_off_the_wire() {
    let mut bench = Bench::new(Options { overdue_window: 0, ..window_of(3) });
    bench.submit(1..=4);
    let sent = bench.sent(0);
    assert_eq!(bench.queue.cancel(&mut bench.port.at(ms(1))), 4);
    assert_eq!(bench.ended(), [1, 2, 3, 4].map(|tag| (tag, Err(Error::Closed))));
    bench.submit([2, 3, 1, 5, 6, 7]);
    assert!(bench.lids(1).is_empty());
    bench.answer(2, &sent[0]);
    assert_eq!(bench.lids(2), [2]);
    bench.receive(1000, notice(sent[2].clone()));
    assert_eq!(bench.lids(1000), [1], "3 has proved silent");
    assert_eq!(bench.lids(1135).len(), 1);
    assert_eq!((bench.ended(), bench.port.counted(Counter::Stale)), (vec![], 2));
}

#[test]
fn only_a_write_waits_and_only_for_its_own_class() {
    let (vendor, without_rmpp) = (Class(0x30), Class(0x0a));
    for (requests, at_once) in [
        (&[(vendor, method::GET), (vendor, method::GET_TABLE), (vendor, method::GET_MULTI)][..], 3),
        (&[(without_rmpp, method::GET), (without_rmpp, method::GET_TABLE)], 1),
        (&[(vendor, method::SET), (vendor, method::SET)], 1),
        (&[(vendor, method::GET), (vendor, method::SEND), (vendor, method::GET)], 1),
        (&[(vendor, method::GET), (vendor, method::SET), (without_rmpp, method::SET)], 2),
    ] {
        let mut bench = Bench::new(Options { per_destination: 8, ..Options::default() });
        for &(class, method) in requests {
            bench.submit_method(class, method, &PortId::at(1));
        }
        assert_eq!(bench.sent(0).len(), at_once, "{requests:?}");
    }
}

#[test]
fn a_cancelled_write_holds_up_its_class_until_it_is_off_the_wire_and_a_cancelled_read_does_not() {
    for (cancelled, at_once) in [(method::SET, 0), (method::GET, 1)] {
        let mut bench = Bench::new(Options::default());
        bench.submit_method(Class::PERFORMANCE, cancelled, &PortId::at(1));
        let sent = bench.sent(0);
        bench.queue.cancel(&mut bench.port.at(ms(1)));
        bench.submit_method(Class::PERFORMANCE, method::SET, &PortId::at(1));
        assert_eq!(bench.sent(1).len(), at_once);
        bench.answer(2, &sent[0]);
        assert_eq!(bench.sent(2).len(), 1 - at_once);
    }
}

#[test]
fn a_cancel_marks_only_overdue_destinations_as_silent() {
    for (cancelled, order) in [(19, vec![1, 2]), (20, vec![2])] {
        let mut bench = Bench::new(Options::default());
        bench.submit([1]);
        bench.sent(0);
        bench.queue.cancel(&mut bench.port.at(ms(cancelled)));
        bench.submit([1, 2]);
        assert_eq!(bench.lids(21), order);
    }
}

#[test]
fn a_refused_send_ends_its_request_and_a_slow_one_puts_off_its_deadline() {
    let mut bench = Bench::new(Options { overdue_window: 0, ..Options::default() });
    bench.submit(1..=2);
    let (sent, refusal) = (bench.sent(0), Error::Send(Errno::EIO));
    bench.queue.handle_sent(&mut bench.port.at(ms(0)), &sent[0], Err(refusal));
    bench.queue.handle_sent(&mut bench.port.at(ms(5)), &sent[1], Ok(5000));
    assert_eq!((bench.ended(), bench.queue.poll_timeout()), (vec![(1, Err(refusal))], ms(1140)));
    bench.queue.cancel(&mut bench.port.at(ms(5)));
    for (sent_again, load) in [(Ok(1000), 1), (Err(refusal), 0)] {
        bench.queue.handle_sent(&mut bench.port.at(ms(5)), &sent[1], sent_again);
        assert_eq!(bench.queue.readiness().load, load);
    }
}

#[test]
fn a_broken_device_ends_all_requests_and_a_signal_only_an_interruptible_wait() {
    let broken = Error::Receive(Errno::EIO);
    for (is_interruptible, after_signal) in [(false, Ok(())), (true, Err(Error::Interrupted))] {
        let mut bench = Bench::new(Options { is_interruptible, ..window_of(1) });
        bench.submit(1..=2);
        bench.queue.submit_failed(Error::Invalid, 9).unwrap();
        bench.sent(0);
        let port = &mut bench.port.at(ms(1));
        assert_eq!(bench.queue.handle_receive_error(port, Error::Interrupted), after_signal);
        assert_eq!(bench.queue.handle_receive_error(port, broken), Ok(()));
        assert_eq!(bench.ended(), [(9, Err(Error::Invalid)), (1, Err(broken)), (2, Err(broken))]);
        assert_eq!(bench.queue.poll_timeout(), Time::NEVER);
    }
}

#[test]
fn retries_to_destinations_that_were_live_may_use_the_main_window() {
    let mut bench = Bench::new(Options { overdue_window: 1, ..window_of(2) });
    bench.submit(1..=4);
    bench.sent(0).into_iter().for_each(|request| bench.receive(1000, notice(request)));
    let [live, _, first_retry] = &bench.sent(1000)[..] else { panic!("both windows are full") };
    bench.answer(1001, live);
    assert_eq!((first_retry.header.route.peer().0, bench.lids(1001)), (1, vec![2]));
}

#[test]
fn an_smp_that_waits_for_its_window_holds_up_no_other_class_of_its_destination() {
    let mut bench = Bench::new(Options { smp_window: 1, ..Options::default() });
    (1..=2).for_each(|lid| bench.submit_to(Class::SMP, &PortId::at(lid)));
    bench.submit([2]);
    let mut classes: Vec<_> = bench.sent(0).iter().map(|packet| packet.mad.class().0).collect();
    classes.sort_unstable();
    assert_eq!(classes, [Class::SMP.0, Class::PERFORMANCE.0]);
}
