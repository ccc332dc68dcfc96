//! Tests of a port on a device that the test controls, with no thread and no real time.

mod agents;
mod interruptions;
mod requests;
mod sharing;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Port;
use crate::address::PortId;
use crate::counter::Counter;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::process::{Forks, FrameId, Process};
use crate::proto::demux::{Owner, UNCLAIMED, WantedTid};
use crate::proto::tid::TidKey;
use crate::time::{self, MILLISECOND, Time};
use crate::transport::{PortAttributes, ThreadId, Transport, Waker};
use crate::wire::{Agent, Class, Mad, Packet, Registration, Request, method};

const CLASS: Class = Class::PERFORMANCE;
/// The program gets this TID whenever it chooses none.
const DRAWN_TID: u64 = 77;

thread_local! {
    static EVENTS: RefCell<Vec<String>> = RefCell::default();
    static WAKES: Cell<usize> = Cell::default();
}

/// A test plays all threads and frames in turn, by changing these numbers.
#[derive(Default)]
struct Program {
    thread: AtomicUsize,
    frame: AtomicUsize,
    forks_as_child: AtomicU32,
    written_back: AtomicU32,
}

impl Process for Program {
    fn forks(&self) -> Forks {
        Forks { as_parent: 0, as_child: self.forks_as_child.load(Relaxed) }
    }

    fn tid_for_program(&self, chosen: u64) -> u64 {
        if chosen == 0 { DRAWN_TID } else { chosen }
    }

    fn note_written_back(&self, tid: u32) {
        self.written_back.store(tid, Relaxed);
    }

    fn frame(&self) -> Option<FrameId> {
        Some(FrameId(self.frame.load(Relaxed)))
    }
}

type Handler = Box<dyn FnOnce()>;

/// A device whose clock moves only in waits. Its own agent and the peer at LID 1 answer at once.
struct Device {
    program: &'static Program,
    now: AtomicU64,
    readable: Mutex<VecDeque<Packet>>,
    /// This packet becomes readable during the next wait.
    on_its_way: Mutex<Option<Packet>>,
    /// This runs in the next wait, which then ends as after a signal.
    handler: Mutex<Option<Handler>>,
    shared_reads: AtomicUsize,
    sent: Mutex<Vec<Packet>>,
    /// The registrations by agent. A gap is an agent that has been unregistered.
    agents: Mutex<Vec<Option<Registration>>>,
    /// If this is set, the device refuses what ibsim refuses.
    is_simulator: AtomicBool,
    attributes: Mutex<Option<PortAttributes>>,
}

#[derive(Default)]
struct CountingWaker;

impl Waker for CountingWaker {
    fn count(&self) -> u32 {
        0
    }

    fn wake_all(&self) {
        WAKES.set(WAKES.get() + 1);
    }
}

impl Transport for Device {
    type Waker = CountingWaker;

    fn register(&self, registration: &Registration) -> Result<Agent> {
        if registration.user_rmpp && self.is_simulator.load(Relaxed) {
            return Err(Error::Invalid);
        }
        let mut agents = self.agents.lock();
        agents.push(Some(*registration));
        Ok(Agent(agents.len() as i32 - 1))
    }

    fn unregister(&self, agent: Agent) {
        self.agents.lock()[agent.0 as usize] = None;
    }

    fn attributes(&self) -> Option<PortAttributes> {
        *self.attributes.lock()
    }

    fn send(&self, request: &mut Packet) -> Result<()> {
        if matches!(request.header.route.peer().0, 1 | 0xffff) && !request.mad.is_response() {
            let mut reply = packet(0x81, request.mad.tid(), 256);
            reply.mad[1] = request.mad.class().0;
            self.readable.lock().push_back(reply);
        }
        self.sent.lock().push(request.clone());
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
            return self.sleep(&CountingWaker, 0, timeout_ms).map(|()| false);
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

    fn sleep(&self, _: &CountingWaker, _: u32, timeout_ms: i32) -> Result<()> {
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

fn new_port() -> Port<Device> {
    let (now, readable, on_its_way, handler, shared_reads) = Default::default();
    let (sent, agents, is_simulator, attributes) = Default::default();
    let program = Box::leak(Box::default());
    let device = Device {
        program,
        now,
        readable,
        on_its_way,
        handler,
        shared_reads,
        sent,
        agents,
        is_simulator,
        attributes,
    };
    let note = |event: &Event| EVENTS.with_borrow_mut(|events| events.push(format!("{event:?}")));
    Port::new(device, note).unwrap()
}

/// Opens a port that a signal handler can refer to.
fn open() -> &'static Port<Device> {
    Box::leak(Box::new(new_port()))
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
