//! The blocking loop behind a queue or a server: it feeds packets and the time to a state machine.

use super::Mailbox;
use super::sync::Lock;
use super::turnstile::Turnstile;
use crate::error::{Error, Result};
use crate::rmpp;
use crate::time::{self, MILLISECOND, Micros, SECOND, Time};
use crate::transport::Transport;
use crate::wire::Packet;

// Nothing can wake a thread that polls the device: ibsim ignores a second descriptor. So it looks
// up this often for timers that another thread has set, and for a close.
const BUSY_NAP: Micros = 100 * MILLISECOND;
const IDLE_NAP: Micros = SECOND;
/// An event loop's longest wait while another thread reads the port and takes its wake-ups.
const SHARED_NAP: Micros = 5 * MILLISECOND;

pub trait Machine<T: Transport> {
    type Item;

    /// Whether to read the port even while items are ready.
    const READS_AHEAD: bool;

    fn on_packet(&mut self, mailbox: &Mailbox<T>, now: Time, packet: &mut Packet);

    fn on_time(&mut self, mailbox: &Mailbox<T>, now: Time);

    /// The port could not be read. An error that is returned ends the wait.
    fn on_error(&mut self, mailbox: &Mailbox<T>, error: Error) -> Result<()>;

    /// The next item for the program.
    fn take(&mut self, mailbox: &Mailbox<T>, now: Time) -> Result<Option<Self::Item>>;

    /// When there is work to do even without a packet.
    fn deadline(&self) -> Time;

    /// When a timer of a request or transfer runs out.
    fn timer(&self) -> Time;

    /// How many requests are under way.
    fn load(&self) -> usize;
}

pub struct Driver<T: Transport, M> {
    pub mailbox: Mailbox<T>,
    /// None once closed. It is never locked during a wait.
    machine: Lock<Option<M>>,
    /// One thread drives at a time, so that none waits for packets while items are ready.
    turnstile: Turnstile<T::Bell>,
}

impl<T: Transport, M: Machine<T>> Driver<T, M> {
    pub fn new(mailbox: Mailbox<T>, machine: M) -> Self {
        Self { mailbox, machine: Lock::new(Some(machine)), turnstile: Turnstile::default() }
    }

    pub fn now(&self) -> Time {
        self.mailbox.port.transport().now()
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut M) -> Result<R>) -> Result<R> {
        work(self.machine.lock().as_mut().ok_or(Error::Closed)?)
    }

    /// Whether a thread is inside [`Self::next`].
    pub fn is_driven(&self) -> bool {
        self.turnstile.is_taken()
    }

    /// Works until there is an item. The timeout is as for `poll`.
    pub fn next(&self, timeout_ms: i32) -> Result<M::Item> {
        let deadline = self.now() + time::from_timeout(timeout_ms);
        let _turn = loop {
            match self.turnstile.enter(deadline, || self.now()) {
                Err(Error::Interrupted) => self.on_error(Error::Interrupted)?,
                turn => break turn?,
            }
        };
        let mut now = self.now();
        if !M::READS_AHEAD {
            match self.with(|machine| machine.take(&self.mailbox, now)) {
                Ok(None) => {}
                Ok(Some(item)) => return Ok(item),
                // A late packet would keep the descriptor readable, and an event loop spinning.
                Err(error) => return self.read(now, Time::AT_ONCE).and(Err(error)),
            }
        }
        let mut wake = Time::AT_ONCE;
        loop {
            // Packets before timers: a reply that waited for a slow program is not lost.
            now = self.read(now, wake)?;
            let item = self.with(|machine| {
                machine.on_time(&self.mailbox, now);
                let nap = if machine.load() > 0 { BUSY_NAP } else { IDLE_NAP };
                wake = machine.deadline().min(now + nap).min(deadline);
                machine.take(&self.mailbox, now)
            })?;
            match item {
                Some(item) => return Ok(item),
                None if now >= deadline => return Err(Error::NotYet),
                None => {}
            }
        }
    }

    /// How long an event loop may poll the port before it calls [`Self::next`].
    pub fn timeout(&self) -> Result<i32> {
        let now = self.now();
        let (deadline, load) = self.with(|machine| Ok((machine.deadline(), machine.load())))?;
        let post = self.mailbox.port.post.lock();
        let listens = load > 0 || M::READS_AHEAD;
        let nap = match (listens && post.board.has_mail(self.mailbox.id), post.has_reader) {
            (true, _) => 0,
            (false, true) if listens => SHARED_NAP,
            _ if load > 0 => BUSY_NAP,
            _ => Micros::MAX,
        };
        Ok(deadline.min(now + nap).poll_timeout(now))
    }

    /// Ends the work. A thread inside [`Self::next`] gets `Error::Closed` after its nap.
    pub fn close(&self) -> Option<M> {
        let machine = self.machine.lock().take();
        self.mailbox.reset();
        machine
    }

    /// Waits for one packet until `wake`, takes those behind it too, and returns the time.
    fn read(&self, mut now: Time, mut wake: Time) -> Result<Time> {
        let mut packet = Packet::empty();
        // Bounded, so that a flood cannot keep timers waiting: enough for every awaited reply, and,
        // before a timer may end a transfer, for a whole window of segments of each.
        let load = self.with(|machine| Ok(machine.load()))?;
        for count in 0..(load + 1) * (rmpp::WINDOW as usize + 1) {
            if count >= load + 64 && self.with(|machine| Ok(machine.timer()))? > now {
                break;
            }
            let arrived = self.mailbox.port.post.receive(self.mailbox.id, &mut packet, now, wake);
            (now, wake) = (self.now(), Time::AT_ONCE);
            match arrived {
                Ok(true) => self.with(|machine| {
                    machine.on_packet(&self.mailbox, now, &mut packet);
                    Ok(())
                })?,
                Ok(false) => break,
                Err(error) => return self.on_error(error).map(|()| now),
            }
        }
        Ok(now)
    }

    fn on_error(&self, error: Error) -> Result<()> {
        self.with(|machine| machine.on_error(&self.mailbox, error))
    }
}
