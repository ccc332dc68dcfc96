//! A port's registrations with the kernel: the program's, one for each class, and the library's
//! own.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use super::Port;
use super::sync::Mutex;
use crate::error::{Error, Result};
use crate::memory::try_with_capacity;
use crate::proto::demux::UNCLAIMED;
use crate::transport::Transport;
use crate::wire::{Agent, Class, Registration, Served};

const CLASSES: usize = 1 << u8::BITS;
/// How many placeholders are kept for classes that have no other agent. A port has only 32 agents,
/// and a late packet is to be expected only for the servers that were closed last.
const MOST_IDLE_PLACEHOLDERS: usize = 4;
/// This registers an SA client that passes RMPP segments as they are. Its segments do not count
/// against the kernel's quota of outstanding requests (`is_solicited_fc_mad` in Linux's `mad.c`,
/// since 6.17). ibsim refuses this registration (`umad2sim_ioctl`).
const SA_WITH_USER_RMPP: Registration =
    Registration { class: Class::SA, rmpp_version: 1, user_rmpp: true, serves: None };

pub struct Agents {
    /// The program's agent for each class, and whether the kernel does RMPP for it.
    by_class: Vec<(AtomicI32, AtomicBool)>,
    /// The library's own agents, the oldest first. Its lock is held during every registration.
    own: Mutex<Vec<OwnAgent>>,
}

#[derive(Clone, Copy)]
struct OwnAgent {
    class: Class,
    purpose: Purpose,
    agent: Agent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Client,
    Server,
    /// The agent is a client that only keeps ibsim from forgetting the class of a closed server.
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

    /// Says whether the kernel does RMPP for the program's agent of this class.
    pub fn reassembles(&self, class: Class) -> bool {
        self.agents.by_class[usize::from(class.0)].1.load(Relaxed)
    }

    pub fn class_of(&self, agent: Agent) -> Option<Class> {
        (0..=u8::MAX).map(Class).find(|&class| agent != Agent::NONE && self.agent(class) == agent)
    }

    /// Registers an agent for the program, which from then on is the one for its class. A client
    /// replaces an earlier agent, and a server is refused if there is one.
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

    /// Returns a client that passes RMPP segments as they are, and registers it when first needed.
    pub(super) fn own_agent(&self, class: Class) -> Result<Agent> {
        let (mut own, purpose) = (self.agents.own.lock(), Purpose::Client);
        if let Some(known) = own.iter().find(|it| (it.class, it.purpose) == (class, purpose)) {
            return Ok(known.agent);
        }
        own.try_reserve(1)?;
        let exempt = (class == Class::SA).then(|| self.transport().register(&SA_WITH_USER_RMPP));
        let agent = match exempt {
            Some(Ok(agent)) => agent,
            _ => self.transport().register(&Registration::client(class, 0))?,
        };
        own.push(OwnAgent { class, purpose, agent });
        Ok(agent)
    }

    /// Returns the program's agent for this class, or else the library's own.
    pub(super) fn any_agent(&self, class: Class) -> Result<Agent> {
        Some(self.agent(class))
            .filter(|&agent| agent != Agent::NONE)
            .map_or_else(|| self.own_agent(class), Ok)
    }

    pub(super) fn register_server(&self, class: Class, served: Served) -> Result<Agent> {
        let mut own = self.agents.own.lock();
        own.try_reserve(1)?;
        let registration = Registration { serves: Some(served), ..Registration::client(class, 0) };
        let agent = self.transport().register(&registration)?;
        own.push(OwnAgent { class, purpose: Purpose::Server, agent });
        Ok(agent)
    }

    pub(super) fn unregister_server(&self, class: Class, server: Agent) {
        let mut own = self.agents.own.lock();
        own.retain(|it| it.agent != server);
        self.transport().unregister(server);
        // Every kernel since 3.17 takes this registration, so a refusal means that this may be
        // ibsim.
        match self.transport().register(&SA_WITH_USER_RMPP) {
            Ok(trial) => self.transport().unregister(trial),
            Err(_) => self.add_placeholder(&mut own, class),
        }
    }

    /// ibsim's preload forgets a class when any of its agents goes, and then crashes on a packet of
    /// that class (`__receiver` in its `umad2sim.c`). So a client takes a closed server's place.
    fn add_placeholder(&self, own: &mut Vec<OwnAgent>, class: Class) {
        let (transport, purpose) = (self.transport(), Purpose::Placeholder);
        if let Some(earlier) = own.iter().position(|it| (it.class, it.purpose) == (class, purpose))
        {
            transport.unregister(own.remove(earlier).agent);
        }
        // The server's entry has left room for this one.
        let placeholder = transport.register(&Registration::client(class, 0));
        own.extend(placeholder.map(|agent| OwnAgent { class, purpose, agent }));

        let is_idle = |class| {
            self.agent(class) == Agent::NONE
                && own.iter().all(|it| it.class != class || it.purpose == purpose)
        };
        let mut idle = (0..own.len()).rev().filter(|&index| is_idle(own[index].class));
        if let Some(oldest) = idle.nth(MOST_IDLE_PLACEHOLDERS) {
            transport.unregister(own.remove(oldest).agent);
        }
    }
}
