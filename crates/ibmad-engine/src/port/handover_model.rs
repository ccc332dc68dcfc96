//! These tests have loom run every interleaving of threads that share a port. The clock stands
//! still and only a wait with a deadline of its own ever times out, so a lost wake-up shows as a
//! deadlock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::sync::{Condvar, Mutex};
use loom::thread;

use super::dispatcher::{Dispatcher, State};
use crate::error::{Error, Result};
use crate::process::{FrameId, Process};
use crate::proto::demux::{MailboxId, Owner, UNCLAIMED, WantedTid};
use crate::time::Time;
use crate::transport::{PortAttributes, ThreadId, Transport, Waker};
use crate::wire::{Agent, Class, Mad, Packet, Registration};

const NOW: Time = Time(1);
/// A wait with this deadline has a timeout of 1 ms, and ends as if by a signal.
const SOON: Time = Time(2);

#[derive(Default)]
struct Count(Mutex<u32>, Condvar);

impl Waker for Count {
    fn count(&self) -> u32 {
        *self.0.lock().unwrap()
    }

    fn wake_all(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }
}

fn thread_number() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(1);
    loom::thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}

struct OneFramePerThread;

impl Process for OneFramePerThread {
    fn frame(&self) -> Option<FrameId> {
        Some(FrameId(thread_number()))
    }
}

/// The device's packets are replies to these TIDs. All are there from the start.
struct Device(Mutex<VecDeque<u64>>);

impl Transport for Device {
    type Waker = Count;

    fn register(&self, _: &Registration) -> Result<Agent> {
        Err(Error::Invalid)
    }

    fn unregister(&self, _: Agent) {}

    fn attributes(&self) -> Option<PortAttributes> {
        None
    }

    fn send(&self, _: &mut Packet) -> Result<()> {
        Err(Error::Invalid)
    }

    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let Some(tid) = self.0.lock().unwrap().pop_front() else {
            assert!(timeout_ms <= 1, "a thread polls though its reply has been read");
            return Err(Error::Interrupted);
        };
        packet.mad = Mad::starting_with(&[1, Class::PERFORMANCE.0, 1, 0x81]);
        packet.mad.set_tid(tid);
        Ok(true)
    }

    fn sleep(&self, waker: &Count, count: u32, timeout_ms: i32) -> Result<()> {
        let mut current = waker.0.lock().unwrap();
        while *current == count && timeout_ms > 1 {
            current = waker.1.wait(current).unwrap();
        }
        if timeout_ms > 1 { Ok(()) } else { Err(Error::Interrupted) }
    }

    fn now(&self) -> Time {
        NOW
    }

    fn thread(&self) -> ThreadId {
        ThreadId(thread_number())
    }

    fn process(&self) -> &'static dyn Process {
        &OneFramePerThread
    }
}

fn dispatcher(replies: &[u64]) -> Arc<Dispatcher<Device>> {
    let device = Device(Mutex::new(replies.iter().copied().collect()));
    Arc::new(Dispatcher::new(device, State::new(&OneFramePerThread).unwrap()))
}

fn claim(dispatcher: &Dispatcher<Device>, tid: u64) -> MailboxId {
    let mut caller = dispatcher.enter(Some(UNCLAIMED)).unwrap();
    let demux = &mut caller.state().demux;
    let owner = Owner { mailbox: demux.open().unwrap(), request: 0 };
    assert_eq!(demux.claim(NOW, owner, Class::PERFORMANCE, WantedTid::IfSafe(tid)), Ok(tid));
    owner.mailbox
}

/// Starts one thread for each deadline. The threads wait for the TIDs 1, 2 and so on.
fn spawn_waiters(
    dispatcher: &Arc<Dispatcher<Device>>,
    deadlines: &[Time],
) -> Vec<thread::JoinHandle<()>> {
    let mailboxes: Vec<_> =
        (1..=deadlines.len() as u64).map(|tid| (tid, claim(dispatcher, tid))).collect();
    let waiter = |(&deadline, (tid, mailbox))| {
        let dispatcher = Arc::clone(dispatcher);
        thread::spawn(move || {
            let (mut caller, mut packet) =
                (dispatcher.enter(Some(mailbox)).unwrap(), Packet::empty());
            while caller.receive(&mut packet, Time::NEVER, deadline) != Ok(true) {
                if deadline < Time::NEVER {
                    return;
                }
            }
            assert_eq!(packet.mad.tid(), tid);
        })
    };
    deadlines.iter().zip(mailboxes).map(waiter).collect()
}

fn check(deadlines: &'static [Time], replies: &'static [u64]) {
    loom::model(move || {
        let threads = spawn_waiters(&dispatcher(replies), deadlines);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn three_waiters_each_get_their_reply() {
    check(&[Time::NEVER; 3], &[3, 1, 2]);
}

#[test]
fn a_waiter_that_gives_up_passes_the_reading_on() {
    check(&[Time::NEVER, Time::NEVER, SOON], &[2, 1]);
}

#[test]
fn a_caller_that_only_looks_strands_nobody() {
    check(&[Time::NEVER, Time::NEVER, Time::AT_ONCE], &[2, 3, 1]);
}

#[test]
fn a_reader_that_is_cancelled_strands_nobody() {
    loom::model(|| {
        let dispatcher = dispatcher(&[9, 2, 1]);
        let mailbox = claim(&dispatcher, 9);
        let mut caller = dispatcher.enter(Some(mailbox)).unwrap();
        assert_eq!(caller.receive(&mut Packet::empty(), Time::NEVER, Time::NEVER), Ok(true));
        caller.vanish();
        let threads = spawn_waiters(&dispatcher, &[Time::NEVER; 2]);
        dispatcher.abandon_calls(FrameId(thread_number()));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
