use super::*;
use crate::time::{SECOND, Time};
use crate::wire::{Agent, Class, Packet, Route};

const TIMERS: RmppTimers = RmppTimers { timeout: 2 * SECOND, resends: 3 };
const NOW: Time = Time(1);
const FIRST: u8 = flag::ACTIVE | flag::FIRST;
const LAST: u8 = flag::ACTIVE | flag::LAST;

fn pattern(class: Class) -> Mad {
    Mad::starting_with(&[1, class.0, 1, 0x92])
}

fn sender(size: usize) -> Sender {
    Sender::new(pattern(Class(0x30)), vec![7; size], TIMERS)
}

fn sent(sender: &mut Sender, now: Time) -> Vec<u32> {
    std::iter::from_fn(|| sender.poll_transmit(now)).collect()
}

fn packets(sender: &mut Sender) -> Vec<Packet> {
    let numbers = sent(sender, NOW).into_iter();
    numbers.map(|number| sender.packet(Agent(0), Route::default(), number).unwrap()).collect()
}

fn acked(sender: &mut Sender, segment: u32, window: u32) -> Result<Vec<u32>, RmppError> {
    let header = Header::new(kind::ACK, flag::ACTIVE, segment, window);
    validate(&header)?;
    sender.handle_ack(NOW, &header).map(|()| sent(sender, NOW))
}

fn segment(flags: u8, number: u32, length: u32) -> Packet {
    let header = Header::new(kind::DATA, flag::ACTIVE | flags, number, length);
    Packet { mad: with_header(&pattern(Class::SA), header), ..Packet::empty() }
}

/// The size of the SA message that these flags, numbers and lengths make, if it is whole.
fn received(segments: &[(u8, u32, u32)]) -> Result<Option<usize>, RmppError> {
    let segments: Vec<Packet> =
        segments.iter().map(|&(flags, number, length)| segment(flags, number, length)).collect();
    let mut receiver = Receiver::new(NOW, &segments[0].mad, 1000, TIMERS);
    for packet in &segments {
        validate(&Header::parse(&packet.mad))?;
        receiver.handle_segment(NOW, packet)?;
    }
    Ok(receiver.take().map(|data| data.len()))
}

#[test]
fn every_size_arrives_whole_in_every_class() {
    let omni_path = |class: Class| Mad::starting_with(&[0x80, class.0, 0x80, 0x92]);
    let patterns = [Class::SA, Class::DEVICE, Class(0x30)].map(pattern).into_iter();
    for pattern in patterns.chain([Class::PERFORMANCE_ADMIN, Class(0x30)].map(omni_path)) {
        for size in (0..700).chain(1980..2020).chain([200_000]) {
            let data: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let (mut sender, mut receiver) =
                (Sender::new(pattern.clone(), data.clone(), TIMERS), None);
            while !sender.is_done() {
                let mut acks = Vec::new();
                for packet in packets(&mut sender) {
                    let receiver = receiver.get_or_insert_with(|| {
                        Receiver::new(NOW, &packet.mad, size.max(1), TIMERS)
                    });
                    acks.extend(receiver.handle_segment(NOW, &packet).unwrap());
                }
                assert_eq!((acks.len(), acks[0].method()), (1, 0x12));
                sender.handle_ack(NOW, &Header::parse(&acks[0])).unwrap();
            }
            assert_eq!(receiver.unwrap().take(), Some(data));
        }
    }
}

#[test]
fn the_lengths_are_those_that_the_kernel_sends() {
    let (mut sender, mut headers) = (sender(100_000), Vec::new());
    sender.handle_ack(NOW, &Header::new(kind::ACK, flag::ACTIVE, 0, u32::MAX)).unwrap();
    loop {
        headers.extend(packets(&mut sender).iter().map(|packet| Header::parse(&packet.mad)));
        if sender.poll_timeout() > NOW {
            break;
        }
        assert_eq!(sender.handle_timeout(), Ok(false), "the next burst repeats nothing");
    }
    assert_eq!(headers.len(), 463);
    assert_eq!(headers[0], Header::new(kind::DATA, FIRST, 1, 101_852));
    assert_eq!(headers[1], Header::new(kind::DATA, flag::ACTIVE, 2, 0));
    assert_eq!(headers[462], Header::new(kind::DATA, LAST, 463, 212));
}

#[test]
fn the_sender_keeps_the_peers_window_and_ignores_old_acks() {
    let mut sender = sender(216 * 200);
    assert_eq!(sent(&mut sender, NOW), [1]);
    assert_eq!(acked(&mut sender, 1, 4), Ok(vec![2, 3, 4]));
    assert_eq!(acked(&mut sender, 3, 5), Ok(vec![5]));
    assert_eq!(acked(&mut sender, 1, 9), Ok(vec![]));
    assert_eq!(acked(&mut sender, 4, 3), Err(RmppError::BadWindow));
    assert_eq!(acked(&mut sender, 6, 9), Err(RmppError::BadSegment));
    assert_eq!(acked(&mut sender, 5, 1000).unwrap().len(), 64, "a huge window goes out in bursts");
}

#[test]
fn the_sender_makes_four_copies_from_the_first_unacknowledged_segment() {
    let mut sender = sender(216 * 9);
    sent(&mut sender, NOW);
    acked(&mut sender, 1, 4).unwrap();
    acked(&mut sender, 2, 4).unwrap();
    for copy in 1..=3 {
        let now = sender.poll_timeout();
        assert_eq!((now - NOW, sender.handle_timeout()), (copy * TIMERS.timeout, Ok(true)));
        assert_eq!(sent(&mut sender, now), [3, 4]);
    }
    assert_eq!(sender.handle_timeout(), Err(RmppError::TooManyRetries));
}

#[test]
fn a_peer_may_ask_for_up_to_30_seconds() {
    for (response_time, wait) in
        [(0, 2 * SECOND), (20, 4_294_967), (30, 30 * SECOND), (31, 2 * SECOND)]
    {
        let mut sender = sender(1000);
        sent(&mut sender, NOW);
        sender
            .handle_ack(
                NOW,
                &Header { response_time, ..Header::new(kind::ACK, flag::ACTIVE, 1, 1) },
            )
            .unwrap();
        assert_eq!(sender.poll_timeout() - NOW, wait);
    }
}

#[test]
fn segments_may_come_twice_out_of_order_or_with_no_stated_length() {
    assert_eq!(received(&[(FIRST | LAST, 1, 20)]), Ok(Some(0)));
    assert_eq!(received(&[(FIRST, 1, 0), (LAST, 3, 25), (LAST, 3, 25), (0, 2, 0)]), Ok(Some(405)));
    assert_eq!(received(&[(FIRST, 1, 465), (LAST, 3, 25)]), Ok(None));
    assert_eq!(
        received(&[(FIRST, 1, 0), (LAST, 66, 25), (LAST, 2, 25)]),
        Ok(Some(205)),
        "past the window"
    );
}

#[test]
fn a_lie_about_lengths_is_refused_at_once() {
    for lie in [
        &[(FIRST | LAST, 1, 0)][..],
        &[(FIRST | LAST, 1, 221)],
        &[(FIRST, 1, 100)],
        &[(FIRST, 1, 465), (LAST, 2, 25)],
        &[(FIRST, 1, 465), (0, 3, 0)],
        &[(FIRST, 1, 465), (LAST, 3, 26)],
        &[(FIRST, 1, 0), (LAST, 2, 19)],
        &[(FIRST, 1, 0), (0, 4, 0), (LAST, 3, 25)],
        &[(FIRST, 1, 0), (LAST, 3, 25), (0, 4, 0)],
    ] {
        assert_eq!(received(lie), Err(RmppError::BadLength), "{lie:?}");
    }
    assert_eq!(received(&[(FIRST, 1, 0), (FIRST, 2, 0)]), Err(RmppError::BadFirst));
    assert_eq!(received(&[(FIRST, 1, u32::MAX)]), Err(RmppError::TooLarge));
    assert_eq!(received(&[(FIRST, 1, 0), (0, 6, 0)]), Err(RmppError::TooLarge));
}

#[test]
fn a_peer_that_trickles_is_cut_off_and_a_stated_length_costs_nothing() {
    let (first, mut outcome) = (segment(FIRST, 1, 200 << 20), Ok(None));
    let mut seconds = 0;
    let memory = allocation_counter::measure(|| {
        let mut receiver = Receiver::new(NOW, &first.mad, usize::MAX, TIMERS);
        outcome = receiver.handle_segment(NOW, &first);
        while outcome.is_ok() {
            seconds += 1;
            outcome =
                receiver.handle_segment(NOW + seconds * SECOND, &segment(0, seconds as u32 + 1, 0));
        }
    });
    assert_eq!((outcome, seconds), (Err(RmppError::TooLong), 43));
    assert!(memory.bytes_max < 40_000);
}

#[test]
fn a_peer_that_stalls_is_cut_off_even_with_no_timeout() {
    let (first, endless) = (segment(FIRST, 1, 0), RmppTimers { timeout: u64::MAX, resends: 2 });
    let mut receiver = Receiver::new(NOW, &first.mad, 1000, endless);
    receiver.handle_segment(NOW, &first).unwrap();
    assert_eq!(receiver.poll_timeout() - NOW, 40 * SECOND + 50_000);
    assert_eq!(receiver.handle_timeout(receiver.poll_timeout()), Err(RmppError::TooLong));
}

#[test]
fn each_error_has_its_packet() {
    let ours = pattern(Class::SA);
    let bytes = |error: RmppError| error.stop_or_abort(&ours).map(|mad| (mad[25], mad[27]));
    assert_eq!(bytes(RmppError::TooLarge), Some((kind::STOP, 1)));
    assert_eq!(bytes(RmppError::TooManyRetries), Some((kind::ABORT, 126)));
    assert_eq!(bytes(RmppError::PeerAborted), None);
}
