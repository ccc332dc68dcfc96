//! The loop behind a queue or a server: it feeds packets and the time to a state machine, and sends
//! the packets that the machine produces.

use std::time::Duration;

use super::Port;
use super::callers::CallId;
use super::dispatcher::Caller;
use super::sync::Mutex;
use crate::error::{Error, Result};
use crate::memory::Arc;
use crate::proto::demux::{MailboxId, UNCLAIMED};
use crate::proto::machine::{Machine, PortState, Readiness};
use crate::proto::tid::TidKey;
use crate::time::{self, MILLISECOND, Micros, Time};
use crate::transport::Transport;
use crate::wire::Packet;

/// The longest wait of an event loop that has requests in flight. A blocking call of the same
/// thread may read their replies, and the descriptor says nothing of a packet that has been read.
const LONGEST_POLL: Micros = 100 * MILLISECOND;
/// The longest wait of an event loop once another thread has read the port. That thread may read
/// the loop's replies too, without the loop's poll noticing.
const LONGEST_SHARED_POLL: Micros = 10 * MILLISECOND;
const PAUSE_FOR_READER: Duration = Duration::from_micros(100);
/// Besides the awaited replies, at most this many packets are read before the program gets its
/// turn.
const READ_AHEAD: usize = 64;

pub struct Driver<T: Transport, M: Machine> {
    pub port: Arc<Port<T>>,
    mailbox: MailboxId,
    /// The call that opened the queue or server.
    opened: CallId,
    /// This is empty once the queue or server is closed. It is locked only under the port's lock.
    machine: Mutex<Option<M>>,
}

impl<T: Transport, M: Machine> Driver<T, M> {
    pub fn open(port: Arc<Port<T>>, machine: M) -> Result<Self> {
        let mut caller = port.dispatcher.enter(Some(UNCLAIMED))?;
        let (mailbox, opened) = (caller.state().demux.open()?, caller.state().callers.latest());
        drop(caller);
        Ok(Self { port, mailbox, opened, machine: Mutex::new(Some(machine)) })
    }

    #[inline]
    pub fn enter(&self) -> Result<Caller<'_, T>> {
        self.port.dispatcher.enter(Some(self.mailbox))
    }

    #[inline]
    pub fn with<R>(
        &self,
        caller: &mut Caller<T>,
        work: impl FnOnce(&mut M, &mut PortState) -> R,
    ) -> Result<R> {
        let mut port = caller.port();
        Ok(work(self.machine.lock().as_mut().ok_or(Error::Closed)?, &mut port))
    }

    /// Says whether another thread is inside [`Self::next`], and has it wake soon if so.
    pub fn alert_waiters(&self, caller: &mut Caller<T>) -> bool {
        let thread = caller.thread;
        caller.state().callers.alert_waiters(self.mailbox, thread)
    }

    /// Sends every packet that may go out, and returns the machine's readiness and its next timer.
    pub fn flush(&self, caller: &mut Caller<T>, packet: &mut Packet) -> Result<(Readiness, Time)> {
        let standing = |machine: &M| (machine.readiness(), machine.poll_timeout());
        loop {
            if !caller.state().outbox.is_empty() {
                self.flush_outbox(caller);
            }
            let at_rest = self.with(caller, |machine, port| {
                let has_packet = machine.poll_transmit(port, packet);
                port.demux.set_load(port.mailbox, machine.readiness().load);
                (!has_packet).then(|| standing(machine))
            })?;
            if let Some(standing) = at_rest {
                return Ok(standing);
            }
            let sent = caller.send(packet);
            let delay = caller.catch_up();
            let may_be_overtaken =
                caller.state().demux.quota.may_be_overtaken(TidKey::of(&packet.mad));
            if sent.is_err() || delay >= MILLISECOND || may_be_overtaken {
                let (ready, timer) = self.with(caller, |machine, port| {
                    machine.handle_sent(port, packet, sent.map(|()| delay));
                    standing(machine)
                })?;
                // Requests that fail at once never fill the window, and there may be millions of
                // them. So the program gets each failure before more are sent.
                if sent.is_err() && ready.has_item {
                    return Ok((ready, timer));
                }
            }
        }
    }

    fn flush_outbox(&self, caller: &mut Caller<T>) {
        while let Some(mut packet) = caller.state().outbox.pop_front() {
            let _ = caller.send(&mut packet);
            caller.catch_up();
        }
    }

    /// Sends and reads until the machine has an item for the program: a queue's completion or a
    /// server's request. The timeout is as for `poll`. `prepare` allocates what the caller needs
    /// for the item before the item is taken, so that a failure there loses none.
    pub fn next<S>(
        &self,
        timeout_ms: i32,
        prepare: impl Fn() -> Result<S>,
    ) -> Result<(S, M::Item)> {
        let (mut caller, mut packet) = (self.enter()?, Packet::empty());
        let deadline = match timeout_ms {
            ..0 => Time::NEVER,
            _ => caller.read_clock() + time::from_timeout(timeout_ms),
        };
        let (mut reads, mut is_drained) = (0, false);
        loop {
            let (ready, timer) = self.flush(&mut caller, &mut packet)?;
            let has_read_enough = is_drained || reads >= ready.load + READ_AHEAD;
            if ready.has_item && (has_read_enough || !ready.reads_ahead) {
                let prepared = prepare()?;
                if let Some(item) = self.with(&mut caller, M::poll_item)? {
                    self.alert_waiters(&mut caller);
                    return Ok((prepared, item));
                }
                continue;
            }
            // The wait ends only after a read, or a late packet would keep an event loop's
            // descriptor readable.
            if has_read_enough && (ready.is_finished || caller.now >= deadline) {
                self.give_way(&mut caller);
                return Err(if ready.is_finished { Error::NothingLeft } else { Error::NotYet });
            }

            // With many requests in flight a reply has most likely come, so the first read does not
            // wait, which saves the poll.
            let may_wait = !ready.has_item && !ready.is_finished && (is_drained || ready.load <= 1);
            let arrived =
                caller.receive(&mut packet, timer, if may_wait { deadline } else { Time::AT_ONCE });
            (reads, is_drained) = (if is_drained { 1 } else { reads + 1 }, arrived != Ok(true));
            if is_drained || packet.is_timeout_notice() {
                caller.read_clock();
            } else {
                caller.catch_up();
            }
            self.with(&mut caller, |machine, port| match arrived {
                Ok(true) => {
                    machine.handle_packet(port, &mut packet);
                    Ok(())
                }
                Ok(false) => Ok(()),
                Err(error) => machine.handle_receive_error(port, error),
            })??;
            if let Some(mut port) = caller.port_if_due(timer) {
                self.machine.lock().iter_mut().for_each(|it| it.handle_timeout(&mut port));
            }
        }
    }

    /// Pauses briefly if another thread is reading the device. Until that thread has run, an event
    /// loop would find the descriptor readable again and again. A mere yield would spin while that
    /// thread waits for another processor.
    fn give_way(&self, caller: &mut Caller<T>) {
        let thread = caller.thread;
        if caller.state().callers.is_read_by_other(thread) {
            caller.unlocked(|| std::thread::sleep(PAUSE_FOR_READER));
        }
    }

    /// Returns how long an event loop may poll the port before it calls [`Self::next`].
    pub fn timeout(&self) -> Result<i32> {
        let mut caller = self.enter()?;
        let (now, thread) = (caller.read_clock(), caller.thread);
        let (ready, timer, can_transmit) =
            self.with(&mut caller, |it, _| (it.readiness(), it.poll_timeout(), it.can_transmit()))?;
        let state = caller.state();
        let has_mail = state.demux.has_mail(self.mailbox) || !state.outbox.is_empty();
        let end = if ready.is_finished {
            Time::NEVER
        } else if ready.has_item || can_transmit || has_mail {
            now
        } else if state.callers.was_read_by_other(thread, self.opened) {
            // A timer that is due may be waiting for that reader.
            timer.clamp(now + MILLISECOND, now + LONGEST_SHARED_POLL)
        } else if ready.load > 0 {
            timer.min(now + LONGEST_POLL)
        } else {
            timer
        };
        Ok(end.poll_timeout(now))
    }

    /// Closes the machine and returns it. A thread inside [`Self::next`] gets `Error::Closed` when
    /// it next wakes.
    pub fn close(&self) -> Option<M> {
        let mut caller = self.enter().ok()?;
        let mut machine = self.machine.lock().take()?;
        machine.close(&mut caller.port());
        while caller.state().demux.collect(self.mailbox).is_some() {}
        self.alert_waiters(&mut caller);
        self.flush_outbox(&mut caller);
        let state = caller.state();
        state.demux.trim(self.mailbox);
        state.outbox = Default::default();
        Some(machine)
    }
}

impl<T: Transport, M: Machine> Drop for Driver<T, M> {
    fn drop(&mut self) {
        self.close();
        if let Ok(mut caller) = self.port.dispatcher.enter(Some(UNCLAIMED)) {
            caller.state().demux.close(self.mailbox);
        }
    }
}
