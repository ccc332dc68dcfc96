//! Checks RMPP against a peer whose headers say anything at all. A receiver must deliver the whole
//! and correct message or none, and a sender must stay within its message and the peer's window.

use std::collections::BTreeMap;

use super::{Input, received};
use crate::proto::rmpp::{self, Receiver, RmppTimers, RmppType, Sender};
use crate::time::{MILLISECOND, SECOND, Time};
use crate::wire::rmpp::{Header, flag, kind};
use crate::wire::{Agent, Mad, Route};

const TIMERS: RmppTimers = RmppTimers { timeout: SECOND, resends: 2 };
const PAYLOAD_OFFSET: usize = 36;

/// The layout of one kind of MAD: its first two bytes (the base version and the class), the offset
/// of its data, and the size of a full segment.
#[derive(Clone, Copy)]
struct Layout([u8; 2], usize, usize);

const LAYOUTS: [Layout; 6] = [
    Layout([1, 0x03], 56, 256),
    Layout([1, 0x06], 64, 256),
    Layout([1, 0x30], 40, 256),
    Layout([0x80, 0x03], 56, 2048),
    Layout([0x80, 0x30], 40, 2048),
    Layout([0x80, 0x32], 56, 2048),
];

pub fn check(bytes: &[u8]) {
    let mut input = Input(bytes);
    let layout = input.pick(&LAYOUTS);
    input.pick(&[receive, receive, send])(&mut input, layout);
}

fn receive(input: &mut Input, Layout(start, offset, size): Layout) {
    let (limit, full) = (input.pick(&[1 << 20, 5000, 300]), (size - PAYLOAD_OFFSET) as u32);
    let (mut now, mut receiver, mut seen) = (Time(1), None, BTreeMap::new());
    while !input.is_empty() {
        let next = seen.len() as u32 + 1;
        let number = input.number(&[next, next, next, next + 1, 1, 2, next + 63, next + 64]);
        let length = input.number(&[0, 0, 28, full, full + 28, 2 * full, 2 * full + 28, 99 * full]);
        let usual = flag::ACTIVE | (flag::FIRST * u8::from(number == 1));
        let flags = usual ^ input.pick(&[0, 0, 0, 0, flag::LAST, flag::LAST, flag::FIRST]);
        let header = Header::new(kind::DATA, flags, number, length);
        if rmpp::validate(&header) != Ok(RmppType::Data) || (receiver.is_none() && number != 1) {
            continue;
        }
        let mut mad = Mad([number as u8; 256]);
        mad[..2].copy_from_slice(&start);
        header.emit(&mut mad);
        let len = input.number(&[size as u32, size as u32, size as u32, 64]) as usize % (size + 1);
        let packet = received(Route::default(), &mad, len.max(PAYLOAD_OFFSET), number as u8);
        let receiver = receiver.get_or_insert_with(|| Receiver::new(now, &mad, limit, TIMERS));

        now = now + u64::from(input.byte()) * 4 * MILLISECOND;
        if receiver.poll_timeout() <= now && receiver.handle_timeout(now).is_err() {
            return;
        }
        let Ok(ack) = receiver.handle_segment(now, &packet) else { return };
        let copies: &mut Vec<Header> = seen.entry(number).or_default();
        copies.push(header);
        let has_all_to = |last: u32| (1..=last).all(|number| seen.contains_key(&number));
        assert!(ack.is_none_or(|ack| has_all_to(Header::parse(&ack).segment)));
        if let Some(data) = receiver.take() {
            let (count, class_header) =
                (data.len().div_ceil(size - offset), offset - PAYLOAD_OFFSET);
            assert!(data.len() <= limit && has_all_to(count as u32));
            for (part, number) in data.chunks(size - offset).zip(1u32..) {
                assert!(part.iter().all(|&byte| byte == number as u8));
            }
            // A last segment must state the length that was delivered. That segment may hold no
            // data, so its number can be one more than `count`.
            let is_described_by = |last: &Header| {
                let total =
                    (last.segment as usize - 1) * full as usize + last.length_or_window as usize;
                last.has(flag::LAST)
                    && total == data.len() + last.segment as usize * class_header
                    && [0, total].contains(&(seen[&1][0].length_or_window as usize))
            };
            return assert!(
                seen.range(1..=count as u32 + 1).flat_map(|it| it.1).any(is_described_by)
            );
        }
    }
}

fn send(input: &mut Input, Layout(start, offset, size): Layout) {
    let (one, count) = (size - offset, input.pick(&[1, 2, 3, 70]));
    let data: Vec<u8> =
        (0..count * one - usize::from(input.byte()) % one).map(|at| (at / one) as u8).collect();
    let mut sender = Sender::new(Mad::starting_with(&start), data.clone(), TIMERS);
    let (mut now, mut granted, mut highest) = (Time(1), 1, 0);
    for _ in 0..input.0.len() + 10 {
        while let Some(number) = sender.poll_transmit(now) {
            assert!((1..=granted).contains(&number));
            let packet = sender.packet(Agent::NONE, Route::default(), number).unwrap();
            let part = data.chunks(one).nth(number as usize - 1).unwrap();
            assert!(packet.len <= size && packet.bytes().unwrap()[offset..].starts_with(part));
            highest = highest.max(number);
        }
        if input.byte() % 4 == 0 {
            now = now.max(sender.poll_timeout());
            assert!(now < Time::NEVER);
            if sender.handle_timeout().is_err() {
                return;
            }
            continue;
        }
        let number = input.number(&[highest, highest, highest - 1, 0, 1, highest + 1]);
        let window = number.wrapping_add(input.number(&[0, 1, 2, 64, 1000]));
        let response_time = input.byte() % 32;
        let ack = Header { response_time, ..Header::new(kind::ACK, flag::ACTIVE, number, window) };
        if rmpp::validate(&ack).and_then(|_| sender.handle_ack(now, &ack)).is_err() {
            return assert!(number > highest || window < number);
        }
        // A sender whose window is closed may send one more segment, to ask for a new window.
        granted = granted.max(window).max(number + 1);
        if sender.is_done() {
            return assert_eq!((number, highest), (count as u32, count as u32));
        }
    }
    panic!("the sender outlasted a silent peer");
}
