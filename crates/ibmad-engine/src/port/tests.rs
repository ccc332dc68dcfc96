//! What a port promises to C programs that fork, poll its descriptor, or interrupt its calls.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Port;
use crate::address::PortId;
use crate::counter::Counter;
use crate::error::{Error, Result};
use crate::process::{Forks, FrameId, Process};
use crate::proto::demux::{Owner, UNCLAIMED, WantedTid};
use crate::proto::tid::TidKey;
use crate::time::{self, MILLISECOND, Time};
use crate::transport::{PortAttributes, ThreadId, Transport, Waker};
use crate::wire::{Agent, Class, Mad, Packet, Registration, Request, method};

const CLASS: Class = Class::PERFORMANCE;

/// A test plays all threads and frames in turn, by changing these numbers.
#[derive(Default)]
struct Program {
    thread: AtomicUsize,
    frame: AtomicUsize,
    forks_as_child: AtomicU32,
}

impl Process for Program {
    fn forks(&self) -> Forks {
        Forks { as_parent: 0, as_child: self.forks_as_child.load(Relaxed) }
    }

    fn frame(&self) -> Option<FrameId> {
        Some(FrameId(self.frame.load(Relaxed)))
    }
}

type Handler = Box<dyn FnOnce()>;

/// A device whose peer at LID 1 answers at once, and whose clock moves only in waits.
struct Device {
    program: &'static Program,
    now: AtomicU64,
    readable: Mutex<VecDeque<Packet>>,
    /// This packet becomes readable during the next wait.
    on_its_way: Mutex<Option<Packet>>,
    /// This runs in the next wait, which then ends as after a signal.
    handler: Mutex<Option<Handler>>,
    shared_reads: AtomicUsize,
}

#[derive(Default)]
struct NeverWoken;

impl Waker for NeverWoken {
    fn count(&self) -> u32 {
        0
    }

    fn wake_all(&self) {}
}

impl Transport for Device {
    type Waker = NeverWoken;

    fn register(&self, _: &Registration) -> Result<Agent> {
        Ok(Agent(0))
    }

    fn unregister(&self, _: Agent) {}

    fn attributes(&self) -> Option<PortAttributes> {
        None
    }

    fn send(&self, request: &mut Packet) -> Result<()> {
        if request.header.route.peer().0 == 1 {
            self.readable.lock().push_back(packet(0x81, request.mad.tid(), 256));
        }
        Ok(())
    }

    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let handler = self.handler.lock().take_if(|_| timeout_ms != 0);
        if let Some(handler) = handler {
            handler();
            return Err(Error::Interrupted);
        }
        let mut readable = self.readable.lock();
        readable.extend(self.on_its_way.lock().take_if(|_| timeout_ms != 0));
        let Some(next) = readable.front() else {
            return self.sleep(&NeverWoken, 0, timeout_ms).map(|()| false);
        };
        packet.clone_from(next);
        if !packet.is_long() {
            readable.pop_front();
        }
        Ok(true)
    }

    fn receive_shared(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        self.shared_reads.fetch_add(1, Relaxed);
        self.receive(packet, timeout_ms)
    }

    fn receive_rest(&self, _: &mut Packet) -> Result<bool> {
        Ok(self.readable.lock().pop_front().is_some())
    }

    fn is_readable(&self) -> bool {
        !self.readable.lock().is_empty()
    }

    fn sleep(&self, _: &NeverWoken, _: u32, timeout_ms: i32) -> Result<()> {
        let now = self.now.fetch_add(time::from_timeout(timeout_ms), Relaxed);
        assert!(now < 100 * time::SECOND, "the call waits for ever");
        Ok(())
    }

    fn now(&self) -> Time {
        Time(self.now.load(Relaxed))
    }

    fn thread(&self) -> ThreadId {
        ThreadId(self.program.thread.load(Relaxed))
    }

    fn process(&self) -> &'static dyn Process {
        self.program
    }
}

fn packet(method: u8, tid: u64, len: usize) -> Packet {
    let mut mad = Mad([0x5a; 256]);
    mad[..8].copy_from_slice(&[1, CLASS.0, 1, method, 0, 0, 0, 0]);
    mad.set_tid(tid);
    Packet { mad, len, ..Packet::empty() }
}

fn notice(tid: u64) -> Packet {
    let mut notice = packet(method::GET, tid, 24);
    notice.header.status = libc::ETIMEDOUT;
    notice
}

fn open() -> &'static Port<Device> {
    let (now, readable, on_its_way, handler, shared_reads) = Default::default();
    let program = Box::leak(Box::default());
    let device = Device { program, now, readable, on_its_way, handler, shared_reads };
    Box::leak(Box::new(Port::new(device, |_| {}).unwrap()))
}

impl Port<Device> {
    fn become_caller(&self, thread: usize, frame: usize) {
        self.transport().program.thread.store(thread, Relaxed);
        self.transport().program.frame.store(frame, Relaxed);
    }

    /// Returns the outcome of `call`, and the milliseconds that it took.
    fn timed<R>(&self, call: impl FnOnce() -> R) -> (R, u64) {
        let began = self.transport().now();
        (call(), (self.transport().now() - began) / MILLISECOND)
    }

    /// Makes a Set, and returns its outcome and its TID.
    fn set(&self, lid: u16) -> (Result<()>, u64) {
        let mut request = Request::new(CLASS, method::SET, 0x12, 0);
        (self.rpc(&mut request, &mut PortId::at(lid), &[], &mut Packet::empty()), request.tid)
    }

    fn post(&self, lid: u16, tid: u64) {
        let mut request = Request { tid, ..Request::new(CLASS, method::GET, 0x12, 0) };
        self.send(&mut request, &PortId::at(lid), None, &[]).unwrap();
    }

    /// Returns the method and TID of what `mad_receive_via` gives, and whether that is a notice.
    fn next(&self, timeout_ms: i32) -> Result<(u8, u64, bool)> {
        let mut packet = Packet::empty();
        self.receive(&mut packet, timeout_ms)?;
        assert!(!packet.is_timeout_notice() || packet.bytes().unwrap().len() == 24);
        Ok((packet.mad.method(), packet.mad.tid(), packet.is_timeout_notice()))
    }

    fn make_readable(&self, packet: Packet) {
        self.transport().readable.lock().push_back(packet);
    }

    /// Leaves a call in the middle of a wait, with the lease and with TID 7.
    fn leave_a_wait(&self) {
        let mut caller = self.dispatcher.enter(None).unwrap();
        let owner = Owner { mailbox: caller.mailbox, request: 0 };
        caller.state().demux.claim(Time(0), owner, CLASS, WantedTid::IfSafe(7)).unwrap();
        *self.transport().handler.lock() = Some(Box::new(|| {}));
        let waited = caller.receive(&mut Packet::empty(), Time::NEVER, Time::NEVER);
        assert_eq!(waited, Err(Error::Interrupted));
        caller.vanish();
    }

    fn has_claim_to_7(&self) -> bool {
        let mut caller = self.dispatcher.enter(Some(UNCLAIMED)).unwrap();
        caller.state().demux.owner(TidKey::new(CLASS, 7)).is_some()
    }
}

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
