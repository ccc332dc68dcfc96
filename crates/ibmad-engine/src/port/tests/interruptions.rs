//! What a port promises to C programs that fork, poll its descriptor, or interrupt its calls.

use super::*;
use crate::memory::try_arc;
use crate::port::Queue;
use crate::wire::BaseVersion;

#[test]
fn a_handler_can_use_the_port_whose_wait_it_has_interrupted() {
    let port = open();
    *port.transport().handler.lock() = Some(Box::new(|| {
        port.become_caller(0, 1);
        assert_eq!(port.timed(|| port.set(1).0), (Ok(()), 0));
        port.become_caller(0, 0);
    }));
    assert_eq!(port.timed(|| port.set(1).0), (Ok(()), 0));
    assert!(port.transport().handler.lock().is_none());
}

#[test]
fn a_bounce_that_a_handlers_call_has_read_is_repeated_however_long_the_handler_takes() {
    let port = open();
    let bounced = port.set(1).1 + 1;
    *port.transport().handler.lock() = Some(Box::new(move || {
        port.become_caller(0, 1);
        port.make_readable(notice(bounced));
        port.set(1).0.unwrap();
        port.transport().now.fetch_add(2 * time::SECOND, Relaxed);
        port.become_caller(0, 0);
    }));
    assert_eq!(port.set(2).0, Err(Error::Silence));
    assert_eq!(port.counters().get(Counter::Retries as usize), Some(1));
}

#[test]
fn another_thread_takes_over_from_a_reader_that_is_held_up_but_leaves_it_its_tid() {
    let port = open();
    port.leave_a_wait();
    port.become_caller(1, 1);
    let (outcome, took_ms) = port.timed(|| port.set(1).0);
    assert!(outcome.is_ok() && (350..=500).contains(&took_ms), "{outcome:?} after {took_ms} ms");
    assert!(port.has_claim_to_7());
}

#[test]
fn a_call_that_is_abandoned_gives_up_its_lease_and_its_tid_at_once() {
    let port = open();
    port.leave_a_wait();
    port.become_caller(1, 1);
    port.abandon_calls(FrameId(2));
    assert!(port.has_claim_to_7());
    port.abandon_calls(FrameId(0));
    assert!(!port.has_claim_to_7());
    port.make_readable(packet(0x81, 7, 256));
    assert_eq!(port.timed(|| port.set(1).0), (Ok(()), 0));
    assert_eq!(port.counters().get(Counter::Stale as usize), Some(1));
}

#[test]
fn a_call_whose_frame_has_been_used_again_is_known_to_have_gone() {
    let port = open();
    port.leave_a_wait();
    assert!(!port.has_claim_to_7());
}

#[test]
fn a_submission_holds_no_copy_of_its_data_while_a_jump_could_leave_its_look_ups() {
    /// The handler allocates this much, so that the heap has its peak during the wait.
    const BALLAST: usize = 1 << 20;
    let data = vec![1; BALLAST / 8];
    // The first look-up is that of the P_Key, and the second that of the link layer.
    for base_version in [BaseVersion::InfiniBand, BaseVersion::OmniPath] {
        let port = try_arc(new_port()).unwrap();
        port.register(&Registration::client(Class::SA, 0)).unwrap();
        let queue = Queue::open(port).unwrap();
        let device = queue.port().transport();
        *device.attributes.lock() =
            Some(PortAttributes { full_pkey_index: Some(2), ..Default::default() });
        device.now.fetch_add(11 * time::SECOND, Relaxed);
        *device.handler.lock() = Some(Box::new(|| drop(std::hint::black_box(vec![0u8; BALLAST]))));

        let request = Request { base_version, ..Request::new(Class::SA, method::SET, 0x12, 0) };
        let memory = allocation_counter::measure(|| {
            let _ = queue.submit(&request, &PortId::at(2), &data, 0);
        });
        let held = (memory.bytes_max as usize).checked_sub(BALLAST).expect("a look-up waits");
        assert!(held < data.len(), "{held} bytes are held for {base_version:?}");
    }
}

#[test]
fn only_a_call_that_is_alone_reads_where_a_jump_could_lose_the_packet() {
    let shared_reads = |prepare: fn(&Port<Device>)| {
        let port = open();
        prepare(port);
        port.become_caller(0, 1);
        port.set(1).0.unwrap();
        port.transport().shared_reads.load(Relaxed)
    };
    assert_eq!(shared_reads(|_| {}), 0);
    assert_eq!(shared_reads(|port| port.dispatcher.enter(Some(UNCLAIMED)).unwrap().vanish()), 1);
    let open_queue = |port: &Port<Device>| {
        port.dispatcher.enter(Some(UNCLAIMED)).unwrap().state().demux.open().unwrap();
    };
    assert_eq!(shared_reads(open_queue), 1);
}

#[test]
fn a_child_draws_other_tids_and_keeps_no_reply_to_another_process() {
    let port = open();
    let before = port.set(1).1;
    port.transport().program.forks_as_child.store(1, Relaxed);
    port.post(1, 5);
    port.make_readable(packet(0x81, before + 1, 256));
    port.make_readable(packet(method::TRAP, 6, 256));
    let (outcome, after) = port.set(1);
    assert!(outcome.is_ok() && after != before + 1 && port.set(1).1 == after + 1);
    let kept = [(); 3].map(|()| port.next(1));
    assert_eq!(kept, [Ok((0x81, 5, false)), Ok((method::TRAP, 6, false)), Err(Error::Silence)]);
}

#[test]
fn what_makes_the_descriptor_readable_ends_a_receive_at_once_and_gives_no_data() {
    let port = open();
    let tid = port.set(2).1;
    let cases = [
        (notice(tid), (method::GET, tid)),
        (packet(0x81, tid, 256), (method::GET, tid)),
        (packet(0x81, tid, 999), (method::GET, tid)),
        (packet(method::SET, 9, 999), (0x82, 9)),
    ];
    for (waiting, (method, tid)) in cases {
        (0..2).for_each(|_| port.make_readable(waiting.clone()));
        assert_eq!(port.timed(|| port.next(-1)), (Ok((method, tid, true)), 0));
        assert!(!port.transport().is_readable());
    }
    port.make_readable(notice(tid));
    port.make_readable(packet(method::TRAP, 6, 256));
    assert_eq!(port.next(-1), Ok((method::TRAP, 6, false)));
}

#[test]
fn during_a_wait_only_what_the_program_may_count_on_ends_it() {
    let port = open();
    let tid = port.set(2).1;
    let receive = |coming: Packet, timeout_ms| {
        *port.transport().on_its_way.lock() = Some(coming);
        port.timed(|| port.next(timeout_ms))
    };
    assert_eq!(receive(notice(tid), 500), (Ok((method::GET, tid, true)), 5));
    assert_eq!(receive(packet(0x81, tid, 256), -1), (Ok((method::GET, tid, true)), 5));
    assert_eq!(receive(packet(0x81, tid, 256), 500), (Err(Error::Silence), 500));
    assert_eq!(receive(packet(method::SET, 9, 999), 500), (Err(Error::Silence), 500));
    port.become_caller(1, 0);
    assert_eq!(receive(notice(tid), 500), (Err(Error::Silence), 500));
    port.become_caller(0, 0);
    port.post(2, 5);
    assert_eq!(receive(notice(tid), -1), (Ok((method::GET, tid, true)), 1135));
}

#[test]
fn a_notice_that_another_threads_call_could_have_read_ends_no_receive() {
    let port = open();
    let tid = port.set(2).1;
    port.dispatcher.enter(Some(UNCLAIMED)).unwrap().vanish();
    port.become_caller(1, 1);
    port.make_readable(notice(tid));
    assert_eq!(port.next(50), Err(Error::Silence));
}

#[test]
fn a_stale_notice_makes_way_for_a_reply_that_comes_soon() {
    let port = open();
    let tid = port.set(2).1;
    port.post(2, 5);
    port.make_readable(notice(tid));
    assert_eq!(port.timed(|| port.next(-1)), (Ok((method::GET, tid, true)), 20));
    port.make_readable(notice(tid));
    *port.transport().on_its_way.lock() = Some(packet(0x81, 5, 256));
    assert_eq!(port.next(-1), Ok((0x81, 5, false)));
}

#[test]
fn a_long_reply_is_left_for_the_program_once() {
    let port = open();
    let post_for_long_reply = || {
        port.post(2, 5);
        port.make_readable(packet(0x81, 5, 999));
    };
    for _ in 0..2 {
        post_for_long_reply();
        assert_eq!(port.next(-1), Err(Error::MoreThanOneMad));
        assert_eq!(port.transport().readable.lock().pop_front().map(|it| it.len), Some(999));
    }
    // The program asks again through libibumad, once the kernel has forgotten the last transfer.
    port.transport().now.fetch_add(11 * time::SECOND, Relaxed);
    port.make_readable(packet(0x81, 5, 999));
    assert_eq!(port.next(-1), Err(Error::MoreThanOneMad));
    port.transport().now.fetch_add(11 * time::SECOND, Relaxed);
    port.post(1, 6);
    assert_eq!(port.next(-1), Ok((0x81, 6, false)));

    post_for_long_reply();
    assert_eq!(port.next(-1), Err(Error::MoreThanOneMad));
    assert_eq!((port.set(1).0, port.next(1)), (Ok(()), Err(Error::Silence)));

    post_for_long_reply();
    assert_eq!((port.set(1).0, port.next(1)), (Ok(()), Ok((method::GET, 5, true))));
    assert_eq!(port.counters().get(Counter::Dropped as usize), Some(3));
}
