//! The calls that are under way on a port, and which of them reads the device.
//!
//! A signal handler may interrupt a wait for any length of time, use the port itself, or jump out.
//! So nothing here points into a caller's stack, and the right to read is a lease, which the same
//! thread takes over at once, and any other thread when it is overdue.

use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::process::FrameId;
use crate::proto::demux::MailboxId;
use crate::time::{MILLISECOND, Micros, SECOND, Time};
use crate::transport::ThreadId;

/// The number of wakers. Calls share them by their numbers, and sleep again after a wake-up that
/// was meant for another call.
pub const WAKERS: usize = u16::BITS as usize;
/// There is always room for this many calls, so that a few threads allocate nothing.
const FEW_CALLS: usize = 4;
/// Nothing can wake a thread that polls the device, since ibsim ignores a second descriptor (`poll`
/// in its `umad2sim.c`). So a poll lasts this long at most, and the thread then sees what other
/// threads have done. The shorter limit applies while threads share the port.
const POLL_ALONE: Micros = 250 * MILLISECOND;
const POLL_SHARED: Micros = 20 * MILLISECOND;
/// How long the port counts as shared after two threads have met on it.
const SHARED_FOR: Micros = 10 * SECOND;
/// Another thread takes a lease over once it has seen it overdue for this long. After SIGCONT, the
/// lease's owner so has this long to wake up.
pub const TAKEOVER_DELAY: Micros = 100 * MILLISECOND;

/// The number of a call. Calls are numbered in the order in which they begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(u64);

impl CallId {
    pub fn waker(self) -> usize {
        self.0 as usize % WAKERS
    }
}

struct CallRecord {
    id: CallId,
    thread: ThreadId,
    frame: Option<FrameId>,
    mailbox: MailboxId,
    /// This is true if the mailbox lasts only for this call.
    owns_mailbox: bool,
    /// While the call polls or sleeps, this is the time at which that ends.
    wait_end: Option<Time>,
    /// While the call sleeps and has not been woken, this is the timer that it waits for.
    sleeps_for: Option<Time>,
}

struct Lease {
    call: CallId,
    thread: ThreadId,
    end: Time,
    seen_overdue: Option<Time>,
}

pub struct Callers {
    records: Vec<CallRecord>,
    latest: CallId,
    lease: Option<Lease>,
    /// The last two threads that have read, the latest first, each with its last call to do so.
    readers: [Option<(ThreadId, CallId)>; 2],
    shared_until: Time,
    /// Every packet that came before this time has been read. Only timers up to it may fire, so
    /// that no request times out while its reply is waiting.
    drained: Time,
    /// The earliest timer of the sleeping callers. They are woken once the device has been found
    /// empty after it.
    awaited_timer: Time,
    /// This has a bit for each waker that is to be woken once the lock is free.
    to_wake: u16,
    /// The thread whose blocking call last ended with a try unanswered.
    pub last_to_leave_packets: Option<ThreadId>,
}

impl Callers {
    pub fn new() -> Result<Self> {
        Ok(Self {
            records: try_with_capacity(FEW_CALLS)?,
            latest: CallId::default(),
            lease: None,
            readers: [None; 2],
            shared_until: Time::AT_ONCE,
            drained: Time::AT_ONCE,
            awaited_timer: Time::NEVER,
            to_wake: 0,
            last_to_leave_packets: None,
        })
    }

    pub fn latest(&self) -> CallId {
        self.latest
    }

    pub fn drained(&self) -> Time {
        self.drained
    }

    pub fn take_wakes(&mut self) -> u16 {
        std::mem::take(&mut self.to_wake)
    }

    pub fn call_of(&self, frame: FrameId) -> Option<(CallId, ThreadId)> {
        let call = self.records.iter().find(|call| call.frame == Some(frame))?;
        Some((call.id, call.thread))
    }

    pub fn has_other_thread(&self, thread: ThreadId) -> bool {
        self.of_other_threads(thread) > 0
    }

    pub fn of_other_threads(&self, thread: ThreadId) -> usize {
        self.records.iter().filter(|call| call.thread != thread).count()
    }

    /// Says whether more than one call is under way, or two threads have lately met on the port.
    pub fn are_several(&self, now: Time) -> bool {
        self.records.len() > 1 || now < self.shared_until
    }

    pub fn reserve(&mut self) -> Result<()> {
        Ok(self.records.try_reserve(1)?)
    }

    /// Records a call. If there is no memory for the record, nobody can wake the call, and it
    /// relies on the timeouts of its sleeps.
    pub fn begin(
        &mut self,
        thread: ThreadId,
        frame: Option<FrameId>,
        mailbox: MailboxId,
        owns_mailbox: bool,
    ) -> CallId {
        self.latest.0 += 1;
        if self.reserve().is_ok() {
            let (id, wait_end, sleeps_for) = (self.latest, None, None);
            self.records.push(CallRecord {
                id,
                thread,
                frame,
                mailbox,
                owns_mailbox,
                wait_end,
                sleeps_for,
            });
        }
        self.latest
    }

    /// Ends a call, and returns its mailbox if that was opened for this call alone.
    #[inline]
    pub fn end(&mut self, id: CallId) -> Option<MailboxId> {
        let record = match self.records.iter().rposition(|call| call.id == id) {
            Some(last) if last + 1 == self.records.len() => self.records.pop(),
            position => position.map(|position| self.records.remove(position)),
        };
        self.hand_over(id);
        record.filter(|record| record.owns_mailbox).map(|record| record.mailbox)
    }

    /// Gives up a call's lease, if it has it. If nobody then has the lease, a sleeping call is
    /// woken to read the device. A call that was woken to read, but found its packet in its
    /// mailbox, must call this too, or nobody would read.
    pub fn hand_over(&mut self, id: CallId) {
        self.lease.take_if(|lease| lease.call == id);
        if self.lease.is_none() {
            if let Some(next) = self.records.iter_mut().find(|call| call.sleeps_for.is_some()) {
                next.sleeps_for = None;
                self.to_wake |= 1 << next.id.waker();
            }
        }
    }

    /// Takes or renews the lease, and returns the time at which the poll must end. Returns `None`
    /// if another thread has the lease.
    pub fn begin_poll(
        &mut self,
        id: CallId,
        thread: ThreadId,
        now: Time,
        until: Time,
    ) -> Option<Time> {
        if let Some(lease) = self.lease.as_mut().filter(|lease| lease.thread != thread) {
            self.shared_until = now + SHARED_FOR;
            if now < lease.end || now - *lease.seen_overdue.get_or_insert(now) < TAKEOVER_DELAY {
                return None;
            }
        }
        let longest = if now < self.shared_until { POLL_SHARED } else { POLL_ALONE };
        let end = until.min(self.awaited_timer).min(now + longest).max(now);
        self.lease = Some(Lease { call: id, thread, end, seen_overdue: None });
        if self.readers[0].is_some_and(|(latest, _)| latest != thread) {
            self.readers[1] = self.readers[0];
        }
        self.readers[0] = Some((thread, id));
        self.set_wait(id, Some(end), None);
        Some(end)
    }

    /// Makes the reader's polls end by `timer`, so that it finds out in time whether every packet
    /// that came before `timer` has been read.
    pub fn await_timer(&mut self, timer: Time) {
        self.awaited_timer = self.awaited_timer.min(timer);
    }

    pub fn begin_sleep(&mut self, id: CallId, end: Time, timer: Time) {
        self.set_wait(id, Some(end), Some(timer));
    }

    pub fn end_wait(&mut self, id: CallId) {
        self.set_wait(id, None, None);
    }

    fn set_wait(&mut self, id: CallId, end: Option<Time>, sleeps_for: Option<Time>) {
        if let Some(call) = self.records.iter_mut().rfind(|call| call.id == id) {
            (call.wait_end, call.sleeps_for) = (end, sleeps_for);
        }
    }

    pub fn note_drained(&mut self, time: Time) {
        self.drained = self.drained.max(time);
        if self.awaited_timer <= time {
            self.wake_where(|call| call.sleeps_for <= Some(time));
            let timers = self.records.iter().filter_map(|call| call.sleeps_for);
            self.awaited_timer = timers.min().unwrap_or(Time::NEVER);
        }
    }

    pub fn wake_owners(&mut self, mailbox: MailboxId) {
        self.wake_where(|call| call.mailbox == mailbox);
    }

    fn wake_where(&mut self, is_meant: impl Fn(&CallRecord) -> bool) {
        for call in
            self.records.iter_mut().filter(|call| call.sleeps_for.is_some() && is_meant(call))
        {
            call.sleeps_for = None;
            self.to_wake |= 1 << call.id.waker();
        }
    }

    /// Says whether another thread waits at this mailbox, and has it wake soon if so.
    pub fn alert_waiters(&mut self, mailbox: MailboxId, thread: ThreadId) -> bool {
        let mut others = self.records.iter().filter(|call| call.thread != thread);
        let Some(end) = others.find_map(|call| call.wait_end.filter(|_| call.mailbox == mailbox))
        else {
            return false;
        };
        self.shared_until = end + SHARED_FOR;
        self.wake_owners(mailbox);
        true
    }

    pub fn is_read_by_other(&self, thread: ThreadId) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.thread != thread)
    }

    pub fn was_read_by_other(&self, thread: ThreadId, since: CallId) -> bool {
        self.readers.iter().flatten().any(|&(reader, call)| reader != thread && call > since)
    }
}
