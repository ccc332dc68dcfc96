//! Blocking calls.

use fastrand::Rng;

use super::conditions::{Conditions, MadLayer};
use super::network::{Device, LOCAL, Network};
use super::nodes::{self, Query};
use super::oracle::{Caller, Limits, Watched};
use super::{for_each_seed, layout, without_leaking};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::port::Port;
use crate::time::MILLISECOND;
use crate::wire::{Class, Packet, Request};

const CALLS: u32 = 200;

/// Makes one call, and has the oracle judge it. `tid` is the one in the program's struct.
pub fn call(
    network: &Network,
    port: &Port<Device>,
    limits: Limits,
    query: &Query,
    tid: &mut u64,
) -> Result<()> {
    let (mut request, mut reply) = (Request { tid: *tid, ..query.request() }, Packet::empty());
    // Late replies end that memory too, so it has a test of its own, and the oracle is told of it.
    let caller = match port.remembers_silence(&request, &query.address()) {
        true => Caller::BlockingAfterSilence,
        false => Caller::Blocking,
    };
    let mut watched = Watched::new(network, caller, limits, query);
    let redirected = PortId { lid: nodes::redirect_of(query.lid).into(), ..query.address() };
    watched.has_silent_redirect = port.remembers_silence(&request, &redirected);
    let outcome = port.rpc(&mut request, &mut query.address(), &query.data, &mut reply);
    watched.check(network, outcome.map(|()| layout::data_of(&reply)));
    *tid = request.tid;
    outcome
}

/// `next_tid` gives each call's TID from the one that the last call wrote back.
fn run(seed: u64, conditions: Conditions, next_tid: fn(u64) -> u64) -> (Vec<Result<()>>, u64) {
    let (mut rng, network) = (Rng::with_seed(seed), Network::new(seed, conditions));
    let (limits, mut outcomes) = (nodes::any_limits(&mut rng), Vec::with_capacity(CALLS as usize));
    without_leaking(|| {
        let (port, mut tid) = (network.port(LOCAL, limits), 0);
        for number in 0..CALLS {
            tid = next_tid(tid);
            let query = Query::any(&mut rng, number, false);
            outcomes.push(call(&network, &port, limits, &query, &mut tid));
        }
        if next_tid(0) == 0 {
            let mut late = Packet::empty();
            let is_reply = port.receive(&mut late, 1).is_ok() && !late.is_timeout_notice();
            assert!(!is_reply, "a late reply reached the program");
        }
    });
    (outcomes, network.now().0)
}

fn any_conditions(seed: u64) -> Conditions {
    Conditions::any(&mut Rng::with_seed(!seed))
}

#[test]
fn every_call_ends_as_the_oracle_says() {
    for_each_seed(1, |seed| run(seed, any_conditions(seed), |_| 0).0.len());
}

#[test]
fn a_program_that_reuses_its_struct_never_gets_another_requests_data() {
    for_each_seed(2, |seed| run(seed, any_conditions(seed), |written_back| written_back).0.len());
}

#[test]
fn nor_does_one_that_always_chooses_the_same_tid() {
    for_each_seed(2, |seed| {
        // Nobody could tell a copy of the last reply from the reply to the next request.
        run(seed, Conditions { duplication: 0.0, ..any_conditions(seed) }, |_| 42).0.len()
    });
}

#[test]
fn a_seed_gives_the_same_run_again() {
    let run = |seed| run(seed, any_conditions(seed), |_| 0);
    assert_eq!(run(5), run(5));
    assert_ne!(run(5), run(6));
}

#[test]
fn a_dead_node_gets_three_tries_and_a_live_one_then_answers_whenever_the_notices_come() {
    let cases = [
        (None, [Some(0), Some(150_000), None].map(|delay| (delay, 1100))),
        (Some(3), [(Some(50_000), 3150), (Some(150_000), 3435), (None, 3405)]),
    ];
    for (tries, notices) in cases {
        for (notice_delay, took_ms) in notices {
            let network = Network::logging(Conditions { notice_delay, ..Conditions::FAULTLESS });
            let limits = Limits { tries, ..Limits::DEFAULT };
            let port = network.port(LOCAL, limits);
            let ask = |lid: u16| {
                let query = Query::new(Class::PERFORMANCE, lid, lid.into());
                call(&network, &port, limits, &query, &mut 0)
            };
            assert_eq!(ask(nodes::DEAD), Err(Error::Silence));
            assert_eq!((network.take_log().len(), network.now().0 / MILLISECOND), (3, took_ms));
            assert_eq!(ask(nodes::HEALTHY), Ok(()));
        }
    }
}

#[test]
fn set_tries_are_spent_on_a_silent_peer_once_a_minute_or_after_each_answer() {
    let network = Network::new(0, Conditions { notice_delay: Some(0), ..Conditions::FAULTLESS });
    let limits = Limits { tries: Some(3), ..Limits::DEFAULT };
    let (port, mut number) = (network.port(LOCAL, limits), 0);
    let mut took_ms = |class, is_off: bool| {
        let (began, lid) = (network.now(), nodes::HEALTHY);
        network.with(|world| world.switched_off = is_off.then_some(lid).into_iter().collect());
        number += 1;
        let outcome = call(&network, &port, limits, &Query::new(class, lid, number), &mut 0);
        assert_eq!(outcome.is_err(), is_off);
        (network.now() - began) / MILLISECOND
    };
    let mut silent = |class| took_ms(class, true);
    assert_eq!([Class::SMP, Class::SA, Class::SMP].map(&mut silent), [3000, 3000, 1100]);
    network.with(|world| world.now = world.now + 55_000 * MILLISECOND);
    assert_eq!([Class::SMP; 3].map(&mut silent), [1100, 3000, 1100]);
    assert_eq!([false, true].map(|is_off| took_ms(Class::SMP, is_off) / 100), [0, 30]);
}

#[test]
fn a_redirected_call_gets_the_tries_that_are_due_at_its_new_address() {
    let network = Network::new(0, Conditions { notice_delay: Some(0), ..Conditions::FAULTLESS });
    let limits = Limits { tries: Some(3), ..Limits::DEFAULT };
    let (port, mut number) = (network.port(LOCAL, limits), 0);
    let mut tenths_of_second = |switched_off: u16| {
        let began = network.now();
        network.with(|world| world.switched_off = [switched_off].into_iter().collect());
        number += 1;
        let query = Query::new(Class::PERFORMANCE, nodes::REDIRECTING, number);
        assert_eq!(call(&network, &port, limits, &query, &mut 0), Err(Error::Silence));
        (network.now() - began) / MILLISECOND / 100
    };
    let switched_off = [nodes::REDIRECTING, nodes::HEALTHY, nodes::HEALTHY];
    assert_eq!(switched_off.map(&mut tenths_of_second), [30, 30, 11]);
}

#[test]
fn a_call_that_is_answered_allocates_nothing() {
    for mad_layer in MadLayer::ALL {
        let network = Network::new(0, Conditions { mad_layer, ..Conditions::FAULTLESS });
        let port = network.port(LOCAL, Limits::DEFAULT);
        let memory = allocation_counter::measure(|| {
            for number in 0..CALLS {
                let query = Query::new(Class::SMP, nodes::HEALTHY, number);
                assert_eq!(call(&network, &port, Limits::DEFAULT, &query, &mut 0), Ok(()));
            }
        });
        assert_eq!(memory.count_total, 0);
    }
}
