//! The order of one destination's requests. Within a class, a write waits until the earlier
//! requests have ended, and the later ones wait for it. Otherwise a reset of counters could
//! overtake the retry of a read, which would then report zeros as a success.

use super::requests::{Chain, Requests};
use super::turns::Qp;
use crate::error::Result;
use crate::memory::Id;
use crate::proto::transaction::{Access, Reply, Submission};
use crate::wire::Class;

/// One destination's requests in one class.
pub struct ClassQueue {
    class: Class,
    waiting: Chain,
    /// Whether the first waiting request is a read or a write, or None if none waits. It is kept
    /// here so that asking costs no look-up.
    next: Option<Access>,
    reads_under_way: u32,
    is_write_under_way: bool,
}

impl ClassQueue {
    fn new(class: Class) -> Self {
        let waiting = Chain::default();
        Self { class, waiting, next: None, reads_under_way: 0, is_write_under_way: false }
    }

    fn may_start_on(&self, qp: Qp) -> bool {
        let is_in_order = match self.next {
            None => false,
            Some(Access::Read) => !self.is_write_under_way,
            Some(Access::Write) => !self.is_write_under_way && self.reads_under_way == 0,
        };
        is_in_order && Qp::of(self.class) == qp
    }

    pub fn add(&mut self, requests: &mut Requests, tag: u64, submission: Submission) -> Result<()> {
        let access = submission.access;
        requests.add(&mut self.waiting, tag, submission)?;
        self.next.get_or_insert(access);
        Ok(())
    }

    /// Ends the waiting requests to which `verdict` gives an outcome. It is passed each one's
    /// serial number.
    pub fn end_waiting(
        &mut self,
        requests: &mut Requests,
        verdict: impl FnMut(u64) -> Option<Result<Reply>>,
    ) {
        requests.end_waiting(&mut self.waiting, verdict);
        self.next = requests.first(&self.waiting).map(|(_, access)| access);
    }

    /// Notes that a request from [`Classes::start`] no longer holds up the later ones.
    pub fn note_end(&mut self, access: Access) {
        match access {
            Access::Read => self.reads_under_way -= 1,
            Access::Write => self.is_write_under_way = false,
        }
    }
}

/// All of one destination's requests. Most destinations are asked in one class, and so need no
/// allocation here.
pub struct Classes {
    first: ClassQueue,
    others: Vec<ClassQueue>,
}

impl Classes {
    pub fn new(first: Class) -> Self {
        Self { first: ClassQueue::new(first), others: Vec::new() }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ClassQueue> {
        std::iter::once(&mut self.first).chain(&mut self.others)
    }

    /// Returns the queue of a class that [`Self::find_or_add`] has been given.
    pub fn get(&mut self, class: Class) -> &mut ClassQueue {
        if self.first.class == class {
            return &mut self.first;
        }
        self.others.iter_mut().find(|queue| queue.class == class).expect("the class was added")
    }

    pub fn find_or_add(&mut self, class: Class) -> Result<&mut ClassQueue> {
        if self.first.class != class && self.others.iter().all(|queue| queue.class != class) {
            self.others.try_reserve(1)?;
            self.others.push(ClassQueue::new(class));
        }
        Ok(self.get(class))
    }

    pub fn has_waiting(&self) -> bool {
        self.first.next.is_some() || self.others.iter().any(|queue| queue.next.is_some())
    }

    /// Says whether the order lets any request for this QP go out.
    pub fn may_start_on(&self, qp: Qp) -> bool {
        self.first.may_start_on(qp) || self.others.iter().any(|queue| queue.may_start_on(qp))
    }

    /// Takes the oldest request for this QP that the order lets go out.
    pub fn start(&mut self, requests: &mut Requests, qp: Qp) -> Option<(Id, Submission)> {
        let queue = match self.others.is_empty() {
            true => &mut self.first,
            false => (self.iter_mut().filter(|queue| queue.may_start_on(qp)))
                .min_by_key(|queue| requests.first(&queue.waiting).map(|(serial, _)| serial))?,
        };
        match queue.next? {
            Access::Read => queue.reads_under_way += 1,
            Access::Write => queue.is_write_under_way = true,
        }
        let started = requests.start(&mut queue.waiting);
        queue.next = requests.first(&queue.waiting).map(|(_, access)| access);
        started
    }
}
