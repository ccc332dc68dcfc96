//! Queues, alone and beside other users of their port.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::calls::any_call;
use super::network::{Device, Network, Weather};
use super::{for_each_seed, nodes, without_leaking};
use crate::error::{Error, Result};
use crate::queue::{Options, Queue};
use crate::retry::Patience;
use crate::time::{MILLISECOND, Micros, Time};
use crate::wire::{Class, Packet};

const PATIENCE: Patience = Patience { timeout_ms: 1000, tries: 3 };

fn any_options(rng: &mut Rng) -> Options {
    let mut size = || rng.choice([1, 2, 8, 128]).unwrap();
    Options {
        window: size(),
        smp_window: size(),
        per_destination: size(),
        overdue_window: size() - 1,
        fails_fast: rng.bool(),
        ..Options::default()
    }
}

fn queue_with(network: &Network, patience: Patience, options: Options) -> Queue<Device> {
    let queue = Queue::open(network.port(1, patience));
    set(&queue, options);
    network.with(|world| world.log = Some(Vec::new()));
    queue
}

fn set(queue: &Queue<Device>, wanted: Options) {
    let change = |options: &mut Options| {
        *options = wanted;
        Ok(())
    };
    queue.configure(change).unwrap();
}

/// Takes every reply as an event loop would, and calls `each` with it.
fn drain(network: &Network, queue: &Queue<Device>, mut each: impl FnMut(u32, Result<&[u8]>)) {
    loop {
        let timeout = queue.timeout().unwrap();
        network.with(|world| {
            let limit = world.now + timeout.max(0) as u64 * MILLISECOND;
            while !world.is_readable(1) && world.step(limit) {}
        });
        match queue.next(0) {
            Ok(reply) => each(
                reply.tag as u32,
                reply.outcome.as_ref().map(|answer| &answer.data[..]).map_err(|&error| error),
            ),
            Err(Error::NothingLeft) => return assert_eq!(queue.timeout(), Ok(-1)),
            Err(error) => assert!(error == Error::NotYet && timeout >= 0),
        }
    }
}

#[test]
fn every_request_ends_once_and_in_time_with_its_own_reply_or_an_error() {
    const REQUESTS: usize = 1000;
    for_each_seed(1, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (network, patience) =
            (Network::new(seed, Weather::any(&mut rng)), nodes::any_patience(&mut rng));
        let queue = queue_with(&network, patience, any_options(&mut rng));
        let (mut lids, mut first_sent) = ([None; REQUESTS], [Time::NEVER; REQUESTS]);
        without_leaking(|| {
            for (number, lid) in lids.iter_mut().enumerate() {
                let (request, to) = nodes::any_request(&mut rng, number as u32);
                queue.submit(&request, &to, &[], number as u64).unwrap();
                *lid = Some(to.lid as u16);
            }
            drain(&network, &queue, |number, outcome| {
                network.with(|world| {
                    for (time, _, mad) in world.log.as_mut().unwrap().drain(..) {
                        first_sent[mad.modifier() as usize] =
                            time.min(first_sent[mad.modifier() as usize]);
                    }
                });
                let (lid, sent) = (
                    lids[number as usize].take().expect("a second reply"),
                    first_sent[number as usize],
                );
                assert_eq!(sent == Time::NEVER, outcome == Err(Error::Unreachable));
                nodes::check(lid, number, outcome, network.now() - sent, patience);
                if rng.u8(..) == 0 {
                    set(&queue, any_options(&mut rng));
                }
            });
            // Remembered redirects are the one thing that outlasts the requests.
            queue.close();
        });
        assert_eq!(lids, [None; REQUESTS], "a request had no reply");
        REQUESTS
    });
}

#[test]
fn queues_and_calls_share_a_port_and_a_closed_queues_replies_reach_nobody() {
    for_each_seed(1, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (network, patience) =
            (Network::new(seed, Weather::any(&mut rng)), nodes::any_patience(&mut rng));
        let port = network.port(1, patience);
        let mut ended = 0;
        without_leaking(|| {
            let mut queues: [_; 2] =
                std::array::from_fn(|_| (Queue::open(Arc::clone(&port)), BTreeMap::new()));
            for number in 0..1000 {
                let (queue, pending) = &mut queues[rng.usize(..2)];
                match rng.u8(..100) {
                    0 => (*queue, *pending) = (Queue::open(Arc::clone(&port)), BTreeMap::new()),
                    1..=5 => {
                        ended += usize::from(any_call(&network, &port, &mut rng, number).is_ok())
                    }
                    6..=50 => {
                        let (request, to) = nodes::any_request(&mut rng, number);
                        queue.submit(&request, &to, &[], number.into()).unwrap();
                        pending.insert(number, to.lid as u16);
                    }
                    _ => match queue.next(rng.i32(-1..3)) {
                        Ok(reply) => {
                            let lid =
                                pending.remove(&(reply.tag as u32)).expect("another queue's reply");
                            let outcome = reply.outcome.as_ref().map(|answer| &answer.data[..]);
                            nodes::check(
                                lid,
                                reply.tag as u32,
                                outcome.map_err(|&error| error),
                                0,
                                patience,
                            );
                            ended += 1;
                        }
                        Err(error) => assert_eq!(
                            error,
                            if pending.is_empty() { Error::NothingLeft } else { Error::NotYet }
                        ),
                    },
                }
            }
        });
        assert_eq!(port.receive(&mut Packet::empty(), 5000).ok(), None);
        ended
    });
}

#[test]
fn an_idle_queue_holds_no_memory_and_a_waiting_query_under_200_bytes() {
    let network = Network::new(0, Weather::CALM);
    let queue = Queue::open(network.port(1, PATIENCE));
    without_leaking(|| {
        let held = allocation_counter::measure(|| {
            for number in 0..100 * 17 {
                let (request, to) =
                    nodes::request(Class::PERFORMANCE, nodes::HEALTHY + number % 100, 0);
                queue.submit(&request, &to, &[0, 1], 0).unwrap();
            }
        });
        assert!(held.bytes_current < 200 * 100 * 17, "{held:?}");
        drain(&network, &queue, |_, outcome| assert!(outcome.is_ok()));
    });
}

/// Eight ports on each node. Returns the time taken, the errors, and the LID of each send.
fn sweep(
    options: Options,
    class: Class,
    lids: impl Iterator<Item = u16>,
) -> (Micros, Vec<Error>, Vec<(Time, u16)>) {
    let network = Network::new(0, Weather::CALM);
    let (queue, mut errors) = (queue_with(&network, PATIENCE, options), Vec::new());
    for (request, to) in lids.flat_map(|lid| [nodes::request(class, lid, 0); 8]) {
        queue.submit(&request, &to, &[], 0).unwrap();
    }
    drain(&network, &queue, |_, outcome| errors.extend(outcome.err()));
    let log = network.with(|world| world.log.take()).unwrap();
    (network.now().0, errors, log.into_iter().map(|(time, lid, _)| (time, lid)).collect())
}

#[test]
fn the_windows_hold_and_destinations_take_turns() {
    let first_burst = |class, nodes| {
        let (_, _, sends) =
            sweep(Options::default(), class, nodes::HEALTHY..nodes::HEALTHY + nodes);
        sends
            .iter()
            .take_while(|send| send.0 == sends[0].0)
            .map(|send| send.1 - nodes::HEALTHY)
            .collect::<Vec<_>>()
    };
    assert_eq!(first_burst(Class::PERFORMANCE, 3), [0, 1, 2, 0, 1, 2]);
    assert_eq!(first_burst(Class::PERFORMANCE, 100), (0..100).chain(0..28).collect::<Vec<_>>());
    assert_eq!(first_burst(Class::SMP, 100), (0..8).collect::<Vec<_>>());
}

#[test]
fn dead_nodes_cost_one_round_of_tries_in_all() {
    let lids = || (nodes::DEAD..nodes::DEAD + 96).chain(nodes::HEALTHY..nodes::DEAD);
    let rounds = |options| sweep(options, Class::PERFORMANCE, lids()).0 / (3 * PATIENCE.timeout());
    let (_, errors, sends) = sweep(Options::default(), Class::PERFORMANCE, lids());
    assert_eq!(errors.iter().filter(|&&error| error == Error::Unreachable).count(), 96 * 6);
    assert_eq!((errors.len(), sends.len()), (96 * 8, 96 * 2 * 3 + 800));
    assert_eq!(rounds(Options::default()), 1);
    assert_eq!(rounds(Options { overdue_window: 0, window: 64, ..Options::default() }), 2);
    assert_eq!(rounds(Options { fails_fast: false, ..Options::default() }), 4);
}
