//! What a daemon that sweeps a fabric again and again may expect of its queue.

use std::ops::Range;

use super::conditions::{Conditions, MadLayer};
use super::network::Network;
use super::nodes::{DEAD, HEALTHY, Query, REDIRECTING};
use super::oracle::Limits;
use super::queues::WatchedQueue;
use crate::error::Error;
use crate::proto::queue::Options;
use crate::time::{MILLISECOND, Micros, SECOND, Time};
use crate::wire::{Class, method};

/// Where the LIDs of many healthy nodes begin.
const FABRIC: u16 = 1000;

struct Daemon {
    network: Network,
    queue: WatchedQueue,
    requests: u32,
}

#[derive(Debug, Default)]
struct Sweep {
    answered: usize,
    errors: Vec<Error>,
    /// When the last answer came. All times here count from the start of the sweep.
    last_answer: Micros,
    took: Micros,
    /// The time and the LID of each send.
    sends: Vec<(Micros, u16)>,
}

impl Daemon {
    fn new(options: Options) -> Self {
        Self::under(Conditions::FAULTLESS, options)
    }

    fn under(conditions: Conditions, options: Options) -> Self {
        let (network, limits) = (Network::logging(conditions), Limits::DEFAULT);
        let queue = WatchedQueue::new(&network, limits, network.queue(limits, options));
        Self { network, queue, requests: 0 }
    }

    fn switch_off(&self, lids: Range<u16>) {
        self.network.with(|world| world.switched_off = lids.collect());
    }

    fn submit(&mut self, class: Class, lids: impl IntoIterator<Item = u16>) {
        for lid in lids {
            self.requests += 1;
            self.queue.submit(&Query::new(class, lid, self.requests));
        }
    }

    fn run_for(&mut self, span: Micros) -> Sweep {
        let (began, mut sweep) = (self.network.now(), Sweep::default());
        self.queue.run_until(began + span, |_, _, outcome| match outcome {
            Ok(()) => {
                (sweep.answered, sweep.last_answer) =
                    (sweep.answered + 1, self.network.now() - began)
            }
            Err(error) => sweep.errors.push(error),
        });
        sweep.took = self.network.now() - began;
        self.network.with(|world| {
            let log = world.log.replace(Vec::new()).unwrap().into_iter();
            sweep.sends.extend(log.map(|(time, sent)| (time - began, sent.header.route.peer().0)));
        });
        sweep
    }

    fn sweep(&mut self, class: Class, lids: impl IntoIterator<Item = u16>) -> Sweep {
        self.submit(class, lids);
        self.run_for(Micros::MAX)
    }

    /// Runs a sweep that is cancelled after 900 ms, and waits until the next is due a second after
    /// its start.
    fn scrape(&mut self, class: Class, lids: impl IntoIterator<Item = u16>) -> Sweep {
        let next = self.network.now() + SECOND;
        self.submit(class, lids);
        let sweep = self.run_for(900 * MILLISECOND);
        self.queue.cancel();
        self.network.with(|world| while world.step(next) {});
        sweep
    }
}

impl Sweep {
    fn first_burst(&self) -> Vec<u16> {
        self.sends.iter().take_while(|send| send.0 == 0).map(|send| send.1).collect()
    }

    fn count(&self, error: Error) -> usize {
        self.errors.iter().filter(|&&found| found == error).count()
    }
}

fn eight_ports(lids: impl Iterator<Item = u16>) -> impl Iterator<Item = u16> {
    lids.flat_map(|lid| [lid; 8])
}

#[test]
fn the_windows_fill_and_destinations_take_turns() {
    let first_burst = |class, nodes: u16| {
        let sweep =
            Daemon::new(Options::default()).sweep(class, eight_ports(FABRIC..FABRIC + nodes));
        assert_eq!([sweep.answered, sweep.sends.len()], [8 * usize::from(nodes); 2]);
        sweep.first_burst().into_iter().map(|lid| lid - FABRIC).collect::<Vec<_>>()
    };
    assert_eq!(first_burst(Class::PERFORMANCE, 3), [0, 1, 2, 0, 1, 2]);
    assert_eq!(first_burst(Class::PERFORMANCE, 100), (0..100).chain(0..28).collect::<Vec<_>>());
    assert_eq!(first_burst(Class::SMP, 100), (0..8).collect::<Vec<_>>());
}

#[test]
fn smps_and_other_requests_take_turns_and_a_full_smp_window_holds_up_no_other() {
    let mut daemon = Daemon::new(Options { smp_window: 2, ..Options::default() });
    daemon.submit(Class::SMP, 1000..1004);
    let sweep = daemon.sweep(Class::PERFORMANCE, 2000..2004);
    assert_eq!(sweep.first_burst(), [2000, 1000, 2001, 1001, 2002, 2003]);
    assert_eq!(sweep.answered, 8);
}

#[test]
fn dead_nodes_cost_one_round_of_tries_in_all() {
    let sweep = |options| {
        let lids = (DEAD..DEAD + 96).chain(HEALTHY..DEAD);
        Daemon::new(options).sweep(Class::PERFORMANCE, eight_ports(lids))
    };
    let rounds = |options| sweep(options).took / (3 * SECOND);
    let usual = sweep(Options::default());
    assert_eq!((usual.answered, usual.errors.len(), usual.took / (3 * SECOND)), (800, 96 * 8, 1));
    let timeouts = usual.count(Error::Silence);
    assert!((96..=2 * 96).contains(&timeouts) && usual.sends.len() == 800 + 3 * timeouts);
    assert_eq!(rounds(Options { overdue_window: 0, window: 64, ..Options::default() }), 2);
    assert!(rounds(Options { fails_fast: false, ..Options::default() }) >= 4);
}

#[test]
fn from_the_second_sweep_on_dead_nodes_hardly_delay_the_live_ones() {
    let fabric = || FABRIC..FABRIC + 2000;
    let healthy = Daemon::new(Options::default()).scrape(Class::PERFORMANCE, fabric());
    assert_eq!(healthy.answered, 2000);
    let mut daemon = Daemon::new(Options::default());
    daemon.switch_off(FABRIC..FABRIC + 300);
    let first = daemon.scrape(Class::PERFORMANCE, fabric());
    assert_eq!(first.answered, 1700, "the live ones waited for the dead ones' tries");
    for _ in 0..3 {
        let later = daemon.scrape(Class::PERFORMANCE, fabric());
        assert_eq!(later.answered, 1700);
        assert!(2 * later.last_answer <= 3 * healthy.last_answer, "{}", later.last_answer);
    }
    daemon.switch_off(0..0);
    let answered = [(); 3].map(|()| daemon.scrape(Class::PERFORMANCE, fabric()).answered);
    assert_eq!(answered[2], 2000, "nodes that have come back must be found");
}

#[test]
fn the_smp_window_holds_across_cancels_and_known_dead_nodes_get_a_quarter_of_it() {
    let mut daemon = Daemon::new(Options::default());
    daemon.switch_off(FABRIC..FABRIC + 20);
    let sweeps = [(); 12].map(|()| daemon.scrape(Class::SMP, FABRIC..FABRIC + 200));
    assert_eq!(daemon.network.with(|world| world.trace.peaks.smps), 8);
    let last = &sweeps[11];
    assert!(last.answered == 180 && last.last_answer < 30 * MILLISECOND, "{last:?}");
    assert_eq!(last.sends.len(), 180 + 2);
}

#[test]
fn after_a_whole_sweep_known_dead_nodes_get_three_quarters_of_the_smp_window() {
    let mut daemon = Daemon::new(Options::default());
    daemon.scrape(Class::SMP, FABRIC..FABRIC + 2);
    daemon.sweep(Class::SMP, DEAD..DEAD + 20);
    let sweep = daemon.sweep(Class::SMP, (DEAD..DEAD + 20).chain([HEALTHY]));
    assert_eq!((sweep.first_burst()[0], sweep.first_burst().len()), (HEALTHY, 1 + 5));
    assert_eq!(sweep.sends.iter().filter(|send| send.0 < SECOND).count(), 1 + 6);
    assert_eq!((sweep.answered, sweep.count(Error::Silence)), (1, 20));
}

#[test]
fn a_request_made_after_the_last_try_finds_a_node_that_has_come_back() {
    let mut daemon = Daemon::new(Options { per_destination: 1, ..Options::default() });
    daemon.switch_off(FABRIC..FABRIC + 1);
    daemon.submit(Class::PERFORMANCE, [FABRIC; 3]);
    assert_eq!(daemon.run_for(2500 * MILLISECOND).sends.len(), 3);
    daemon.switch_off(0..0);
    let sweep = daemon.sweep(Class::PERFORMANCE, [FABRIC; 2]);
    assert_eq!(sweep.errors, [Error::Silence, Error::Unreachable, Error::Unreachable]);
    assert_eq!(sweep.answered, 2);
}

#[test]
fn a_redirect_is_remembered_until_its_target_falls_silent() {
    let mut daemon = Daemon::new(Options { per_destination: 1, ..Options::default() });
    let mut sends = |off: Range<u16>| {
        daemon.switch_off(off);
        let sweep = daemon.sweep(Class::PERFORMANCE, [REDIRECTING; 2]);
        (sweep.answered, sweep.sends.into_iter().map(|send| send.1).collect::<Vec<_>>())
    };
    assert_eq!(sends(0..0), (2, vec![REDIRECTING, HEALTHY, HEALTHY]));
    let asked_again = [&[HEALTHY; 3][..], &[REDIRECTING], &[HEALTHY; 3]].concat();
    assert_eq!(sends(HEALTHY..HEALTHY + 1), (0, asked_again));
}

#[test]
fn sa_requests_past_the_kernels_quota_get_all_their_tries_on_the_wire() {
    for notice_delay in [Some(2000), None] {
        let conditions = Conditions {
            mad_layer: MadLayer::LinuxWithQuota,
            notice_delay,
            ..Conditions::FAULTLESS
        };
        let mut daemon = Daemon::under(conditions, Options::default());
        let sweep = daemon.sweep(Class::SA, (DEAD..DEAD + 40).chain(HEALTHY..HEALTHY + 40));
        assert_eq!((sweep.first_burst().len(), sweep.sends.len()), (16, 3 * 40 + 40));
        assert_eq!((sweep.answered, sweep.count(Error::Silence)), (40, 40));
    }
}

#[test]
fn a_long_run_of_sa_requests_does_not_put_off_the_end_of_a_lost_one() {
    let conditions = Conditions { notice_delay: None, ..Conditions::FAULTLESS };
    let mut daemon = Daemon::under(conditions, Options { window: 32, ..Options::default() });
    let sweep = daemon.sweep(Class::SA, (FABRIC..FABRIC + 1000).chain([DEAD]));
    assert!(sweep.answered == 1000 && sweep.took < 6 * SECOND, "{}", sweep.took);
}

#[test]
fn without_notices_the_time_for_dead_nodes_grows_evenly_with_their_number() {
    let took = |nodes: u16| {
        let conditions = Conditions { notice_delay: None, ..Conditions::FAULTLESS };
        let wide = Options { window: 4096, smp_window: 4096, ..Options::default() };
        let mut daemon = Daemon::under(conditions, wide);
        daemon.switch_off(FABRIC..FABRIC + nodes);
        daemon.sweep(Class::SMP, FABRIC..FABRIC + nodes).took
    };
    let (fewer, more) = (took(1000), took(1200));
    assert!(10 * more <= 13 * fewer, "{fewer} and {more}");
}

#[test]
fn lost_requests_with_no_timeout_never_fill_a_window_or_the_kernels_quota_for_good() {
    for (class, sweeps) in [(Class::SMP, 40), (Class::SA, 25)] {
        let conditions =
            Conditions { mad_layer: MadLayer::LinuxWithQuota, ..Conditions::FAULTLESS };
        let network = Network::new(0, conditions);
        let queue = network.queue(Limits { timeout_ms: -1, tries: None }, Options::default());
        let dead_nodes = if class == Class::SMP { 8 } else { 1 };
        for sweep in 0..sweeps {
            let dead = (0..dead_nodes).map(|node| FABRIC + sweep * dead_nodes + node);
            network.with(|world| world.switched_off.extend(dead.clone()));
            for query in [HEALTHY].into_iter().chain(dead).map(|lid| Query::new(class, lid, 0)) {
                queue.submit(&query.request(), &query.address(), &[], 0).unwrap();
            }
            let next =
                |timeout_ms| queue.next(timeout_ms, || Ok(())).map(|it| it.1.outcome.is_ok());
            assert_eq!([next(20), next(20)], [Ok(true), Err(Error::NotYet)], "sweep {sweep}");
            queue.cancel().unwrap();
            while next(0).is_ok() {}
            let next_sweep = network.now() + SECOND;
            network.with(|world| while world.step(next_sweep) {});
        }
    }
}

#[test]
fn with_no_timeout_a_lost_read_is_sent_again_every_ten_seconds_and_a_lost_write_is_not() {
    for (method, sends) in [(method::GET, 6), (method::SET, 1)] {
        let network = Network::logging(Conditions::FAULTLESS);
        let queue = network.queue(Limits { timeout_ms: -1, tries: None }, Options::default());
        let query = Query { method, ..Query::new(Class::SMP, DEAD, 0) };
        queue.submit(&query.request(), &query.address(), &[], 0).unwrap();
        assert_eq!(queue.next(55_000, || Ok(())).err(), Some(Error::NotYet));
        assert_eq!(network.take_log().len(), sends);
    }
}

#[test]
fn a_waiting_request_takes_at_most_300_bytes_and_an_idle_queue_next_to_nothing() {
    const REQUESTS: u16 = 3000;
    let mut daemon = Daemon::new(Options::default());
    let kept = allocation_counter::measure(|| {
        let lids = FABRIC..FABRIC + REQUESTS;
        let held = allocation_counter::measure(|| daemon.submit(Class::PERFORMANCE, lids));
        assert!(held.bytes_current <= 300 * i64::from(REQUESTS), "{held:?}");
        daemon.queue.run_until(Time::NEVER, |_, _, outcome| assert_eq!(outcome, Ok(())));
    });
    assert!(kept.bytes_current < 1000, "{kept:?}");
}

#[test]
fn memory_stays_flat_while_dead_nodes_change_and_every_sweep_is_cancelled() {
    let mut daemon = Daemon::new(Options::default());
    let mut sweeps = |rounds: Range<u16>| {
        let memory = allocation_counter::measure(|| {
            for first in rounds.map(|round| FABRIC + round % 16) {
                daemon.switch_off(first..first + 4);
                let sweep = daemon.scrape(Class::PERFORMANCE, FABRIC..FABRIC + 20);
                assert!(sweep.answered >= 12, "{sweep:?}");
                allocation_counter::opt_out(|| drop(sweep.sends));
            }
        });
        memory.bytes_current
    };
    sweeps(0..96);
    assert!(sweeps(96..288) <= 0);
}
