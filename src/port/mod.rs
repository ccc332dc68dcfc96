//! An open port: its agents and settings, and the engine's locks, clock and blocking loops.

mod agents;
mod claims;
mod driver;
mod exchange;
#[cfg(all(test, feature = "model-check"))]
mod handover_model;
mod mailbox;
mod messages;
mod post;
mod services;
pub mod settings;
mod switchboard;
mod sync;
mod turnstile;

use agents::Agents;
pub use claims::Ticket;
pub use driver::{Driver, Machine};
pub use mailbox::Mailbox;
use post::Post;
use settings::Settings;

use crate::address::PortId;
use crate::error::Result;
use crate::event::{Counters, Event, Listener};
use crate::transport::Transport;
use crate::wire::{Class, Packet, Request, rmpp, tid};

pub struct Port<T: Transport> {
    pub settings: Settings,
    post: Post<T>,
    agents: Agents,
    listener: Listener,
}

impl<T: Transport> Port<T> {
    pub fn new(transport: T, listener: Listener) -> Self {
        tid::prepare();
        Self {
            settings: Settings::default(),
            post: Post::new(transport),
            agents: Agents::new(),
            listener,
        }
    }

    pub fn transport(&self) -> &T {
        &self.post.transport
    }

    pub fn counters(&self) -> &Counters {
        &self.post.counters
    }

    #[inline]
    pub fn tell(&self, event: Event) {
        (self.listener)(&event);
    }

    /// Lays a request out in an empty packet, ready to send.
    #[inline]
    fn compose(
        &self,
        packet: &mut Packet,
        request: &Request,
        to: &PortId,
        rmpp: Option<&rmpp::Header>,
        data: &[u8],
    ) -> Result<()> {
        if request.class == Class::DIRECTED_SMP && to.path.hops().is_err() {
            self.tell(Event::BadHopCount(to.path.hop_count));
        }
        packet.envelope.agent = self.agent(request.class);
        packet.envelope.route.aim(request.class, to)?;
        request.emit(&mut packet.mad.0, &to.path, data)?;
        if let Some(header) = rmpp.filter(|_| !request.class.is_smp()) {
            header.emit(&mut packet.mad);
        }
        Ok(())
    }
}
