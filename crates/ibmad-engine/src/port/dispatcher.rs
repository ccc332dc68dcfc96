//! How threads share the reading of one device, with no thread of our own.
//!
//! Whichever caller is waiting reads, with no lock held, and sorts each packet into its owner's
//! mailbox. The others sleep until they get mail, or until the reader leaves and wakes a successor.

use super::callers::{CallId, Callers, TAKEOVER_DELAY, WAKERS};
use super::sync::{ContendedGuard, ContendedMutex};
use crate::counter::{Counter, Counters};
use crate::error::Result;
use crate::memory::TryBox;
use crate::process::{self, FrameId};
use crate::proto::demux::{Demux, MailboxId, UNCLAIMED};
use crate::proto::machine::{Outbox, PortState};
use crate::proto::messages::notice_for;
use crate::proto::tid::TidKey;
use crate::time::{MILLISECOND, Micros, Time};
use crate::transport::{ThreadId, Transport, Waker};
use crate::wire::Packet;

/// A reader goes on reading the packets of other calls for this long past the end of its own wait.
const GRACE: Micros = 10 * MILLISECOND;
/// A simulator's socket takes at least this many packets that nobody reads (Linux's default for
/// `max_dgram_qlen` is 10).
const SENDS_WITHOUT_WAIT: u32 = 8;

/// The transport comes first, as `struct ibmad_port` begins with the descriptor.
#[repr(C)]
pub struct Dispatcher<T: Transport> {
    pub transport: T,
    pub counters: Counters,
    state: SharedState,
    wakers: [T::Waker; WAKERS],
}

/// The state is boxed so that moving a port takes little stack, of which callers may have 16 KB.
pub type SharedState = TryBox<ContendedMutex<State>>;

pub struct State {
    pub demux: Demux,
    pub outbox: Outbox,
    pub callers: Callers,
    /// This holds the time since which the device has not been found empty, and the number of
    /// packets that have been read in that time.
    unbroken_run: (Time, usize),
    /// The sends of the calls of `mad.h` since the last packet came.
    unanswered_sends: u32,
    /// In the child of a fork, this counts the calls that the parent's other threads were in.
    calls_left_by_fork: usize,
}

/// One call's access to the port. It holds the port's lock, except while the call sends or waits.
pub struct Caller<'a, T: Transport> {
    dispatcher: &'a Dispatcher<T>,
    state: Option<ContendedGuard<'a, State>>,
    id: CallId,
    pub thread: ThreadId,
    pub mailbox: MailboxId,
    /// The call's latest reading of the clock.
    pub now: Time,
}

/// The result of a wait. Only a wait at [`UNCLAIMED`] ends with `Discarded` or `LeftInDevice`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Nothing,
    Own,
    /// The packet is for nobody, and has been counted as stale or dropped.
    Discarded,
    /// The packet is the start of a long reply, which the program is to read with libibumad.
    LeftInDevice,
}

impl<T: Transport> Dispatcher<T> {
    pub fn new(transport: T, state: SharedState) -> Self {
        Self { transport, counters: Counters::default(), state, wakers: Default::default() }
    }

    /// Begins a call that waits at `mailbox`. With `None`, the call gets a mailbox of its own,
    /// which is closed when the call ends.
    pub fn enter(&self, mailbox: Option<MailboxId>) -> Result<Caller<'_, T>> {
        let (thread, frame) = (self.transport.thread(), self.transport.process().frame());
        let now = self.transport.recently();
        let mut state = self.state.lock();
        state.notice_fork(thread);
        // Any record that already has this frame's address belongs to a call that was left without
        // its cleanup.
        frame.inspect(|&frame| state.abandon_calls(now, frame));
        let own = match mailbox {
            Some(mailbox) => Ok(mailbox),
            None => state.callers.reserve().and_then(|()| state.demux.open_for_call()),
        };
        match own {
            Ok(own) => {
                let id = state.callers.begin(thread, frame, own, mailbox.is_none());
                Ok(Caller { dispatcher: self, state: Some(state), id, thread, mailbox: own, now })
            }
            Err(error) => {
                self.unlock(state);
                Err(error)
            }
        }
    }

    fn unlock(&self, mut state: ContendedGuard<'_, State>) {
        let to_wake = state.callers.take_wakes();
        drop(state);
        if to_wake != 0 {
            self.wake(to_wake);
        }
    }

    /// Gives up the lease, the TIDs and the mailbox of a call from C that will never return.
    pub fn abandon_calls(&self, frame: FrameId) {
        let (now, mut state) = (self.transport.recently(), self.state.lock());
        state.abandon_calls(now, frame);
        self.unlock(state);
    }

    /// Returns how many calls will never end, because their threads stayed behind in a fork. Such a
    /// thread may have had the lock, so this does not wait for it, and then returns 0.
    pub fn calls_left_by_fork(&self) -> usize {
        self.state.try_lock().map_or(0, |mut state| {
            state.notice_fork(self.transport.thread());
            state.calls_left_by_fork
        })
    }

    #[cold]
    fn wake(&self, bits: u16) {
        let wakers = self.wakers.iter().enumerate();
        wakers.filter(|(bit, _)| bits >> bit & 1 == 1).for_each(|(_, waker)| waker.wake_all());
    }
}

impl State {
    #[inline(never)]
    pub fn new(process: &'static dyn process::Process) -> Result<SharedState> {
        TryBox::new(ContendedMutex::new(Self {
            demux: Demux::in_process(process, process::first_tid())?,
            outbox: Outbox::new(),
            callers: Callers::new()?,
            unbroken_run: (Time::AT_ONCE, 0),
            unanswered_sends: 0,
            calls_left_by_fork: 0,
        }))
    }

    #[inline]
    fn notice_fork(&mut self, thread: ThreadId) {
        if self.demux.notice_fork(process::first_tid) {
            self.calls_left_by_fork = self.callers.of_other_threads(thread);
        }
    }

    fn abandon_calls(&mut self, now: Time, frame: FrameId) {
        while let Some((call, thread)) = self.callers.call_of(frame) {
            if let Some(mailbox) = self.callers.end(call) {
                self.demux.abandon(now, mailbox);
                self.callers.last_to_leave_packets = Some(thread);
            }
        }
    }

    fn note_empty(&mut self, time: Time) {
        self.callers.note_drained(time);
        self.unbroken_run = (time, 0);
        self.demux.left_in_device = None;
    }

    /// Lets timers fire during a flood, which never leaves the device empty. The device is read in
    /// order, so after as many packets as it can hold, all that came before them has been read.
    #[inline]
    fn note_packet(&mut self, clock: impl FnOnce() -> Time) {
        self.unanswered_sends = 0;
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
            unlocked => unlocked.insert(self.dispatcher.state.lock()),
        }
    }

    fn unlock(&mut self) {
        if let Some(state) = self.state.take() {
            self.dispatcher.unlock(state);
        }
    }

    /// Runs work that may take long, call the library or never return, without the lock or the
    /// lease.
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

    /// Sends one MAD for a call of `mad.h`. The kernel never makes a send wait, but a simulator
    /// that has stopped reading does, and a watchdog must be able to end that wait. A queue does
    /// not send in this way, because a jump would cost one of its requests a try.
    pub fn send_or_wait(&mut self, packet: &mut Packet) -> Result<()> {
        let unanswered = &mut self.state().unanswered_sends;
        if *unanswered < SENDS_WITHOUT_WAIT {
            *unanswered += 1;
            return self.send(packet);
        }
        let (transport, mut sent) = (&self.dispatcher.transport, Ok(()));
        self.unlocked(|| transport.process().wait(&mut || sent = transport.send(packet)));
        sent.map(|()| self.count(Counter::Sent))
    }

    #[inline]
    fn count(&mut self, counter: Counter) {
        // Counters are not incremented atomically, so the lock is taken first.
        self.state();
        self.dispatcher.counters.count(counter);
    }

    /// Ends the call as a cancelled thread does, leaving its record and its lease in place.
    #[cfg(test)]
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

    /// Returns the port as this call's state machine sees it.
    #[inline]
    pub fn port(&mut self) -> PortState<'_> {
        let (now, mailbox, counters) = (self.now, self.mailbox, &self.dispatcher.counters);
        let State { demux, outbox, .. } = self.state();
        PortState { now, mailbox, demux, outbox, counters }
    }

    /// Returns the port if `timer` may fire, with its time set to the moment up to which all
    /// packets have been read. No timer fires while the mailbox holds a packet, since that can be
    /// the very reply that the timer is for.
    pub fn port_if_due(&mut self, timer: Time) -> Option<PortState<'_>> {
        let (mailbox, state) = (self.mailbox, self.state());
        let drained = state.callers.drained();
        (timer <= drained && !state.demux.has_mail(mailbox))
            .then(|| PortState { now: drained, ..self.port() })
    }

    /// Waits for the mailbox's next packet, and says whether it came. If it did not, then `timer`
    /// may fire, or `deadline` has come, or the caller should check what other threads have done.
    pub fn receive(&mut self, packet: &mut Packet, timer: Time, deadline: Time) -> Result<bool> {
        self.receive_any(packet, timer, deadline).map(|arrival| arrival == Arrival::Own)
    }

    /// Waits as [`Self::receive`] does. A wait at [`UNCLAIMED`], which is that of
    /// `mad_receive_via`, also ends when it reads a packet that it cannot return.
    pub fn receive_any(
        &mut self,
        packet: &mut Packet,
        timer: Time,
        deadline: Time,
    ) -> Result<Arrival> {
        let (id, thread) = (self.id, self.thread);
        let (mut until, mut first_end) = (timer.min(deadline), None);
        loop {
            if self.collect(packet) == Arrival::Own {
                return Ok(Arrival::Own);
            }
            let (now, state) = (self.now, self.state());
            if timer <= state.callers.drained() {
                return Ok(Arrival::Nothing);
            }
            let Some(end) = state.callers.begin_poll(id, thread, now, until) else {
                state.callers.await_timer(timer);
                return self.sleep(timer, deadline).map(|()| self.collect(packet));
            };
            until = *first_end.get_or_insert(end);
            if !self.read(packet, end)? {
                return Ok(self.collect(packet));
            }
            let arrival = self.sort(packet)?;
            if arrival != Arrival::Nothing || self.read_clock() >= until + GRACE {
                return Ok(arrival);
            }
        }
    }

    /// Sleeps without the lease, until another thread wakes the call or `deadline` comes.
    #[cold]
    pub fn sleep(&mut self, timer: Time, deadline: Time) -> Result<()> {
        let (id, now, dispatcher) = (self.id, self.now, self.dispatcher);
        // The sleep is short, because a reader that is held up in a signal handler wakes nobody,
        // and because a thread notices only afterwards that it has been cancelled.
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

    fn collect(&mut self, packet: &mut Packet) -> Arrival {
        let mailbox = self.mailbox;
        let Some(mail) = self.state().demux.collect(mailbox) else { return Arrival::Nothing };
        *packet = mail;
        Arrival::Own
    }

    fn read(&mut self, packet: &mut Packet, end: Time) -> Result<bool> {
        let (id, began, transport) = (self.id, self.now, &self.dispatcher.transport);
        let State { callers, demux, .. } = self.state();
        let is_shared = callers.are_several(began) || demux.has_several_owners();
        self.unlock();
        let arrived = match is_shared {
            true => transport.receive_shared(packet, end.poll_timeout(began)),
            false => transport.receive(packet, end.poll_timeout(began)),
        };
        // The clock is not read when a packet has come, which keeps the common case cheap.
        let now = if arrived == Ok(true) { began } else { self.read_clock() };
        let state = self.state();
        state.callers.end_wait(id);
        match arrived {
            Ok(true) => state.note_packet(|| transport.now()),
            // The process may have been stopped since the poll ended, so `now` can be too late.
            Ok(false) => state.note_empty(end.min(now)),
            Err(_) => {}
        }
        arrived
    }

    /// Finds the owner of a packet that has been read, and delivers it if that is another call.
    fn sort(&mut self, packet: &mut Packet) -> Result<Arrival> {
        let (own, now, demux) = (self.mailbox, self.now, &mut self.state().demux);
        let is_long_reply = demux.is_new_long_reply(now, packet);
        let is_unread = packet.is_long() && packet.long.is_empty();
        if is_long_reply && is_unread && own == UNCLAIMED {
            let _ = demux.sort(packet);
            demux.left_in_device = Some((TidKey::of(&packet.mad), now));
            return Ok(Arrival::LeftInDevice);
        }
        demux.left_in_device = None;
        if is_unread {
            self.unlock();
            if !self.dispatcher.transport.receive_rest(packet)? {
                return Ok(Arrival::Nothing);
            }
        }
        self.count(Counter::Received);
        let demux = &mut self.state().demux;
        let is_foreign = own != UNCLAIMED && demux.is_for_other_process(now, packet);
        let owner = match demux.sort(packet) {
            Ok(UNCLAIMED) if is_foreign => Err(Counter::Stale),
            // This call had to discard a long reply to the program in order to read on. The program
            // gets a timeout notice for it, so that it does not wait for that reply without end.
            Err(Counter::Dropped) if is_long_reply && !is_foreign => {
                self.count(Counter::Dropped);
                *packet = notice_for(packet);
                Ok(UNCLAIMED)
            }
            owner => owner,
        };
        Ok(match owner {
            Ok(mailbox) if mailbox == own => Arrival::Own,
            Ok(mailbox) => {
                self.deliver(mailbox, packet);
                Arrival::Nothing
            }
            Err(reason) => {
                self.count(reason);
                if own == UNCLAIMED { Arrival::Discarded } else { Arrival::Nothing }
            }
        })
    }

    #[cold]
    fn deliver(&mut self, mailbox: MailboxId, packet: &mut Packet) {
        packet.stored = Some(self.dispatcher.transport.now());
        let state = self.state();
        state.callers.wake_owners(mailbox);
        match state.demux.deliver(mailbox, std::mem::replace(packet, Packet::empty())) {
            Ok(()) if mailbox == UNCLAIMED => self.count(Counter::Stored),
            Ok(()) => {}
            Err(reason) => self.count(reason),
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
