//! Many clients and one server, moving messages of many sizes both ways.

use fastrand::Rng;

use super::for_each_seed;
use super::network::{Device, Network, VENDOR, Weather};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::retry::Patience;
use crate::server::{Answer, Route, Server};
use crate::time::{self, SECOND, Time};
use crate::wire::{Class, Request, method};

const SERVER: u16 = 1;
const FIRST_CLIENT: u16 = 1000;
const PATIENCE: Patience = Patience { timeout_ms: 1000, tries: 3 };

pub fn table(size: usize, tag: u32) -> Vec<u8> {
    let mut bytes = vec![0; size];
    Rng::with_seed(tag.into()).fill(&mut bytes);
    bytes
}

pub fn server(network: &Network, class: Class) -> Server<Device> {
    let route = Route { method: method::GET_MULTI.into(), attribute: 0 };
    Server::open(network.port(SERVER, PATIENCE), class, 0, &[route]).unwrap()
}

/// Answers with as many bytes as the modifier says, after checking the request's own.
pub fn serve(server: &Server<Device>, checks: bool) {
    while let Ok(request) = server.next(0) {
        let (tag, size) =
            (request.first.attribute(), request.first.modifier() as usize % (1 << 20));
        let is_long = request.data.len() > request.first.data_area().len();
        assert!(!(checks && is_long) || request.data == table(request.data.len(), !tag));
        let answer = Answer {
            status: 0,
            attribute: 0,
            modifier: 0,
            data: &table(size, tag),
            record_size: 8,
        };
        server.answer(&request, &answer).unwrap().unwrap();
    }
}

struct Client {
    queue: Option<Queue<Device>>,
    size: usize,
    wake: Time,
    vanishes: Time,
}

/// Runs until all is quiet, and returns what became of each client that stayed.
fn run(seed: u64, weather: Weather, clients: u16, vanishing: f64) -> Vec<(Result<()>, Time)> {
    let (mut rng, network) = (Rng::with_seed(seed), Network::new(seed, weather));
    let class = if rng.bool() { Class::SA } else { VENDOR };
    let (server, mut outcomes) = (server(&network, class), Vec::new());
    let mut clients: Vec<Client> = (0..clients)
        .map(|index| {
            let queue = Queue::open(network.port(FIRST_CLIENT + index, PATIENCE));
            let mut any_size =
                || rng.choice([0, 1, 200, 216, 217, 400, 432, 433, 3000, 30_000]).unwrap();
            let (size, question) = (any_size(), table(any_size(), !u32::from(index)));
            let request = Request::new(class, method::GET_MULTI, index.into(), size as u32);
            queue.submit(&request, &PortId { qp: 1, ..PortId::at(SERVER) }, &question, 0).unwrap();
            let vanishes = if rng.f64() < vanishing {
                Time(rng.u64(..8 * weather.delay))
            } else {
                Time::NEVER
            };
            Client { queue: Some(queue), size, wake: Time::AT_ONCE, vanishes }
        })
        .collect();

    loop {
        let (now, stirred) = network.with(|world| (world.now, std::mem::take(&mut world.stirred)));
        serve(&server, true);
        let mut next = now + time::from_timeout(server.timeout().unwrap());
        for (index, client) in clients.iter_mut().enumerate() {
            client.queue.take_if(|_| now >= client.vanishes);
            let Some(queue) = &client.queue else { continue };
            if client.wake <= now || stirred.contains(&(FIRST_CLIENT + index as u16)) {
                let reply = queue.next(0);
                client.wake = now + time::from_timeout(queue.timeout().unwrap());
                if let Ok(reply) = reply {
                    let exact =
                        |data| assert!(data == table(client.size, index as u32), "wrong bytes");
                    outcomes.push((reply.outcome.map(|answer| exact(answer.data)), now));
                    client.queue = None;
                }
            }
            next = next.min(client.wake);
        }
        // With nobody waiting, what is still on its way has a minute to arrive.
        let limit = next.min(now + 60 * SECOND);
        if !network.with(|world| !world.stirred.is_empty() || world.step(limit))
            && next == Time::NEVER
        {
            assert_eq!(server.contexts(), 0, "a context leaked");
            assert!(clients.iter().all(|client| client.queue.is_none()));
            return outcomes;
        }
    }
}

#[test]
fn five_hundred_clients_at_5_percent_loss_get_exact_bytes_or_an_error() {
    for_each_seed(50, |seed| {
        let outcomes =
            run(seed, Weather { loss: 0.05, duplication: 0.02, ..Weather::CALM }, 500, 0.1);
        let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.0.err()).collect();
        assert!(
            (400..500).contains(&outcomes.len()) && failed.len() < 40,
            "{} {failed:?}",
            outcomes.len()
        );
        assert!(
            failed.iter().all(|&error| matches!(error, Error::Silence | Error::Aborted)),
            "{failed:?}"
        );
        outcomes.len()
    });
}

#[test]
fn any_weather_gives_exact_bytes_or_an_error() {
    for_each_seed(2, |seed| run(seed, Weather::any(&mut Rng::with_seed(!seed)), 20, 0.1).len());
}

#[test]
fn clients_that_vanish_delay_no_other() {
    let outcomes = run(1, Weather::CALM, 100, 0.5);
    assert!(outcomes.len() < 95, "too few vanished in mid-transfer");
    for (outcome, time) in outcomes {
        assert_eq!((outcome, time < Time(SECOND / 50)), (Ok(()), true));
    }
}
