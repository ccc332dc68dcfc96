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
#[cfg(all(test, not(feature = "model-check")))]
mod tests;

use agents::Agents;
use dispatcher::{Dispatcher, SharedState, State};
use local::LocalCache;
pub use queue::Queue;
pub use server::Server;
use settings::Settings;

use crate::address::PortId;
use crate::counter::Counters;
use crate::error::Result;
use crate::event::{Event, Listener};
use crate::process::FrameId;
pub use crate::proto::local::LinkLayer;
use crate::transport::Transport;
use crate::wire::{Class, Packet, Request, rmpp};

/// A port begins with its transport, as the C library's `struct ibmad_port` begins with the
/// descriptor. The device closes when the port is dropped, which is after its last call has ended.
#[repr(C)]
pub struct Port<T: Transport> {
    dispatcher: Dispatcher<T>,
    pub settings: Settings,
    agents: Agents,
    local: LocalCache,
    listener: Listener,
}

impl<T: Transport> Port<T> {
    /// The state and the port are made by functions that are not inlined, so that their copies are
    /// not on the stack at the same time.
    pub fn new(transport: T, listener: Listener) -> Result<Self> {
        let state = State::new(transport.process())?;
        Self::with_state(transport, state, listener)
    }

    #[inline(never)]
    fn with_state(transport: T, state: SharedState, listener: Listener) -> Result<Self> {
        Ok(Self {
            agents: Agents::new()?,
            settings: Settings::new(transport.process()),
            dispatcher: Dispatcher::new(transport, state),
            local: LocalCache::default(),
            listener,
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

    /// Gives up what a call from C holds of the port, because that call will never return.
    pub fn abandon_calls(&self, frame: FrameId) {
        self.dispatcher.abandon_calls(frame);
    }

    /// Returns how many calls will never end, because their threads stayed behind in a fork.
    pub fn calls_left_by_fork(&self) -> usize {
        self.dispatcher.calls_left_by_fork()
    }

    fn warn_of_bad_route(&self, class: Class, to: &PortId) {
        if class == Class::DIRECTED_SMP && to.path.hops().is_err() {
            self.tell(Event::BadHopCount(to.path.hop_count));
        }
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
        self.warn_of_bad_route(request.class, to);
        packet.header.agent = self.agent(request.class);
        packet.header.route.aim(request.class, to)?;
        request.emit(&mut packet.mad.0, &to.path, data)?;
        if let Some(header) = rmpp.filter(|_| !request.class.is_smp()) {
            header.emit(&mut packet.mad);
        }
        Ok(())
    }
}
