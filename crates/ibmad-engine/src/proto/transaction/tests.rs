use super::*;
use crate::address::PortId;
use crate::field::*;
use crate::proto::machine::TestPort;
use crate::wire::{BaseVersion, Class, Request, method, response};

const SHORTENING: RetryPolicy =
    RetryPolicy { after_silence: retry::AfterSilence::ShortTries, ..RetryPolicy::new(1000, 3) };

fn ms(milliseconds: u64) -> Time {
    Time(milliseconds * MILLISECOND)
}

struct Bench {
    port: TestPort,
    transaction: Transaction,
}

impl Bench {
    fn new(
        port: TestPort,
        class: Class,
        policy: Policy,
        retry: RetryPolicy,
        wanted: WantedTid,
    ) -> Self {
        let request = Request::new(class, method::GET, 0x12, 0);
        let submission =
            Submission { retry, ..Submission::new(&request, &PortId::at(9), &[]).unwrap() };
        let mut bench =
            Self { port, transaction: Transaction::submitted(submission, 0, policy).unwrap() };
        bench.transaction.open(&mut bench.port.at(ms(0)), wanted).unwrap();
        bench
    }

    fn blocking(port: TestPort, wanted: WantedTid) -> Self {
        Self::new(port, Class::PERFORMANCE, Policy::RPC, SHORTENING, wanted)
    }

    fn sent(&mut self, at: u64) -> Packet {
        let mut packet = Packet::empty();
        assert_eq!(
            self.transaction.poll_transmit(&mut self.port.at(ms(at)), &mut packet),
            Ok(true)
        );
        packet
    }

    fn time_out(&mut self, at: u64) -> Result<()> {
        assert_eq!(self.transaction.poll_timeout(), ms(at));
        self.transaction.handle_timeout(&mut self.port.at(ms(at)))
    }

    fn answer(&mut self, request: &Packet, status: u16) -> Progress {
        let mut reply = request.clone();
        response::from_request(&mut reply.mad, BaseVersion::InfiniBand, status);
        IB_CPI_REDIRECT_LID_F.set(&mut reply.mad[64..], 64);
        IB_CPI_REDIRECT_LID_F.set(&mut reply.mad[56..], 56);
        assert_eq!(self.port.demux.sort(&reply), Ok(self.port.mailbox));
        self.transaction.handle_packet(&mut self.port.at(ms(1)), &mut reply)
    }

    fn close(mut self) -> TestPort {
        self.transaction.close(&mut self.port.at(ms(1)), None);
        self.port
    }
}

#[test]
fn short_tries_have_tids_of_their_own_and_a_slow_reply_to_the_first_still_counts() {
    let mut bench = Bench::blocking(TestPort::new(), WantedTid::Fresh);
    let first = bench.sent(0);
    bench.time_out(1000).unwrap();
    let second = bench.sent(1000);
    bench.time_out(1050).unwrap();
    let third = bench.sent(1050);
    let sends = [&first, &second, &third].map(|it| (it.mad.tid(), it.header.timeout_ms));
    assert_eq!(sends, [(0x8000_0100, 1000), (0x8000_0101, 50), (0x8000_0102, 50)]);
    assert_eq!(bench.answer(&first, 0), Ok(Some(Reply::default())));
    assert_eq!(bench.port.counted(Counter::Retries), 2);
}

#[test]
fn a_tid_goes_out_again_only_if_the_program_chose_it_and_every_send_was_answered() {
    let ask = |port, tid, is_answered| {
        let mut bench = Bench::blocking(port, WantedTid::IfSafe(tid));
        let request = bench.sent(0);
        if is_answered {
            bench.answer(&request, 0).unwrap();
        }
        (bench.close(), request.mad.tid())
    };
    let (port, first) = ask(TestPort::new(), 42, true);
    let (port, second) = ask(port, 42, false);
    let (port, drawn) = ask(port, 42, true);
    let (port, after_drawn) = ask(port, drawn, true);
    assert_eq!([first, second, drawn, after_drawn], [42, 42, 0x8000_0100, 0x8000_0101]);
    assert_eq!(Bench::blocking(port, WantedTid::Continued(42)).sent(0).mad.tid(), 42);
}

#[test]
fn the_policy_says_where_a_redirect_is_read_and_whether_busy_is_retried() {
    let sa = |policy| {
        Bench::new(TestPort::new(), Class::SA, policy, RetryPolicy::new(1600, 2), WantedTid::Fresh)
    };
    for (policy, lid, after_busy) in
        [(Policy::RPC, 64, Err(Error::Status(1))), (Policy::madx(9), 56, Ok(None))]
    {
        let mut bench = sa(policy);
        let request = bench.sent(0);
        assert_eq!(bench.answer(&request, status::REDIRECT), Ok(None));
        let redirected = bench.sent(1);
        assert_eq!(
            (redirected.header.route.peer().0, redirected.mad.tid()),
            (lid, request.mad.tid())
        );
        assert_eq!(bench.answer(&redirected, status::BUSY), after_busy);
    }
}

#[test]
fn an_address_that_the_kernel_refuses_gets_its_grh_once() {
    let mut bench = Bench::blocking(TestPort::new(), WantedTid::Fresh);
    bench.transaction.may_need_grh = true;
    let refused = Err(Error::Send(Errno::EINVAL));
    for (has_grh, outcome) in [(0, Ok(())), (1, refused.map(drop))] {
        let packet = bench.sent(0);
        assert_eq!(
            (packet.header.route.grh_present, bench.transaction.tries().made()),
            (has_grh, 1)
        );
        assert_eq!(
            bench.transaction.handle_sent(&mut bench.port.at(ms(0)), &packet, refused),
            outcome
        );
    }
}

#[test]
fn a_try_is_timed_from_when_the_kernel_took_it() {
    let mut bench = Bench::blocking(TestPort::new(), WantedTid::Fresh);
    let packet = bench.sent(0);
    bench
        .transaction
        .handle_sent(&mut bench.port.at(ms(700)), &packet, Ok(700 * MILLISECOND))
        .unwrap();
    assert_eq!(bench.transaction.poll_timeout(), ms(1700));
}

#[test]
fn a_send_that_a_whole_quota_may_have_overtaken_is_given_the_time_to_wait_for_them() {
    let retry = RetryPolicy::new(800, 1);
    for (overtakers, deadline) in [(15, 910), (16, 1820)] {
        let mut bench =
            Bench::new(TestPort::new(), Class::SA, Policy::RPC, retry, WantedTid::Fresh);
        let packet = bench.sent(0);
        for tid in 0..overtakers {
            bench.port.demux.quota.admit(ms(0), TidKey::new(Class::SA, tid), 910 * MILLISECOND);
        }
        bench.transaction.handle_sent(&mut bench.port.at(ms(0)), &packet, Ok(0)).unwrap();
        assert_eq!(bench.time_out(deadline), Err(Error::Silence));
    }
}
