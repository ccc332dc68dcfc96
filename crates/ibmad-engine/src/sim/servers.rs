//! A server that has more requests than contexts.

use std::collections::BTreeMap;

use super::conditions::Conditions;
use super::layout::Layout;
use super::network::{Device, LOCAL, Network};
use super::oracle::Limits;
use super::tables::{self, FIRST_CLIENT};
use crate::address::PortId;
use crate::port::{Queue, Server};
use crate::proto::queue::Options;
use crate::time::{self, MILLISECOND, SECOND, Time};
use crate::wire::{Class, method};

const LAYOUT: Layout = Layout::infiniband(Class::SA);
/// A table has two segments, so that its context stays taken for two round trips.
const TABLE_SIZE: u32 = 400;

/// Returns a client that has sent this many requests at once. Each has one try, so BUSY or any loss
/// would fail it.
fn client(network: &Network, lid: u16, requests: u32) -> Queue<Device> {
    let queue =
        Queue::open(network.port(lid, Limits { tries: Some(1), ..Limits::DEFAULT })).unwrap();
    queue.set_options(Options { window: 4096, per_destination: 4096, ..Options::default() });
    for tag in 0..requests {
        let request = LAYOUT.request(method::GET_MULTI, tag, TABLE_SIZE);
        queue.submit(&request, &PortId::at(LOCAL), &[], tag.into()).unwrap();
    }
    assert!(queue.next(0, || Ok(())).is_err());
    queue
}

/// Serves until the client has all its tables, and returns how many those are.
fn serve_all(network: &Network, server: &Server<Device>, client: &Queue<Device>) -> usize {
    let mut tables = BTreeMap::new();
    while client.pending() != Ok(0) {
        let wake = network.now() + time::from_timeout(server.timeout().unwrap()).min(MILLISECOND);
        network.with(|world| while world.step(wake) {});
        tables::serve(server, |_| {});
        while let Ok(((), completion)) = client.next(0, || Ok(())) {
            tables.insert(completion.tag as u32, completion.outcome.unwrap().data);
        }
    }
    assert!(tables.iter().all(|(&tag, data)| *data == tables::table(TABLE_SIZE as usize, tag)));
    tables.len()
}

#[test]
fn a_burst_of_three_times_the_contexts_gets_no_busy() {
    let network = Network::new(0, Conditions::FAULTLESS);
    let server = tables::server(&network, LAYOUT);
    assert_eq!(serve_all(&network, &server, &client(&network, FIRST_CLIENT, 3072)), 3072);
}

#[test]
fn a_client_that_vanishes_with_all_the_contexts_locks_nobody_out() {
    let network = Network::new(0, Conditions::FAULTLESS);
    let server = tables::server(&network, LAYOUT);
    drop(client(&network, FIRST_CLIENT, 1024));
    network.with(|world| while world.step(Time(MILLISECOND)) {});
    tables::serve(&server, |_| {});
    assert_eq!(server.contexts(), 1024);
    assert_eq!(serve_all(&network, &server, &client(&network, FIRST_CLIENT + 1, 10)), 10);
    assert!(network.now() < Time(SECOND / 8));
}
