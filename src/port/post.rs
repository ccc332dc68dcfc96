//! How threads share the reading of one device, with no thread of our own.
//!
//! Whichever caller is waiting reads, with no lock held, and sorts each packet into its owner's
//! mailbox. The others sleep until they get mail, or until the reader leaves and wakes a successor.

use std::collections::VecDeque;

use super::switchboard::{MailboxId, Switchboard};
use super::sync::{Arc, Guard, Lock};
use crate::error::Result;
use crate::event::{Counter, Counters};
use crate::time::{MILLISECOND, Micros, Time};
use crate::transport::{Bell, Transport};
use crate::wire::Packet;

/// How long past its deadline a reader goes on through other people's packets. Its own may lie
/// behind them, and must not be taken for lost.
pub const GRACE: Micros = 10 * MILLISECOND;

pub struct Post<T: Transport> {
    pub transport: T,
    pub counters: Counters,
    state: Lock<State<T::Bell>>,
}

pub struct State<B> {
    pub board: Switchboard,
    pub has_reader: bool,
    sleepers: VecDeque<(MailboxId, Arc<B>)>,
}

impl<B: Bell> State<B> {
    fn wake(&mut self, position: usize) {
        if let Some((_, bell)) = self.sleepers.remove(position) {
            bell.ring();
        }
    }

    fn deliver(&mut self, mailbox: MailboxId, packet: Packet) -> Result<(), Counter> {
        self.board.deliver(mailbox, packet)?;
        if let Some(owner) = self.sleepers.iter().position(|sleeper| sleeper.0 == mailbox) {
            self.wake(owner);
        }
        Ok(())
    }
}

type Held<'a, T> = Guard<'a, State<<T as Transport>::Bell>>;

impl<T: Transport> Post<T> {
    pub fn new(transport: T) -> Self {
        let state =
            State { board: Switchboard::new(), has_reader: false, sleepers: VecDeque::new() };
        Self { transport, counters: Counters::new(), state: Lock::new(state) }
    }

    #[inline]
    pub fn lock(&self) -> Held<'_, T> {
        self.state.lock()
    }

    #[inline(always)]
    pub fn send(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()> {
        self.transport.send(packet, timeout_ms)?;
        self.counters.count(Counter::Sent);
        Ok(())
    }

    /// Gets the next packet for `mailbox`, and says whether one came by the deadline. `now` is the
    /// caller's latest reading of the clock, so that a prompt reply costs no other.
    #[inline]
    pub fn receive(
        &self,
        mailbox: MailboxId,
        packet: &mut Packet,
        now: Time,
        deadline: Time,
    ) -> Result<bool> {
        self.receive_and_hold(mailbox, packet, now, deadline).1
    }

    /// The same, and keeps the lock for a caller that needs it next.
    #[inline(always)]
    pub fn receive_and_hold(
        &self,
        mailbox: MailboxId,
        packet: &mut Packet,
        now: Time,
        deadline: Time,
    ) -> (Held<'_, T>, Result<bool>) {
        let mut state = self.lock();
        let mut now = now;
        let mut slept = Ok(());
        let outcome = loop {
            if let Some(mail) = state.board.collect(mailbox) {
                *packet = mail;
                break Ok(true);
            }
            if let Err(interrupted) = slept {
                break Err(interrupted);
            }
            if !state.has_reader {
                let outcome;
                (state, outcome) = self.read(state, mailbox, packet, now, deadline.max(now));
                break outcome;
            }
            if now >= deadline {
                break Ok(false);
            }
            (state, slept) = self.sleep(state, mailbox, deadline.poll_timeout(now));
            now = self.transport.now();
        };
        // Also a thread that was woken to read, but found mail, must pass the duty on.
        if !state.has_reader && !state.sleepers.is_empty() {
            state.wake(0);
        }
        (state, outcome)
    }

    #[inline(always)]
    fn read<'a>(
        &'a self,
        mut state: Held<'a, T>,
        mailbox: MailboxId,
        packet: &mut Packet,
        mut now: Time,
        deadline: Time,
    ) -> (Held<'a, T>, Result<bool>) {
        state.has_reader = true;
        let outcome = loop {
            drop(state);
            let arrived = self.transport.receive(packet, deadline.poll_timeout(now));
            state = self.lock();
            match arrived {
                Err(error) => break Err(error),
                Ok(false) => {}
                Ok(true) => {
                    self.counters.count_alone(Counter::Received);
                    let sorted = match state.board.sort(packet) {
                        Ok(owner) if owner == mailbox => break Ok(true),
                        Ok(owner) => {
                            packet.stored = Some(self.transport.now());
                            state.deliver(owner, std::mem::replace(packet, Packet::empty()))
                        }
                        Err(reason) => Err(reason),
                    };
                    sorted.unwrap_or_else(|reason| self.counters.count(reason));
                }
            }
            now = self.transport.now();
            if now >= deadline + if arrived == Ok(true) { GRACE } else { 0 } {
                break Ok(false);
            }
        };
        state.has_reader = false;
        (state, outcome)
    }

    #[cold]
    fn sleep<'a>(
        &'a self,
        mut state: Held<'a, T>,
        mailbox: MailboxId,
        timeout_ms: i32,
    ) -> (Held<'a, T>, Result<()>) {
        let bell = Arc::new(T::Bell::default());
        state.sleepers.push_back((mailbox, Arc::clone(&bell)));
        drop(state);
        let slept = bell.sleep(timeout_ms);
        let mut state = self.lock();
        state.sleepers.retain(|sleeper| !Arc::ptr_eq(&sleeper.1, &bell));
        (state, slept)
    }
}
