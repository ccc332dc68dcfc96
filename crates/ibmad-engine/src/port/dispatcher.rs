//! How threads share the reading of one device, with no thread of our own.
//!
//! Whichever caller is waiting reads, with no lock held, and sorts each packet into its owner's
//! mailbox. The others sleep until they get mail, or until the reader leaves and wakes a successor.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::callers::{CallId, Callers, TAKEOVER_DELAY, WAKERS};
use super::sync::{ContendedGuard, ContendedMutex};
use crate::counter::{Counter, Counters};
use crate::error::{Errno, Error, Result};
use crate::proto::demux::{Demux, MailboxId, UNCLAIMED};
use crate::proto::machine::{Outbox, PortState};
use crate::proto::tid;
use crate::time::{MILLISECOND, Micros, Time};
use crate::transport::{ThreadId, Transport, Waker};
use crate::wire::Packet;

/// How long past the end of its wait a reader goes on through other people's packets.
const GRACE: Micros = 10 * MILLISECOND;

/// The transport comes first, as `struct ibmad_port` begins with the descriptor.
#[repr(C)]
pub struct Dispatcher<T: Transport> {
    pub transport: T,
    pub counters: Counters,
    state: ContendedMutex<State>,
    /// The thread that has the lock, or 0.
    lock_holder: AtomicUsize,
    wakers: [T::Waker; WAKERS],
}

pub struct State {
    pub demux: Demux,
    pub outbox: Outbox,
    pub callers: Callers,
    /// Since when the device has not been found empty, and how many packets have been read since.
    unbroken_run: (Time, usize),
}

/// One call's turn on the port. It has the port's lock, except while it sends or waits.
pub struct Caller<'a, T: Transport> {
    dispatcher: &'a Dispatcher<T>,
    state: Option<ContendedGuard<'a, State>>,
    id: CallId,
    pub thread: ThreadId,
    pub mailbox: MailboxId,
    /// Its latest reading of the clock.
    pub now: Time,
}

impl<T: Transport> Dispatcher<T> {
    pub fn new(transport: T) -> Result<Self> {
        let state = State {
            demux: Demux::new(tid::random())?,
            outbox: Outbox::new(),
            callers: Callers::new()?,
            unbroken_run: (Time::AT_ONCE, 0),
        };
        Ok(Self {
            transport,
            counters: Counters::default(),
            state: ContendedMutex::new(state),
            lock_holder: AtomicUsize::new(0),
            wakers: Default::default(),
        })
    }

    /// Begins a call at a mailbox, or with none at one that lasts for this call.
    ///
    /// It fails in a signal handler that has interrupted this thread under the lock, where it
    /// would wait for ever.
    pub fn enter(&self, mailbox: Option<MailboxId>) -> Result<Caller<'_, T>> {
        let thread = self.transport.thread();
        if self.lock_holder.load(Relaxed) == thread.0 {
            return Err(Error::Device(Errno::EDEADLK));
        }
        let now = self.transport.recently();
        let mut state = self.lock(thread);
        if let Some(surplus) = state.callers.surplus(thread) {
            state.abandon(now, surplus);
        }
        let own = match mailbox {
            Some(mailbox) => Ok(mailbox),
            None => state.callers.reserve().and_then(|()| state.demux.open_for_call()),
        };
        let Ok(own) = own else {
            self.unlock(state);
            return Err(Error::NoMemory);
        };
        let id = state.callers.begin(thread, own, mailbox.is_none());
        Ok(Caller { dispatcher: self, state: Some(state), id, thread, mailbox: own, now })
    }

    #[inline]
    fn lock(&self, thread: ThreadId) -> ContendedGuard<'_, State> {
        let state = self.state.lock();
        self.lock_holder.store(thread.0, Relaxed);
        state
    }

    fn unlock(&self, mut state: ContendedGuard<'_, State>) {
        let to_wake = state.callers.take_wakes();
        self.lock_holder.store(0, Relaxed);
        drop(state);
        if to_wake != 0 {
            self.wake(to_wake);
        }
    }

    /// Gives up all that this thread's calls hold, because it is ending without their return.
    pub fn abandon_calls(&self) {
        let Ok(mut caller) = self.enter(Some(UNCLAIMED)) else { return };
        let (thread, now, state) = (caller.thread, caller.now, caller.state());
        while let Some(call) = state.callers.oldest(thread) {
            state.abandon(now, call);
        }
    }

    /// Closes the device if only waits that will not return keep the port alive.
    pub fn close_if_abandoned(&self) {
        let Ok(mut caller) = self.enter(Some(UNCLAIMED)) else { return };
        let (id, thread, now) = (caller.id, caller.thread, caller.now);
        caller.state().callers.end(id);
        if caller.state().callers.are_all_abandoned(thread, now) {
            caller.unlocked(|| self.transport.close());
        }
    }

    #[cold]
    fn wake(&self, bits: u16) {
        let wakers = self.wakers.iter().enumerate();
        wakers.filter(|(bit, _)| bits >> bit & 1 == 1).for_each(|(_, waker)| waker.wake_all());
    }
}

impl State {
    #[cold]
    fn abandon(&mut self, now: Time, call: CallId) {
        if let Some(mailbox) = self.callers.end(call) {
            self.demux.abandon(now, mailbox);
        }
    }

    fn note_empty(&mut self, time: Time) {
        self.callers.note_drained(time);
        self.unbroken_run = (time, 0);
    }

    /// A flood never leaves the device empty. But it is read in order, so after as many packets as
    /// can have been waiting, those from before the run are through.
    #[inline]
    fn note_packet(&mut self, clock: impl FnOnce() -> Time) {
        let (since, count) = &mut self.unbroken_run;
        *count += 1;
        if *count % 1024 == 0 && *count >= self.demux.most_awaited() {
            self.callers.note_drained(*since);
            self.unbroken_run = (clock(), 0);
        }
    }
}

impl<T: Transport> Caller<'_, T> {
    #[inline]
    pub fn state(&mut self) -> &mut State {
        match &mut self.state {
            Some(state) => state,
            unlocked => unlocked.insert(self.dispatcher.lock(self.thread)),
        }
    }

    fn unlock(&mut self) {
        if let Some(state) = self.state.take() {
            self.dispatcher.unlock(state);
        }
    }

    /// For work that may take long, call the library, or never return.
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        if let Some(state) = &mut self.state {
            state.callers.hand_over(self.id);
        }
        self.unlock();
        work()
    }

    pub fn send(&mut self, packet: &mut Packet) -> Result<()> {
        let transport = &self.dispatcher.transport;
        self.unlocked(|| transport.send(packet)).map(|()| self.count(Counter::Sent))
    }

    #[inline]
    fn count(&mut self, counter: Counter) {
        self.state();
        self.dispatcher.counters.count(counter);
    }

    /// Leaves as a cancelled thread does, with its record and its lease in place.
    #[cfg(all(test, feature = "model-check"))]
    pub fn vanish(mut self) {
        self.unlock();
        std::mem::forget(self);
    }

    pub fn read_clock(&mut self) -> Time {
        self.now = self.dispatcher.transport.now();
        self.now
    }

    /// Reads the cheaper clock, and returns by how much that has moved the time on.
    pub fn catch_up(&mut self) -> Micros {
        let passed = self.dispatcher.transport.recently() - self.now;
        self.now = self.now + passed;
        passed
    }

    /// The port as this call's machine sees it.
    #[inline]
    pub fn port(&mut self) -> PortState<'_> {
        let (now, mailbox, counters) = (self.now, self.mailbox, &self.dispatcher.counters);
        let State { demux, outbox, .. } = self.state();
        PortState { now, mailbox, demux, outbox, counters }
    }

    /// The same at the time up to which timers may fire, if `timer` is among them. While there is
    /// mail none may, since that can be the very reply that the timer is for.
    pub fn port_if_due(&mut self, timer: Time) -> Option<PortState<'_>> {
        let (mailbox, state) = (self.mailbox, self.state());
        let drained = state.callers.drained();
        (timer <= drained && !state.demux.has_mail(mailbox))
            .then(|| PortState { now: drained, ..self.port() })
    }

    /// Waits for the mailbox's next packet, and says whether it came. Otherwise `timer` may fire,
    /// `deadline` has come, or the caller is to see what other threads have done meanwhile.
    ///
    /// A prompt packet costs no reading of the clock.
    pub fn receive(&mut self, packet: &mut Packet, timer: Time, deadline: Time) -> Result<bool> {
        let (id, thread, mailbox) = (self.id, self.thread, self.mailbox);
        let (mut until, mut first_end) = (timer.min(deadline), None);
        loop {
            let (now, state) = (self.now, self.state());
            if let Some(mail) = state.demux.collect(mailbox) {
                *packet = mail;
                return Ok(true);
            }
            if timer <= state.callers.drained() {
                return Ok(false);
            }
            let Some(end) = state.callers.begin_poll(id, thread, now, until) else {
                state.callers.await_timer(timer);
                return self.sleep(timer, deadline).map(|()| self.collect(packet));
            };
            until = *first_end.get_or_insert(end);
            if !self.read(packet, end)? {
                return Ok(self.collect(packet));
            }
            if self.sort(packet) {
                return Ok(true);
            }
            if self.read_clock() >= until + GRACE {
                return Ok(false);
            }
        }
    }

    /// Sleeps with no lease, until it is woken or `deadline` comes.
    #[cold]
    pub fn sleep(&mut self, timer: Time, deadline: Time) -> Result<()> {
        let (id, now, dispatcher) = (self.id, self.now, self.dispatcher);
        // Never for long: a reader that has gone wakes nobody, and a cancelled thread must notice.
        let end = deadline.min(now + TAKEOVER_DELAY);
        if end <= now {
            return Ok(());
        }
        let waker = &dispatcher.wakers[id.waker()];
        self.state().callers.hand_over(id);
        self.state().callers.begin_sleep(id, end, timer);
        let count = waker.count();
        self.unlock();
        let slept = dispatcher.transport.sleep(waker, count, end.poll_timeout(now));
        self.read_clock();
        self.state().callers.end_wait(id);
        slept
    }

    fn collect(&mut self, packet: &mut Packet) -> bool {
        let mailbox = self.mailbox;
        self.state().demux.collect(mailbox).map(|mail| *packet = mail).is_some()
    }

    fn read(&mut self, packet: &mut Packet, end: Time) -> Result<bool> {
        let (id, began, transport) = (self.id, self.now, &self.dispatcher.transport);
        self.unlock();
        let arrived = transport.receive(packet, end.poll_timeout(began));
        let now = if arrived == Ok(true) { began } else { self.read_clock() };
        let state = self.state();
        state.callers.end_wait(id);
        match arrived {
            Ok(true) => state.note_packet(|| transport.now()),
            // Not `now`: the process may have been stopped since the poll ended.
            Ok(false) => state.note_empty(end.min(now)),
            Err(_) => {}
        }
        arrived
    }

    /// Says whether a packet that has been read is this call's, and delivers it if not.
    fn sort(&mut self, packet: &mut Packet) -> bool {
        let (own, dispatcher, state) = (self.mailbox, self.dispatcher, self.state());
        dispatcher.counters.count(Counter::Received);
        let owner = state.demux.sort(packet);
        if owner != Ok(own) {
            self.deliver(owner, packet);
        }
        owner == Ok(own)
    }

    #[cold]
    fn deliver(&mut self, owner: Result<MailboxId, Counter>, packet: &mut Packet) {
        let (dispatcher, state) = (self.dispatcher, self.state());
        let delivered = match owner {
            Ok(mailbox) => {
                packet.stored = Some(dispatcher.transport.now());
                state.callers.wake_owners(mailbox);
                let mail = std::mem::replace(packet, Packet::empty());
                state.demux.deliver(mailbox, mail).map(|()| mailbox)
            }
            Err(reason) => Err(reason),
        };
        match delivered {
            Ok(UNCLAIMED) => dispatcher.counters.count(Counter::Stored),
            Ok(_) => {}
            Err(reason) => dispatcher.counters.count(reason),
        }
    }
}

impl<T: Transport> Drop for Caller<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let (id, state) = (self.id, self.state());
        if let Some(mailbox) = state.callers.end(id) {
            state.demux.close_after_call(mailbox);
        }
        self.unlock();
    }
}
