//! Many requests in flight on one port. A call for one whole reply is a queue of one.

mod destinations;
mod options;
mod schedule;
mod tables;

use std::sync::Arc;

pub use options::Options;
pub use tables::{TableQuery, sa_table};

use crate::address::PortId;
use crate::error::{Error, Result};
use crate::port::{Driver, Mailbox, Port};
use crate::transaction::{Answer, Order};
use crate::transport::Transport;
use crate::wire::Request;
use schedule::Schedule;

#[derive(Debug)]
pub struct Reply {
    pub tag: u64,
    pub outcome: Result<Answer>,
}

pub struct Queue<T: Transport>(Driver<T, Schedule>);

impl<T: Transport> Queue<T> {
    pub fn open(port: Arc<Port<T>>) -> Self {
        Self(Driver::new(Mailbox::open(port), Schedule::default()))
    }

    pub fn port(&self) -> &Port<T> {
        &self.0.mailbox.port
    }

    pub fn configure(&self, change: impl FnOnce(&mut Options) -> Result<()>) -> Result<()> {
        self.0.with(|schedule| schedule.configure(change))
    }

    /// Accepts a request, which then yields exactly one reply. It always gets a TID of its own.
    pub fn submit(&self, request: &Request, to: &PortId, data: &[u8], tag: u64) -> Result<()> {
        let order = Order::new(self.port(), request, to, data)?;
        self.0.with(|schedule| {
            schedule.add(order, tag)?;
            // Otherwise it waits, so that destinations take turns from the start.
            if self.0.is_driven() {
                schedule.launch(&self.0.mailbox, self.0.now());
            }
            Ok(())
        })
    }

    /// Works until there is a reply. The timeout is as for `poll`.
    pub fn next(&self, timeout_ms: i32) -> Result<Reply> {
        self.0.next(timeout_ms)
    }

    pub fn timeout(&self) -> Result<i32> {
        self.0.timeout()
    }

    /// Abandons what is pending.
    pub fn close(&self) {
        self.0.close();
    }
}

/// An error says that the request was not accepted; what became of it is in the reply.
pub fn call<T: Transport>(
    port: &Arc<Port<T>>,
    request: &Request,
    to: &PortId,
    data: &[u8],
) -> Result<Reply> {
    let queue = Queue::open(Arc::clone(port));
    match queue.submit(request, to, data, 0) {
        Err(error @ Error::Device(_)) => Ok(Reply { tag: 0, outcome: Err(error) }),
        submitted => submitted.and_then(|()| queue.next(-1)),
    }
}
