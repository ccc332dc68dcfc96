//! Blocking calls.

use fastrand::Rng;

use super::network::{Device, Network, Weather};
use super::{for_each_seed, nodes, without_leaking};
use crate::error::{Error, Result};
use crate::port::Port;
use crate::retry::Patience;
use crate::time::MILLISECOND;
use crate::wire::{Class, Packet};

/// Makes one call to any node, and checks how it ends.
pub fn any_call(network: &Network, port: &Port<Device>, rng: &mut Rng, number: u32) -> Result<()> {
    let ((mut request, to), mut reply) = (nodes::any_request(rng, number), Packet::empty());
    let began = network.now();
    let outcome = port.rpc(&mut request, &mut { to }, &[], &mut reply);
    let patience = port.settings.patience(0).unwrap();
    nodes::check(
        to.lid as u16,
        number,
        outcome.map(|()| &reply.mad[64..]),
        network.now() - began,
        patience,
    );
    outcome
}

fn run(seed: u64) -> (Vec<Result<()>>, u64) {
    let mut rng = Rng::with_seed(seed);
    let network = Network::new(seed, Weather::any(&mut rng));
    let port = network.port(1, nodes::any_patience(&mut rng));
    let mut outcomes = Vec::with_capacity(500);
    without_leaking(|| {
        outcomes.extend((0..500).map(|number| any_call(&network, &port, &mut rng, number)))
    });
    assert_eq!(
        port.receive(&mut Packet::empty(), 1).ok(),
        None,
        "a late reply reached the program"
    );
    (outcomes, network.now().0)
}

#[test]
fn every_call_ends_in_time_with_its_own_reply_or_an_error() {
    for_each_seed(1, |seed| run(seed).0.len());
}

#[test]
fn a_seed_gives_the_same_run_again() {
    assert_eq!(run(5), run(5));
    assert_ne!(run(5), run(6));
}

#[test]
fn a_silent_node_gets_every_try_whenever_the_notices_come() {
    for (notice_delay, took_ms) in
        [(Some(0), 3000), (Some(50_000), 3150), (Some(150_000), 3400), (None, 3300)]
    {
        let network = Network::new(0, Weather { notice_delay, ..Weather::CALM });
        network.with(|world| world.log = Some(Vec::new()));
        let (mut request, mut to) = nodes::request(Class::PERFORMANCE, nodes::DEAD, 0);
        let port = network.port(1, Patience { timeout_ms: 1000, tries: 3 });
        assert_eq!(port.rpc(&mut request, &mut to, &[], &mut Packet::empty()), Err(Error::Silence));
        assert_eq!(network.with(|world| world.log.take()).unwrap().len(), 3);
        assert_eq!(network.now().0 / MILLISECOND, took_ms);
    }
}
