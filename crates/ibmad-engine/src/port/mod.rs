//! An open port: its agents and settings, and the engine's locks, clock and waits.

mod agents;
mod call;
mod callers;
mod dispatcher;
mod driver;
#[cfg(all(test, feature = "model-check"))]
mod handover_model;
mod local;
mod messages;
mod queue;
mod server;
mod services;
pub mod settings;
mod sync;
mod tables;

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use agents::Agents;
use dispatcher::Dispatcher;
use local::LocalCache;
pub use queue::Queue;
pub use server::Server;
use settings::Settings;

use crate::address::PortId;
use crate::counter::Counters;
use crate::error::Result;
use crate::event::{Event, Listener};
pub use crate::proto::local::LinkLayer;
use crate::transport::Transport;
use crate::wire::{Class, Packet, Request, rmpp};

/// It begins with its transport, as `struct ibmad_port` begins with the descriptor.
#[repr(C)]
pub struct Port<T: Transport> {
    dispatcher: Dispatcher<T>,
    pub settings: Settings,
    agents: Agents,
    local: LocalCache,
    listener: Listener,
    /// How many the program has yet to close: the port itself, and its queues and servers.
    handles: AtomicUsize,
}

impl<T: Transport> Port<T> {
    pub fn new(transport: T, listener: Listener) -> Result<Self> {
        Ok(Self {
            settings: Settings::new(transport.process()),
            dispatcher: Dispatcher::new(transport)?,
            agents: Agents::new()?,
            local: LocalCache::default(),
            listener,
            handles: AtomicUsize::new(1),
        })
    }

    pub fn transport(&self) -> &T {
        &self.dispatcher.transport
    }

    pub fn counters(&self) -> &Counters {
        &self.dispatcher.counters
    }

    pub fn tell(&self, event: Event) {
        (self.listener)(&event);
    }

    pub fn add_handle(&self) {
        self.handles.fetch_add(1, AcqRel);
    }

    /// The device closes when the port is dropped, after the last call. But a call that a signal
    /// handler has jumped out of never lets go, and must not keep it open.
    pub fn remove_handle(&self) {
        if self.handles.fetch_sub(1, AcqRel) == 1 {
            self.dispatcher.close_if_abandoned();
        }
    }

    /// This thread is ending inside a call.
    pub fn abandon_calls(&self) {
        self.dispatcher.abandon_calls();
    }

    /// Lays a request out in an empty packet, ready to send.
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
        packet.header.agent = self.agent(request.class);
        packet.header.route.aim(request.class, to)?;
        request.emit(&mut packet.mad.0, &to.path, data)?;
        if let Some(header) = rmpp.filter(|_| !request.class.is_smp()) {
            header.emit(&mut packet.mad);
        }
        Ok(())
    }
}
