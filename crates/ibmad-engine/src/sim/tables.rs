//! Many clients and one server, moving messages of many sizes both ways.

use fastrand::Rng;

use super::conditions::{Conditions, MadLayer};
use super::for_each_seed;
use super::layout::{Layout, VENDOR};
use super::network::{Device, LOCAL, Network};
use super::nodes::DEAD;
use super::oracle::{Limits, Transfer};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::port::{Queue, Server};
use crate::proto::server::{Answer, Incoming, Selection, Selector};
use crate::time::{self, SECOND, Time};
use crate::wire::{Class, method};

pub const FIRST_CLIENT: u16 = 1000;

pub fn table(size: usize, tag: u32) -> Vec<u8> {
    let start = tag.wrapping_mul(0x9e37_79b9);
    (0..size as u32).map(|at| (start.wrapping_add(at * 97) % 251) as u8).collect()
}

pub fn any_layout(rng: &mut Rng, is_omni_path: bool) -> Layout {
    let third = if is_omni_path { Class::PERFORMANCE_ADMIN } else { Class::DEVICE };
    Layout { class: rng.choice([Class::SA, VENDOR, third]).unwrap(), is_omni_path }
}

pub fn server(network: &Network, layout: Layout) -> Server<Device> {
    let selectors = [method::GET_MULTI, method::SET]
        .map(|method| Selector { method: method.into(), attribute: 0 });
    let selection = Selection::new(layout.version(), layout.class, 0, &selectors).unwrap();
    Server::open(network.port(LOCAL, Limits::DEFAULT), selection).unwrap()
}

/// Answers with as many bytes as the modifier says, once `check` has seen the request.
pub fn serve(server: &Server<Device>, mut check: impl FnMut(&Incoming)) {
    let has_unread = || server.port().transport().has_unread();
    loop {
        let Ok(((), request)) = server.next(0, || Ok(())) else {
            if has_unread() { continue } else { return }
        };
        check(&request);
        let data = &table(request.first.modifier() as usize % (1 << 20), request.first.attribute());
        let answer = Answer { status: 0, attribute: 0, modifier: 0, data, record_size: 8 };
        assert_eq!(server.answer(&request, &answer), Ok(Ok(())));
    }
}

struct Client {
    queue: Option<Queue<Device>>,
    transfer: Transfer,
    /// The request's data, as the server must get it.
    question: Vec<u8>,
    wake: Time,
    vanishes: Time,
}

impl Client {
    fn new(network: &Network, rng: &mut Rng, layout: Layout, index: u16) -> Self {
        let (lid, limits, rmpp_version) = (FIRST_CLIENT + index, Limits::DEFAULT, rng.u8(..2));
        let port = network.port_with_rmpp(lid, limits, rmpp_version);
        let registration = crate::wire::Registration::client(Class::DEVICE, rmpp_version);
        port.register(&registration).unwrap();
        let (queue, one) = (Queue::open(port).unwrap(), layout.data_area().len());
        let mut any_size =
            || rng.choice([0, 1, one, one + 1, 2 * one, 3 * one - 8, 9 * one, 70 * one]).unwrap();
        let (size, question) = (any_size(), table(any_size(), !u32::from(index)));
        let size = if layout.has_records() { size.next_multiple_of(8) } else { size };
        let method = rng.choice([method::GET_MULTI, method::SET]).unwrap();
        let (is_plain, answer) = (method == method::SET && size <= one, table(size, index.into()));
        let is_table = method == method::GET_MULTI;
        let transfer = Transfer {
            lid,
            layout,
            // On Omni-Path a table has more tries by default, as `docs/omni-path.md` says.
            limits: Limits { tries: (layout.is_omni_path && is_table).then_some(7), ..limits },
            question: question.len(),
            answer: if is_plain { layout.padded(&answer) } else { answer },
            is_plain,
            has_kernel_rmpp: rmpp_version == 1,
        };
        transfer.watch(network);
        let request = layout.request(method, index.into(), size as u32);
        queue.submit(&request, &PortId::at(LOCAL), &question, 0).unwrap();
        let question = layout.padded(&question);
        Self { queue: Some(queue), transfer, question, wake: Time::AT_ONCE, vanishes: Time::NEVER }
    }

    /// Returns the outcome if there is one, and the oracle has passed it.
    fn work(&mut self, network: &Network) -> Option<Result<()>> {
        let queue = self.queue.as_ref()?;
        let mut completion = queue.next(0, || Ok(()));
        while completion.is_err() && queue.port().transport().has_unread() {
            completion = queue.next(0, || Ok(()));
        }
        self.wake = network.now() + time::from_timeout(queue.timeout().unwrap());
        let outcome = completion.ok()?.1.outcome.map(|reply| reply.data);
        self.transfer.check(network, outcome.as_deref().map_err(|&error| error));
        self.queue = None;
        Some(outcome.map(drop))
    }
}

struct Run {
    /// What became of each client that stayed, and when.
    outcomes: Vec<(Result<()>, Time)>,
    /// How many requests the server's program got.
    served: usize,
}

/// Runs until all is quiet.
fn run(seed: u64, conditions: Conditions, clients: u16, vanishing: f64) -> Run {
    let (mut rng, network) = (Rng::with_seed(seed), Network::new(seed, conditions));
    let layout = any_layout(&mut rng, conditions.is_omni_path);
    let (server, mut run) = (server(&network, layout), Run { outcomes: Vec::new(), served: 0 });
    let mut clients: Vec<Client> =
        (0..clients).map(|index| Client::new(&network, &mut rng, layout, index)).collect();
    for client in &mut clients {
        if rng.f64() < vanishing {
            client.vanishes = Time(rng.u64(..4 * conditions.delay));
        }
    }

    loop {
        serve(&server, |request| {
            assert!(request.data == clients[request.first.attribute() as usize].question);
            run.served += 1;
        });
        let (now, active) = network.with(|world| (world.now, std::mem::take(&mut world.active)));
        let mut next = now + time::from_timeout(server.timeout().unwrap());
        for client in clients.iter_mut().filter(|client| client.queue.is_some()) {
            client.queue.take_if(|_| now >= client.vanishes);
            if client.wake <= now || active.contains(&client.transfer.lid) {
                run.outcomes.extend(client.work(&network).map(|outcome| (outcome, now)));
            }
            next = next.min(client.wake);
        }
        // With nobody waiting, what is still on its way has a minute to arrive.
        if !network.with(|world| world.step(next.min(now + 60 * SECOND))) && next == Time::NEVER {
            assert_eq!(server.contexts(), 0, "a context leaked");
            assert!(clients.iter().all(|client| client.queue.is_none()));
            return run;
        }
    }
}

#[test]
fn every_transfer_ends_as_the_oracle_says() {
    for_each_seed(1, |seed| {
        run(seed, Conditions::any(&mut Rng::with_seed(!seed)), 12, 0.1).outcomes.len()
    });
}

#[test]
fn hundreds_of_clients_at_5_percent_loss_fare_as_the_oracle_says() {
    for_each_seed(40, |seed| {
        let conditions = Conditions { loss: 0.05, duplication: 0.02, ..Conditions::FAULTLESS };
        let stayed = run(seed, conditions, 200, 0.1).outcomes.len();
        assert!((160..200).contains(&stayed), "about a tenth should vanish");
        stayed
    });
}

#[test]
fn without_loss_each_request_is_carried_out_once_in_both_sizes_on_every_kernel() {
    for (seed, mad_layer) in (0..).zip(MadLayer::ALL) {
        for is_omni_path in [false, true] {
            let run =
                run(seed, Conditions { mad_layer, is_omni_path, ..Conditions::FAULTLESS }, 20, 0.0);
            assert!(run.outcomes.iter().all(|(outcome, _)| outcome.is_ok()));
            assert_eq!((run.outcomes.len(), run.served), (20, 20));
        }
    }
}

#[test]
fn a_long_request_with_no_timeout_outlasts_the_ports_tries() {
    let network = Network::logging(Conditions::FAULTLESS);
    let queue = network.queue(Limits { timeout_ms: -1, tries: Some(1) }, <_>::default());
    let request = Layout::infiniband(VENDOR).request(method::SET, 1, 0);
    queue.submit(&request, &PortId::at(DEAD), &[1; 600], 0).unwrap();
    assert_eq!(queue.next(19_000, || Ok(())).err(), Some(Error::NotYet));
    assert_eq!(network.take_log().len(), 10);
}

#[test]
fn clients_that_vanish_delay_no_other() {
    let outcomes = run(1, Conditions::FAULTLESS, 40, 0.5).outcomes;
    assert!((10..38).contains(&outcomes.len()), "some should vanish in mid-transfer");
    for (outcome, time) in outcomes {
        assert_eq!((outcome, time < Time(SECOND / 50)), (Ok(()), true));
    }
}
