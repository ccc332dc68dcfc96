//! Peers that break the rules. No packet makes a client or a server panic, hang or keep a context,
//! and no wrong number becomes part of a table.

use fastrand::Rng;

use super::conditions::Conditions;
use super::kernel::MANAGEMENT_PKEY_INDEX;
use super::layout::{self, ACK, ACTIVE, DATA, FIRST, LAST, Layout, PAYLOAD_OFFSET, Segment};
use super::network::{Device, LOCAL, Network};
use super::oracle::Limits;
use super::{for_each_seed, nodes, tables};
use crate::address::{DrPath, PortId};
use crate::error::{Error, Result};
use crate::port::Queue;
use crate::proto::queue::Options;
use crate::proto::transaction::Reply;
use crate::wire::{Class, Mad, Packet, Registration, Request, Route, method};

fn any_network(seed: u64) -> (Rng, Network, Layout) {
    let (mut rng, is_omni_path) = (Rng::with_seed(seed), seed % 2 == 1);
    let layout = tables::any_layout(&mut rng, is_omni_path);
    (rng, Network::logging(Conditions { is_omni_path, ..Conditions::FAULTLESS }), layout)
}

fn client(network: &Network) -> Queue<Device> {
    let queue = network.queue(Limits { timeout_ms: 50, tries: None }, Options::default());
    queue.port().register(&Registration::client(Class::DEVICE, 0)).unwrap();
    queue
}

fn from_peer(bytes: &[u8]) -> Packet {
    let mut route = Route { pkey_index: MANAGEMENT_PKEY_INDEX, ..Route::default() };
    route.set(nodes::DEAD, 1, 0, 0);
    layout::packet_of(route, bytes)
}

/// Sends a request, and returns the headers of a response to it.
fn ask(network: &Network, queue: &Queue<Device>, request: &Request, data: &[u8]) -> Mad {
    queue.submit(request, &PortId::at(nodes::DEAD), data, 0).unwrap();
    assert_eq!(queue.next(0, || Ok(())).err(), Some(Error::NotYet));
    let mut head = network.take_log().pop().unwrap().1.mad;
    head[3] |= method::RESPONSE;
    head
}

/// Returns a random packet. Most are near what the protocol allows, so that transfers get under way
/// before they go wrong.
fn mangled(rng: &mut Rng, head: &Mad) -> Packet {
    let size = Layout::of(head).data_area().end;
    let (mut bytes, full) = (head.to_vec(), (size - PAYLOAD_OFFSET) as u32);
    bytes.resize(size, 0);
    let number = rng.choice([0, 1, 1, 2, 2, 3, 4, 65, u32::MAX]).unwrap();
    let lengths = [0, 0, 4, 20, 100, full, full + 1, 2 * full, 3 * full, u32::MAX];
    let flags = ACTIVE | (FIRST * u8::from(number == 1)) | (LAST * u8::from(rng.u8(..4) == 0));
    let kind = rng.choice([DATA, DATA, ACK]).unwrap();
    Segment { kind, flags, number, length_or_window: rng.choice(lengths).unwrap() }
        .write(&mut bytes);
    match rng.u8(..16) {
        0 => bytes.truncate(rng.usize(..size)),
        1 => bytes[rng.usize(2..64)] = rng.u8(..),
        2 => bytes[5] = rng.u8(..3),
        3 => rng.fill(&mut bytes[16..100]),
        4 => bytes[26] = 0,
        5 => bytes.resize(rng.usize(size..3 * size), 0),
        _ => {}
    }
    let mut packet = from_peer(&bytes);
    if rng.u8(..16) == 0 {
        packet.header.status = libc::ETIMEDOUT;
    }
    packet
}

#[test]
fn a_client_ends_every_request() {
    for_each_seed(1, |seed| {
        let (mut rng, network, layout) = any_network(seed);
        let queue = client(&network);
        for _ in 0..40 {
            let data = vec![1; rng.usize(..4 * layout.data_area().len())];
            let head = ask(&network, &queue, &layout.request(method::GET, 0x12, 0), &data);
            let has_ended = (0..200).any(|_| {
                network.with(|world| world.inject(LOCAL, mangled(&mut rng, &head)));
                queue.next(rng.i32(0..2), || Ok(())).is_ok()
            });
            assert!(has_ended || queue.next(60_000, || Ok(())).is_ok());
            assert_eq!(queue.next(0, || Ok(())).err(), Some(Error::NothingLeft));
        }
        40
    });
}

#[test]
fn a_server_frees_every_context() {
    for_each_seed(1, |seed| {
        let (mut rng, network, layout) = any_network(seed);
        let server = tables::server(&network, layout);
        for _ in 0..300 {
            let (request, mut head) =
                (layout.request(method::GET_MULTI, 1, rng.u32(..5000)), Mad::ZERO);
            Request { tid: rng.u64(..4), ..request }
                .emit(&mut head.0, &DrPath::LOCAL, &[])
                .unwrap();
            network.with(|world| world.inject(LOCAL, mangled(&mut rng, &head)));
            tables::serve(&server, |_| {});
        }
        assert_eq!(server.next(200_000, || Ok(())).err(), Some(Error::NotYet));
        assert_eq!((server.contexts(), server.timeout()), (0, Ok(-1)));
        300
    });
}

/// The segments of a table with records of 24 bytes, as `send_next_seg` in Linux makes them.
fn segments_of(head: &Mad, table: &[u8]) -> Vec<Vec<u8>> {
    let layout = Layout::of(head);
    let (area, count) = (layout.data_area(), layout.segments(table.len()));
    let class_header = area.start - PAYLOAD_OFFSET;
    let segment = |(part, number): (&[u8], usize)| {
        let (flags, length) = match (number == 1, number == count) {
            (is_first, true) => ((FIRST * u8::from(is_first)) | LAST, class_header + part.len()),
            (true, false) => (FIRST, count * class_header + table.len()),
            (false, false) => (0, 0),
        };
        let mut bytes = [&head[..area.start], &layout.padded(part)].concat();
        let (flags, number, length_or_window) = (ACTIVE | flags, number as u32, length as u32);
        Segment { kind: DATA, flags, number, length_or_window }.write(&mut bytes);
        bytes[45] = 3;
        bytes
    };
    table.chunks(area.len()).zip(1..).map(segment).collect()
}

/// The peer sends all segments as `spoil` has changed them, and then again as they should be.
fn fetch(layout: Layout, table: &[u8], spoil: impl Fn(&mut [Vec<u8>])) -> Result<Reply> {
    let is_omni_path = layout.is_omni_path;
    let network = Network::logging(Conditions { is_omni_path, ..Conditions::FAULTLESS });
    let queue = client(&network);
    let head = ask(&network, &queue, &layout.request(method::GET_TABLE, 0x11, 0), &[]);
    let [mut spoilt, right] = [(); 2].map(|()| segments_of(&head, table));
    spoil(&mut spoilt);
    for bytes in spoilt.iter().chain(&right) {
        network.with(|world| world.inject(LOCAL, from_peer(bytes)));
    }
    queue.next(-1, || Ok(())).unwrap().1.outcome
}

const TABLE_LAYOUTS: [Layout; 3] = [
    Layout::infiniband(Class::SA),
    Layout::omni_path(Class::SA),
    Layout::omni_path(Class::PERFORMANCE_ADMIN),
];

/// Returns a table that fills four segments and a half.
fn long_table(layout: Layout) -> Reply {
    let record_count = layout.data_area().len() * 9 / 2 / 24;
    Reply { data: tables::table(24 * record_count, 1), record_size: 24, record_count }
}

#[test]
fn a_wrong_segment_number_never_spoils_a_table() {
    for (layout, table) in TABLE_LAYOUTS.map(|layout| (layout, long_table(layout))) {
        assert_eq!(fetch(layout, &table.data, |_| {}).as_ref(), Ok(&table));
        for (index, number) in
            (0..5).flat_map(|index| [0, 1, 2, 3, 4, 5, 6, 70].map(|it| (index, it)))
        {
            let outcome = fetch(layout, &table.data, |segments| segments[index][31] = number);
            let is_sound = outcome.map_or_else(|error| error == Error::Protocol, |it| it == table);
            assert!(is_sound, "segment {} as {number} in {layout:?}", index + 1);
        }
    }
}

#[test]
fn a_wrong_length_is_an_error() {
    for (layout, table) in TABLE_LAYOUTS.map(|layout| (layout, long_table(layout))) {
        assert_eq!(
            fetch(layout, &table.data, |segments| segments[0][32..36].fill(0)),
            Ok(long_table(layout))
        );
        // First the length in the first or the last segment is spoiled, and then a segment is cut
        // short.
        for (index, at, bits) in
            [(0, 35, 1), (0, 35, 24), (0, 34, 8), (4, 35, 1), (4, 35, 24), (4, 33, 1)]
        {
            let outcome = fetch(layout, &table.data, |segments| segments[index][at] ^= bits);
            assert_eq!(outcome.err(), Some(Error::Protocol), "{index} {at} {bits} {layout:?}");
        }
        for index in 0..5 {
            let outcome = fetch(layout, &table.data, |segments| segments[index].truncate(80));
            assert_eq!(outcome.err(), Some(Error::Protocol), "{index} {layout:?}");
        }
    }
}

#[test]
fn a_record_size_that_does_not_divide_an_omni_path_table_is_an_error() {
    for layout in &TABLE_LAYOUTS[1..] {
        for words in [0, 7, 255] {
            let outcome =
                fetch(*layout, &long_table(*layout).data, |segments| segments[0][45] = words);
            assert_eq!(outcome.err(), Some(Error::Protocol), "{words} words in {layout:?}");
        }
    }
}
