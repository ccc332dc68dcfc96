//! Queues on any network, alone and beside other users of their port.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::calls::call;
use super::conditions::Conditions;
use super::network::{Device, LOCAL, Network};
use super::nodes::{self, Query};
use super::oracle::{Caller, Limits, Order, Watched};
use super::{for_each_seed, without_leaking};
use crate::error::{Error, Result};
use crate::memory::Arc;
use crate::port::Queue;
use crate::proto::queue::{Completion, Options};
use crate::time::{self, Time};
use crate::wire::Packet;

/// A queue whose requests the oracle watches.
pub struct WatchedQueue {
    pub queue: Queue<Device>,
    network: Network,
    limits: Limits,
    pending: BTreeMap<u64, Watched>,
    order: Order,
}

impl WatchedQueue {
    pub fn new(network: &Network, limits: Limits, queue: Queue<Device>) -> Self {
        Self {
            queue,
            network: network.clone(),
            limits,
            pending: BTreeMap::new(),
            order: Order::default(),
        }
    }

    pub fn submit(&mut self, query: &Query) {
        let (tag, network) = (query.number.into(), &self.network);
        let watched = Watched::new(network, Caller::Queue, self.limits, query);
        allocation_counter::opt_out(|| {
            assert!(self.pending.insert(tag, watched).is_none());
            self.order.watch(query);
        });
        self.queue.submit(&query.request(), &query.address(), &query.data, tag).unwrap();
    }

    /// Works as an event loop would until `deadline`, and calls `each` with every outcome that the
    /// oracle has passed.
    pub fn run_until(&mut self, deadline: Time, mut each: impl FnMut(&Self, u64, Result<()>)) {
        let mut idle_turns = 0;
        while !self.pending.is_empty() && self.network.now() < deadline {
            let (began, timeout) = (self.network.now(), self.queue.timeout().unwrap());
            assert!(timeout >= 0, "requests are pending, and the queue would wait for ever");
            let limit = deadline.min(began + time::from_timeout(timeout));
            self.network.with(|world| world.await_packet(LOCAL, limit));
            let is_idle =
                self.network.now() == began && !self.queue.port().transport().has_unread();
            match self.next_since(self.network.now(), 0) {
                Ok((watched, completion)) => {
                    watched.check(&self.network, data_of(&completion));
                    each(self, completion.tag, completion.outcome.map(drop));
                    idle_turns = 0;
                }
                Err(error) => {
                    idle_turns = if is_idle { idle_turns + 1 } else { 0 };
                    assert_eq!(error, Error::NotYet);
                    assert!(idle_turns < 3, "the loop spins at {began:?}, told {timeout} ms");
                }
            }
        }
    }

    /// Ends what is pending, and returns how many that were.
    pub fn cancel(&mut self) -> usize {
        let (expected, mut cancelled) = (self.queue.cancel().unwrap(), 0);
        while let Ok((watched, completion)) = self.next(0) {
            if data_of(&completion) == Err(Error::Closed) {
                watched.forget(&self.network);
                cancelled += 1;
            } else {
                watched.check_unattended(&self.network, data_of(&completion));
            }
        }
        assert_eq!((cancelled, self.pending.len()), (expected, 0));
        cancelled
    }

    fn next(&mut self, timeout_ms: i32) -> Result<(Watched, Completion)> {
        self.next_since(Time::AT_ONCE, timeout_ms)
    }

    /// Takes the next completion, when the caller knows that none was ready before `since`.
    fn next_since(&mut self, since: Time, timeout_ms: i32) -> Result<(Watched, Completion)> {
        assert_eq!(self.queue.pending(), Ok(self.pending.len()));
        let ((), completion) = self.queue.next(timeout_ms, || Ok(()))?;
        let mut watched = None;
        allocation_counter::opt_out(|| {
            watched = self.pending.remove(&completion.tag);
            match completion.outcome {
                Err(Error::Closed) => self.order.forget(completion.tag as u32),
                _ => self.order.check(&self.network, completion.tag as u32, since),
            }
        });
        Ok((watched.expect("a second reply, or another queue's"), completion))
    }
}

impl Drop for WatchedQueue {
    fn drop(&mut self) {
        allocation_counter::opt_out(|| (self.pending, self.order) = Default::default());
    }
}

fn data_of(completion: &Completion) -> Result<&[u8]> {
    completion.outcome.as_ref().map(|reply| &reply.data[..]).map_err(|&error| error)
}

fn any_query(rng: &mut Rng, number: u32, may_be_omni_path: bool) -> Query {
    Query::any(rng, number, may_be_omni_path).sometimes_writing(rng)
}

fn any_options(rng: &mut Rng) -> Options {
    let mut size = || rng.choice([1, 2, 8, 200]).unwrap();
    Options {
        window: size(),
        smp_window: size(),
        per_destination: size(),
        overdue_window: size() - 1,
        fails_fast: rng.bool(),
        ..Options::default()
    }
}

fn any_network(seed: u64) -> (Rng, Network, Limits, bool) {
    let mut rng = Rng::with_seed(seed);
    let (conditions, limits) = (Conditions::any(&mut rng), nodes::any_limits(&mut rng));
    (rng, Network::new(seed, conditions), limits, conditions.is_omni_path)
}

/// Runs sweeps of many sizes, and calls `between` after each reply.
fn sweeps(seed: u64, between: impl Fn(&mut Rng, &Queue<Device>)) -> (Network, Options, usize) {
    let (mut rng, network, limits, is_omni_path) = any_network(seed);
    let (options, mut numbers) = (any_options(&mut rng), 0..);
    without_leaking(|| {
        let mut queue = WatchedQueue::new(&network, limits, network.queue(limits, options));
        for size in [1, 1, 2, 5, 400, 1, 3, 10, 40] {
            for number in numbers.by_ref().take(size) {
                queue.submit(&any_query(&mut rng, number, is_omni_path));
            }
            queue.run_until(Time::NEVER, |it, _, _| between(&mut rng, &it.queue));
            assert_eq!(queue.next(0).err(), Some(Error::NothingLeft));
            assert_eq!(queue.queue.timeout(), Ok(-1));
        }
    });
    (network, options, numbers.start as usize)
}

#[test]
fn every_request_ends_once_as_the_oracle_says_and_the_windows_hold() {
    for_each_seed(1, |seed| {
        let (network, options, requests) = sweeps(seed, |_, _| {});
        let peaks = network.with(|world| world.trace.peaks);
        let holds = peaks.smps <= options.smp_window
            && peaks.to_one_destination <= options.per_destination
            && peaks.all <= options.window + options.overdue_window;
        assert!(holds, "{peaks:?} under {options:?}");
        requests
    });
}

#[test]
fn the_options_may_change_in_mid_sweep() {
    let change = |rng: &mut Rng, queue: &Queue<Device>| {
        if rng.u8(..30) == 0 {
            queue.set_options(any_options(rng));
        }
    };
    for_each_seed(2, |seed| sweeps(seed, change).2);
}

#[test]
fn queues_and_calls_share_a_port_and_replies_to_abandoned_requests_reach_nobody() {
    for_each_seed(1, |seed| {
        let ((mut rng, network, limits, is_omni_path), mut ended) = (any_network(seed), 0);
        without_leaking(|| {
            let port = network.port_with_rmpp(LOCAL, limits, rng.u8(..2));
            let open =
                || WatchedQueue::new(&network, limits, Queue::open(Arc::clone(&port)).unwrap());
            let mut queues = [open(), open()];
            for number in 0..600 {
                let queue = &mut queues[rng.usize(..2)];
                match rng.u8(..100) {
                    0 => *queue = open(),
                    1 => ended += queue.cancel(),
                    2..=6 => {
                        let query = Query::any(&mut rng, number, false);
                        let _ = call(&network, &port, limits, &query, &mut 0);
                        ended += 1;
                    }
                    7..=50 => queue.submit(&any_query(&mut rng, number, is_omni_path)),
                    _ => match queue.next(rng.i32(-1..3)) {
                        Ok((watched, completion)) => {
                            watched.check_unattended(&network, data_of(&completion));
                            ended += 1;
                        }
                        Err(Error::NothingLeft) => assert!(queue.pending.is_empty()),
                        Err(error) => assert!(error == Error::NotYet && !queue.pending.is_empty()),
                    },
                }
            }
            drop(queues);
            // In place of a stale packet, a receive may hand out a timeout notice.
            let mut late = Packet::empty();
            while port.receive(&mut late, 5000).is_ok() {
                assert!(late.is_timeout_notice(), "a late reply reached the program");
            }
        });
        ended
    });
}
