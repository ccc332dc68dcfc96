//! The lasting place of a queue or a server on a port.

use super::Port;
use super::claims::Ticket;
use super::switchboard::MailboxId;
use super::sync::Arc;
use crate::error::Result;
use crate::event::Counter;
use crate::transport::{Served, Transport};
use crate::wire::{Agent, Class, Mad, Packet, Route};

pub struct Mailbox<T: Transport> {
    pub port: Arc<Port<T>>,
    pub(super) id: MailboxId,
}

impl<T: Transport> Mailbox<T> {
    pub fn open(port: Arc<Port<T>>) -> Self {
        let id = port.post.lock().board.open();
        Self { port, id }
    }

    /// Draws a TID whose replies come here until it is released.
    pub fn claim(&self, class: Class) -> u64 {
        self.port.post.lock().board.claim(self.id, class, 0)
    }

    pub fn release(&self, ticket: Ticket) {
        self.port.post.lock().board.release(ticket);
    }

    /// Gives up all claims and mail.
    pub fn reset(&self) {
        self.port.post.lock().board.reset(self.id);
    }

    /// Registers a server whose requests come here.
    pub fn serve(&self, class: Class, served: Served) -> Result<Agent> {
        self.port.add_server(self.id, class, served)
    }

    pub fn stop_serving(&self, class: Class, server: Agent) {
        self.port.remove_server(class, server);
    }

    pub fn send(&self, agent: Agent, route: Route, mad: Mad, timeout_ms: i32) -> Result<()> {
        self.port.post.send(&mut Packet::new(agent, route, mad), timeout_ms)
    }

    /// Sends what RMPP repeats anyway, so that a refusal is no worse than a loss.
    pub fn post(&self, agent: Agent, route: Route, mad: Mad) {
        let _ = self.send(agent, route, mad, 0);
    }

    pub fn count(&self, counter: Counter) {
        self.port.counters().count(counter);
    }
}

impl<T: Transport> Drop for Mailbox<T> {
    fn drop(&mut self) {
        self.reset();
        self.port.post.lock().board.close(self.id);
    }
}
