//! No packet, however wrong, makes a client or a server panic, hang or keep a context.

use fastrand::Rng;

use super::network::{Network, VENDOR, Weather};
use super::{for_each_seed, nodes, tables};
use crate::error::Error;
use crate::queue::Queue;
use crate::retry::Patience;
use crate::wire::rmpp::Header;
use crate::wire::{Class, Mad, Packet, Request, method};

/// Mostly near what the protocol allows, so that transfers get under way before they go wrong.
fn mangled(rng: &mut Rng, mad: &Mad) -> Packet {
    let mut packet = Packet { mad: mad.clone(), ..Packet::empty() };
    packet.envelope.route.set(nodes::DEAD, 1, 0, 0);
    let segment = rng.choice([0, 1, 1, 2, 2, 3, 4, 65, u32::MAX]).unwrap();
    let length = rng.choice([0, 0, 4, 20, 100, 220, 221, 440, 660, u32::MAX]).unwrap();
    let flags = 1 | u8::from(segment == 1) << 1 | u8::from(rng.u8(..4) == 0) << 2;
    Header::new(rng.choice([1, 1, 1, 1, 2, 2]).unwrap(), flags, segment, length)
        .emit(&mut packet.mad);
    match rng.u8(..16) {
        0 => packet.len = rng.usize(..256),
        1 => packet.mad[rng.usize(2..64)] = rng.u8(..),
        2 => packet.mad[5] = rng.u8(..3),
        3 => rng.fill(&mut packet.mad[16..]),
        4 => packet.mad[26] = 0,
        5 => packet.envelope.status = libc::ETIMEDOUT,
        6 => {
            packet.len = rng.usize(257..999);
            packet.long = vec![0; packet.len];
        }
        _ => {}
    }
    packet
}

#[test]
fn a_client_ends_every_request() {
    for_each_seed(1, |seed| {
        let (mut rng, network) = (Rng::with_seed(seed), Network::new(seed, Weather::CALM));
        let queue = Queue::open(network.port(1, Patience { timeout_ms: 50, tries: 3 }));
        for _ in 0..100 {
            network.with(|world| world.log = Some(Vec::new()));
            let (request, to) = nodes::request(
                rng.choice([Class::SA, Class::DEVICE, VENDOR]).unwrap(),
                nodes::DEAD,
                0,
            );
            if queue.submit(&request, &to, &vec![1; rng.usize(..700)], 0).is_err() {
                assert_eq!(request.class, Class::DEVICE, "only this class has no agent");
                continue;
            }
            let ends = (0..200).any(|round| {
                let reply = queue.next(if round < 199 { rng.i32(..2).max(0) } else { 60_000 });
                network.with(|world| {
                    let mut sent = world.log.as_ref().unwrap().last().unwrap().2.clone();
                    sent.set_method(method::GET | method::RESPONSE);
                    world.inject(1, mangled(&mut rng, &sent));
                });
                reply.is_ok()
            });
            assert!(ends);
            assert_eq!(queue.next(0).err(), Some(Error::NothingLeft));
        }
        100
    });
}

#[test]
fn a_server_frees_every_context() {
    for_each_seed(1, |seed| {
        let (mut rng, network) = (Rng::with_seed(seed), Network::new(seed, Weather::CALM));
        let class = if rng.bool() { Class::SA } else { VENDOR };
        let server = tables::server(&network, class);
        for _ in 0..500 {
            let (request, mut mad) =
                (Request::new(class, method::GET_MULTI, 1, rng.u32(..2000)), Mad::ZERO);
            Request { tid: rng.u64(..4), ..request }
                .emit(&mut mad.0, &crate::address::DrPath::LOCAL, &[])
                .unwrap();
            network.with(|world| world.inject(1, mangled(&mut rng, &mad)));
            tables::serve(&server, false);
        }
        assert_eq!(server.next(200_000).err(), Some(Error::NotYet));
        assert_eq!((server.contexts(), server.timeout()), (0, Ok(-1)));
        500
    });
}
