//! Every interleaving of threads that share a port, under loom. Waits here have no timeout, so a
//! lost wake-up shows as a deadlock.

use std::collections::VecDeque;
use std::sync::Arc;

use loom::sync::{Condvar, Mutex};
use loom::thread;

use super::post::Post;
use super::switchboard::MailboxId;
use super::turnstile::Turnstile;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::time::Time;
use crate::transport::{Bell, Registration, Transport};
use crate::wire::{Agent, Class, Mad, Packet};

#[derive(Default)]
struct Channel<T>(Mutex<VecDeque<T>>, Condvar);

impl<T> Channel<T> {
    fn put(&self, item: T) {
        self.0.lock().unwrap().push_back(item);
        self.1.notify_all();
    }

    /// A wait with a timeout may end at any moment; loom tries them all.
    fn take(&self, timeout_ms: i32) -> Option<T> {
        let mut items = self.0.lock().unwrap();
        while items.is_empty() && timeout_ms < 0 {
            items = self.1.wait(items).unwrap();
        }
        items.pop_front()
    }
}

impl Bell for Channel<()> {
    fn ring(&self) {
        self.put(());
    }

    /// Sleeps with a timeout end as if by a signal.
    fn sleep(&self, timeout_ms: i32) -> Result<()> {
        self.take(timeout_ms).filter(|()| timeout_ms < 0).ok_or(Error::Interrupted)
    }
}

/// A device whose packets are replies to these TIDs.
impl Transport for Channel<u64> {
    type Bell = Channel<()>;

    fn register(&self, _: &Registration) -> Result<Agent> {
        Err(Error::Invalid)
    }

    fn unregister(&self, _: Agent) {}

    fn subnet_manager(&self) -> Option<PortId> {
        None
    }

    fn send(&self, _: &mut Packet, _: i32) -> Result<()> {
        Err(Error::Invalid)
    }

    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let tid = self.take(timeout_ms).ok_or(Error::Interrupted)?;
        packet.mad = Mad::starting_with(&[1, Class::PERFORMANCE.0, 1, 0x81]);
        packet.mad.set_tid(tid);
        Ok(true)
    }

    fn now(&self) -> Time {
        Time(1)
    }
}

const SOON: Time = Time(2);

/// One thread for each deadline, waiting for TID 1, 2 and so on, while these replies are readable.
fn check(deadlines: &'static [Time], replies: &'static [u64]) {
    loom::model(move || {
        let post = Arc::new(Post::new(Channel::<u64>::default()));
        replies.iter().for_each(|&tid| post.transport.put(tid));
        let claim = |tid| {
            let board = &mut post.lock().board;
            let mailbox = board.open();
            (mailbox, board.claim(mailbox, Class::PERFORMANCE, tid))
        };
        let claims: Vec<(MailboxId, u64)> = (1..=deadlines.len() as u64).map(claim).collect();
        let waiter = |(&deadline, (mailbox, tid))| {
            let post = Arc::clone(&post);
            thread::spawn(move || {
                let mut packet = Packet::empty();
                match post.receive(mailbox, &mut packet, Time(1), deadline) {
                    Ok(true) => assert_eq!(packet.mad.tid(), tid),
                    _ => assert!(deadline < Time::NEVER),
                }
            })
        };
        let threads: Vec<_> = deadlines.iter().zip(claims).map(waiter).collect();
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
fn the_turnstile_lets_everyone_through_one_at_a_time() {
    loom::model(|| {
        let shared = Arc::new((Turnstile::<Channel<()>>::default(), Mutex::new(())));
        let threads = [Time::NEVER, Time::NEVER, SOON].map(|deadline| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || match shared.0.enter(deadline, || Time(1)) {
                Ok(_turn) => drop(shared.1.try_lock().expect("two threads had the turn")),
                Err(_) => assert_eq!(deadline, SOON),
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
