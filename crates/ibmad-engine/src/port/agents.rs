//! A port's registrations with the kernel: the program's, one for each class, and the library's own.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use super::Port;
use super::sync::Mutex;
use crate::error::{Error, Result};
use crate::memory::try_with_capacity;
use crate::proto::demux::UNCLAIMED;
use crate::transport::Transport;
use crate::wire::{Agent, Class, Registration, Served};

const CLASSES: usize = 1 << u8::BITS;

pub struct Agents {
    /// Each class's agent, and whether the kernel does RMPP for it.
    by_class: Vec<(AtomicI32, AtomicBool)>,
    /// Held during every registration.
    own: Mutex<Vec<(Class, Purpose, Agent)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Client,
    /// A client that stands in for a closed server.
    Placeholder,
}

impl Agents {
    pub fn new() -> Result<Self> {
        let mut by_class = try_with_capacity(CLASSES)?;
        by_class.resize_with(CLASSES, || (AtomicI32::new(Agent::NONE.0), AtomicBool::new(false)));
        Ok(Self { by_class, own: Mutex::new(Vec::new()) })
    }
}

impl<T: Transport> Port<T> {
    pub fn agent(&self, class: Class) -> Agent {
        Agent(self.agents.by_class[usize::from(class.0)].0.load(Relaxed))
    }

    /// Whether the kernel does RMPP for the class's agent.
    pub fn reassembles(&self, class: Class) -> bool {
        self.agents.by_class[usize::from(class.0)].1.load(Relaxed)
    }

    pub fn class_of(&self, agent: Agent) -> Option<Class> {
        (0..=u8::MAX).map(Class).find(|&class| agent != Agent::NONE && self.agent(class) == agent)
    }

    /// Makes a new agent the one for its class. A server never replaces one.
    pub fn register(&self, registration: &Registration) -> Result<Agent> {
        let class = registration.class;
        let _one_at_a_time = self.agents.own.lock();
        if !class.can_be_registered()
            || (registration.serves.is_some() && self.agent(class) != Agent::NONE)
        {
            return Err(Error::Invalid);
        }
        let agent = self.transport().register(registration)?;
        if let Some(served) = registration.serves {
            let served =
                Served { oui: if class.is_vendor_range2() { served.oui } else { 0 }, ..served };
            let mut caller = self.dispatcher.enter(Some(UNCLAIMED))?;
            let subscribed = caller.state().demux.subscribe(UNCLAIMED, class, served);
            subscribed.inspect_err(|_| self.transport().unregister(agent))?;
        }
        let (known, reassembles) = &self.agents.by_class[usize::from(class.0)];
        known.store(agent.0, Relaxed);
        reassembles.store(registration.rmpp_version != 0, Relaxed);
        Ok(agent)
    }

    /// A client that passes RMPP segments as they are, registered when first needed.
    pub(super) fn own_agent(&self, class: Class) -> Result<Agent> {
        let mut own = self.agents.own.lock();
        if let Some(&(.., agent)) = own.iter().find(|it| (it.0, it.1) == (class, Purpose::Client)) {
            return Ok(agent);
        }
        own.try_reserve(1)?;
        // Of an SA agent's sends, only these segments do not count against its quota
        // (`is_solicited_fc_mad` in Linux 7.3's `mad.c`). ibsim refuses the flag (`umad2sim_ioctl`).
        let plain = Registration::client(class, 0);
        let exempt = (class == Class::SA).then_some(Registration {
            rmpp_version: 1,
            user_rmpp: true,
            ..plain
        });
        let agent = match exempt.map(|exempt| self.transport().register(&exempt)) {
            Some(Ok(agent)) => agent,
            _ => self.transport().register(&plain)?,
        };
        own.push((class, Purpose::Client, agent));
        Ok(agent)
    }

    /// The program's for this class, or else the library's own.
    pub(super) fn any_agent(&self, class: Class) -> Result<Agent> {
        Some(self.agent(class))
            .filter(|&agent| agent != Agent::NONE)
            .map_or_else(|| self.own_agent(class), Ok)
    }

    pub(super) fn register_server(&self, class: Class, served: Served) -> Result<Agent> {
        let _one_at_a_time = self.agents.own.lock();
        self.transport()
            .register(&Registration { serves: Some(served), ..Registration::client(class, 0) })
    }

    /// ibsim's preload forgets a class when any of its agents goes, and then crashes on a packet of
    /// that class (`__receiver` in its `umad2sim.c`). So a client is registered afterwards.
    pub(super) fn unregister_server(&self, class: Class, server: Agent) {
        let (transport, mut own) = (self.transport(), self.agents.own.lock());
        transport.unregister(server);
        if let Some(earlier) =
            own.iter().position(|it| (it.0, it.1) == (class, Purpose::Placeholder))
        {
            transport.unregister(own.swap_remove(earlier).2);
        }
        if own.try_reserve(1).is_ok() {
            let placeholder = transport.register(&Registration::client(class, 0));
            own.extend(placeholder.map(|agent| (class, Purpose::Placeholder, agent)));
        }
    }
}
