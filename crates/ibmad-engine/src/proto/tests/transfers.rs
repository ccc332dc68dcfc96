//! A transaction whose request or reply takes part in RMPP.

use super::{abort, ack, data, ms, with_header};
use crate::address::{DEFAULT_QKEY, PortId};
use crate::counter::Counter;
use crate::error::{Errno, Error, Result};
use crate::event::Call;
use crate::proto::demux::WantedTid;
use crate::proto::machine::TestPort;
use crate::proto::retry::RetryPolicy;
use crate::proto::transaction::{Milestone, Policy, Submission, Transaction};
use crate::wire::rmpp::{Header, flag};
use crate::wire::{Class, Packet, Request, method};

const ONLY: u8 = flag::FIRST | flag::LAST;
const MADX: Policy = Policy::madx(600);

struct Bench {
    port: TestPort,
    transaction: Transaction,
    /// The latest packet that went out.
    request: Packet,
}

fn submission(method: u8, size: usize) -> Submission {
    let request = Request::new(Class::SA, method, 0x11, 0);
    let submission = Submission::new(&request, &PortId::at(9), &vec![1; size]).unwrap();
    Submission { retry: RetryPolicy::new(1000, 3), ..submission }
}

impl Bench {
    fn new(submission: Submission, policy: Policy) -> Self {
        let (mut port, transaction) =
            (TestPort::new(), Transaction::submitted(submission, 0, policy));
        let mut transaction = transaction.unwrap();
        transaction.open(&mut port.at(ms(0)), WantedTid::Fresh).unwrap();
        Self { port, transaction, request: Packet::empty() }
    }

    fn asked(submission: Submission, policy: Policy) -> Self {
        let mut bench = Self::new(submission, policy);
        bench.sent(0);
        bench
    }

    /// Returns the segment number and the timeout of each packet that goes out.
    fn sent(&mut self, at: u64) -> Vec<(u32, i32)> {
        let (port, mut sent) = (&mut self.port.at(ms(at)), Vec::new());
        while self.transaction.poll_transmit(port, &mut self.request).unwrap() {
            sent.push((Header::parse(&self.request.mad).segment, self.request.header.timeout_ms));
        }
        sent
    }

    fn posted(&mut self) -> Vec<Header> {
        self.port.outbox.drain(..).map(|packet| Header::parse(&packet.mad)).collect()
    }

    /// Returns a reply with this RMPP header and records of 64 bytes.
    fn reply(&self, header: Header) -> Packet {
        let mut reply = with_header(self.request.clone(), header);
        (reply.mad[3], reply.mad[45]) = (reply.mad[3] | method::RESPONSE, 8);
        reply
    }

    /// The size of the reply's data and the number of its records, if it is whole.
    fn receive(&mut self, mut packet: Packet) -> Result<Option<(usize, usize)>> {
        let progress = self.transaction.handle_packet(&mut self.port.at(ms(0)), &mut packet);
        progress.map(|reply| reply.map(|reply| (reply.data.len(), reply.record_count)))
    }

    fn answer(&mut self, header: Header) -> Result<Option<(usize, usize)>> {
        self.receive(self.reply(header))
    }

    fn time_out(&mut self, at: u64) -> Result<()> {
        assert_eq!(self.transaction.poll_timeout(), ms(at));
        self.transaction.handle_timeout(&mut self.port.at(ms(at)))
    }
}

fn plain() -> Header {
    Header::parse(&[0; 36])
}

#[test]
fn what_nothing_would_answer_is_refused_and_a_bare_lid_means_qp_1() {
    let route = |class, method, to: PortId, size| {
        let submission = Submission::new(&Request::new(class, method, 1, 0), &to, &vec![0; size]);
        submission.ok().map(|it| it.route.port_id()).map(|to| (to.qp, to.qkey))
    };
    let (at, by_gid) = (PortId::at(9), PortId { grh_present: 1, ..PortId::LOCAL });
    let general = [route(Class::PERFORMANCE, 2, at, 192), route(Class::SA, 1, by_gid, 0)];
    assert_eq!(general, [Some((1, DEFAULT_QKEY)); 2]);
    assert_eq!(route(Class::SA, 1, PortId { qp: 5, ..at }, 0), Some((5, 0)));
    let smps = [route(Class::SMP, 1, at, 0), route(Class::DIRECTED_SMP, 1, PortId::LOCAL, 0)];
    assert_eq!(smps, [Some((0, 0)); 2]);
    assert_eq!(route(Class::PERFORMANCE, 2, at, 193), None);
    assert_eq!([route(Class::SA, 0x81, at, 0), route(Class::SA, 1, PortId::LOCAL, 0)], [None; 2]);
}

#[test]
fn the_first_and_last_segments_and_the_turn_let_a_plain_reply_through() {
    let mut bench = Bench::new(submission(method::SET, 1200), MADX);
    assert_eq!(bench.sent(0), [(1, 1000)]);
    bench.answer(ack(1, 65)).unwrap();
    assert_eq!(bench.sent(0), [(2, 0), (3, 0), (4, 1000), (5, 1000), (6, 1000)]);
    bench.answer(ack(6, 70)).unwrap();
    assert_eq!((bench.sent(0), Header::parse(&bench.request.mad)), (vec![(0, 1000)], ack(0, 1)));
    assert_eq!(bench.answer(plain()), Ok(Some((200, 1))));
    assert_eq!(Bench::new(submission(method::SET, 201), MADX).sent(0), [(0, 1000), (1, 1000)]);
}

#[test]
fn a_long_request_is_repeated_under_its_own_tid_and_then_under_a_new_one() {
    let mut bench = Bench::asked(submission(method::SET, 600), MADX);
    let first = bench.request.mad.tid();
    for (at, tid) in [(1000, Some(first)), (1000, Some(first + 1)), (1000, None)] {
        for acknowledged in [1, 3] {
            bench.answer(ack(acknowledged, 65)).unwrap();
            bench.sent(0);
        }
        let again = bench.time_out(at).map(|()| (bench.sent(0), bench.request.mad.tid()));
        assert_eq!(again, tid.map(|tid| (vec![(1, 1000)], tid)).ok_or(Error::Silence));
    }
    assert_eq!(bench.transaction.poll_milestone(), Some(Milestone::Retried { earlier: 2 }));
}

#[test]
fn a_long_request_that_nobody_acknowledges_is_aborted_and_one_with_no_timeout_is_repeated() {
    let mut bench = Bench::asked(submission(method::SET, 600), MADX);
    for at in [1000, 2000] {
        assert_eq!((bench.time_out(at), bench.sent(at)), (Ok(()), vec![(1, 1000)]));
    }
    assert_eq!((bench.time_out(3000), bench.posted()), (Err(Error::Silence), vec![abort(126)]));
    bench.transaction.close(&mut bench.port.at(ms(3000)), Some(Error::Silence));
    assert_eq!([Counter::Resends, Counter::Timeouts].map(|it| bench.port.counted(it)), [2, 1]);

    let endless = Submission { retry: RetryPolicy::new(-1, 2), ..submission(method::SET, 600) };
    let mut bench = Bench::asked(endless, MADX);
    assert_eq!((bench.time_out(2000), bench.sent(2000)), (Ok(()), vec![(1, 2000)]));
}

#[test]
fn a_refusal_ends_a_long_request_only_at_its_first_segment_or_its_turn() {
    let (mut bench, refusal) =
        (Bench::asked(submission(method::SET, 600), MADX), Error::Send(Errno::EIO));
    for (outcome, acknowledged) in [(Err(refusal), 1), (Ok(()), 3), (Err(refusal), 3)] {
        let port = &mut bench.port.at(ms(0));
        assert_eq!(bench.transaction.handle_sent(port, &bench.request, Err(refusal)), outcome);
        bench.answer(ack(acknowledged, 65)).unwrap();
        bench.sent(0);
    }
}

#[test]
fn a_segment_that_comes_back_with_a_status_ends_the_request_or_renews_its_tid() {
    for (status, outcome) in [(0x0c, Err(Error::Status(0x0c))), (1, Ok(None))] {
        let mut bench = Bench::asked(submission(method::SET, 600), MADX);
        let mut returned = bench.reply(data(flag::FIRST, 1, 660));
        returned.mad[5] = status;
        assert_eq!(bench.receive(returned.clone()), outcome);
        if outcome.is_ok() {
            bench.transaction.handle_timeout(&mut bench.port.at(ms(63))).unwrap();
            assert_eq!(
                (bench.sent(63).len(), bench.request.mad.tid()),
                (1, returned.mad.tid() + 1)
            );
        }
    }
}

#[test]
fn a_transfer_has_one_peer_and_the_one_asked_wins() {
    let mut bench = Bench::asked(submission(method::GET_TABLE, 0), MADX);
    for (lid, header, acks) in [
        (7, abort(127), 0),
        (7, data(flag::FIRST, 1, 0), 1),
        (8, data(flag::FIRST, 1, 0), 0),
        (9, data(flag::FIRST, 1, 0), 1),
        (7, data(flag::LAST, 2, 20), 0),
        (9, plain(), 0),
    ] {
        let mut reply = bench.reply(header);
        reply.header.route.lid[1] = lid;
        assert_eq!(
            (bench.receive(reply), bench.posted().len()),
            (Ok(None), acks),
            "{lid} {header:?}"
        );
    }
    assert_eq!(bench.port.counted(Counter::Stale), 4);
    assert_eq!(bench.answer(data(flag::LAST, 2, 80)), Ok(Some((260, 4))));
}

#[test]
fn an_abort_goes_to_the_peer_that_sends_the_table() {
    let mut bench = Bench::asked(submission(method::GET_TABLE, 0), MADX);
    let mut first = bench.reply(data(flag::FIRST, 1, 0));
    first.header.route.lid[1] = 7;
    bench.receive(first).unwrap();
    assert_eq!([1000, 2000, 3000].map(|at| bench.time_out(at))[2], Err(Error::Silence));
    let last = bench.port.outbox.pop_back().unwrap();
    assert_eq!((Header::parse(&last.mad), last.header.route.peer().0), (abort(118), 7));
}

#[test]
fn a_table_whose_header_no_kernel_has_filled_is_whole_for_any_agent() {
    let mut bench = Bench::asked(submission(method::GET_TABLE, 0), MADX);
    let reply = Packet { len: 56 + 128, ..bench.reply(Header { flags: flag::ACTIVE, ..plain() }) };
    assert_eq!((bench.receive(reply), bench.posted()), (Ok(Some((128, 2))), vec![]));
}

#[test]
fn only_a_request_that_does_not_fit_one_mad_is_segmented() {
    assert_eq!([200, 201].map(|size| submission(method::SET, size).is_segmented()), [false, true]);
}

#[test]
fn a_table_that_breaks_off_is_acknowledged_again_and_then_aborted() {
    let mut bench = Bench::asked(submission(method::GET_TABLE, 0), MADX);
    bench.answer(data(flag::FIRST, 1, 0)).unwrap();
    assert_eq!(
        [1000, 2000, 3000].map(|at| bench.time_out(at)),
        [Ok(()), Ok(()), Err(Error::Silence)]
    );
    assert_eq!(bench.posted(), [ack(1, 65), ack(1, 65), ack(1, 65), abort(118)]);

    for (header, error, answer) in [
        (abort(127), Error::Aborted, None),
        (Header { kind: 3, ..abort(1) }, Error::Aborted, None),
        (Header { kind: 5, ..abort(0) }, Error::Protocol, Some(121)),
        (Header { status: 1, ..data(0, 2, 0) }, Error::Protocol, Some(124)),
        (Header { version: 2, ..data(0, 2, 0) }, Error::Protocol, Some(125)),
        (data(0, 4, 0), Error::TooLarge, Some(1)),
    ] {
        let mut bench = Bench::asked(submission(method::GET_TABLE, 0), MADX);
        bench.answer(data(flag::FIRST, 1, 0)).unwrap();
        let outcome = (bench.answer(header), bench.posted().get(1).map(|it| it.status));
        assert_eq!(outcome, (Err(error), answer), "{header:?}");
    }
}

#[test]
fn on_omni_path_a_table_that_stalls_is_not_acknowledged_again() {
    let submission = Submission { is_on_omni_path: true, ..submission(method::GET_TABLE, 0) };
    let mut bench = Bench::asked(submission, MADX);
    bench.answer(data(flag::FIRST, 1, 0)).unwrap();
    assert_eq!(bench.time_out(3000), Err(Error::Silence));
    assert_eq!(bench.posted(), [ack(1, 65), abort(118)]);
}

#[test]
fn a_message_that_the_kernel_has_put_together_must_have_its_stated_length() {
    let received = |header, size: usize| {
        let submission =
            Submission { kernel_reassembles: true, ..submission(method::GET_TABLE, 0) };
        let mut bench = Bench::asked(submission, MADX);
        let mut reply = Packet { len: 56 + size, ..bench.reply(header) };
        reply.long = [&reply.mad[..], &[0; 500]].concat()[..reply.len].to_vec();
        (bench.receive(reply), bench.posted().len())
    };
    let whole = |size| (Ok(Some((size, size / 64))), 0);
    for stated in [0, 620, 660] {
        assert_eq!(received(data(flag::FIRST, 1, stated), 600), whole(600));
    }
    assert_eq!(received(data(flag::FIRST, 1, 659), 600), (Err(Error::Protocol), 0));
    assert_eq!(received(data(flag::FIRST, 1, 0), 601), (Err(Error::TooLarge), 0));
    assert_eq!(
        [received(data(ONLY, 1, 84), 64), received(data(ONLY, 1, 220), 200)],
        [whole(64), whole(200)]
    );

    // Under ibsim, segments come as they are, and OpenSM's have no header.
    assert_eq!(received(data(ONLY, 1, 84), 200), (whole(64).0, 1));
    assert_eq!(received(data(flag::FIRST, 1, 440), 200), (Ok(None), 1));
    assert_eq!(received(abort(127), 0), (Err(Error::Aborted), 0));
    let unfilled = Header { flags: flag::ACTIVE, ..plain() };
    assert_eq!(
        [received(unfilled, 128), received(unfilled, 200)],
        [whole(128), (Err(Error::Protocol), 0)]
    );
}

#[test]
fn a_table_without_rmpp_can_only_be_empty() {
    for (base_version, words, first_byte, outcome) in [
        (1, 0, 1, Ok(Some((0, 0)))),
        (1, 8, 0, Err(Error::Protocol)),
        (0x80, 0, 0, Ok(Some((0, 0)))),
        (0x80, 0, 1, Err(Error::Protocol)),
    ] {
        let mut bench = Bench::asked(submission(method::GET_TABLE, 0), MADX);
        let mut reply = bench.reply(plain());
        (reply.mad[0], reply.mad[45], reply.mad[56]) = (base_version, words, first_byte);
        assert_eq!(bench.receive(reply), outcome);
    }
}

#[test]
fn a_blocking_call_takes_a_segment_only_if_its_caller_runs_rmpp() {
    let (first, done) = (data(flag::FIRST, 1, 440), Ok(Some((0, 0))));
    let received = |call, ours: Option<Header>, theirs, status, len| {
        let policy = Policy::of_blocking_call(call, 0, ours.as_ref()).0;
        let mut bench = Bench::asked(submission(method::GET, 0), policy);
        let mut reply = Packet { len, ..bench.reply(theirs) };
        (reply.mad[5], reply.mad[93]) = (status, 7);
        bench.receive(reply)
    };
    assert_eq!(received(Call::RmppRpc, None, data(ONLY, 1, 20), 0, 256), done);
    assert_eq!(received(Call::RmppRpc, None, first, 0, 256), Err(Error::MoreThanOneMad));
    assert_eq!(received(Call::Rpc, None, plain(), 0, 257), Err(Error::MoreThanOneMad));
    let ours = Some(plain());
    assert_eq!([first, plain()].map(|it| received(Call::RmppRpc, ours, it, 0, 256)), [done; 2]);
    assert_eq!(
        received(Call::RmppRpc, ours, Header { version: 2, ..first }, 0, 256),
        Err(Error::Protocol)
    );
    let redirected = [Call::Rpc, Call::RmppRpc].map(|call| received(call, None, plain(), 2, 256));
    assert_eq!(redirected, [Ok(None), Err(Error::Status(2))]);

    let wanted = |tid, ours| Policy::of_blocking_call(Call::RmppRpc, tid, Some(&ours)).1;
    let expected = [WantedTid::Fresh, WantedTid::IfSafe(5), WantedTid::Continued(5)];
    assert_eq!([wanted(0, first), wanted(5, plain()), wanted(5, first)], expected);
    let directed = crate::wire::Mad::starting_with(&[1, 0x81, 1, 0x81, 0x80, 2]);
    let rmpp_rpc = Policy::of_blocking_call(Call::RmppRpc, 0, None).0;
    assert_eq!([rmpp_rpc.status(&directed), MADX.status(&directed)], [0x8002, 2]);
    assert_eq!(MADX.redirect_info(&directed), None);
}
