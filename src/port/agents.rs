//! A port's registrations with the kernel: the program's, one for each class, and the library's own.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use super::Port;
use super::switchboard::{MailboxId, UNCLAIMED};
use super::sync::Lock;
use crate::error::{Error, Result};
use crate::transport::{Registration, Served, Transport};
use crate::wire::{Agent, Class};

pub struct Agents {
    by_class: [AtomicI32; 256],
    reassembles: [AtomicBool; 256],
    /// Held during every registration.
    own: Lock<Own>,
}

/// By class.
struct Own {
    for_segments: [Option<Agent>; 256],
    /// Clients that stand in for closed servers.
    placeholders: [Option<Agent>; 256],
}

impl Agents {
    pub fn new() -> Self {
        Self {
            by_class: std::array::from_fn(|_| AtomicI32::new(Agent::NONE.0)),
            reassembles: std::array::from_fn(|_| AtomicBool::new(false)),
            own: Lock::new(Own { for_segments: [None; 256], placeholders: [None; 256] }),
        }
    }
}

fn plain_client(class: Class) -> Registration {
    Registration { class, rmpp_version: 0, serves: None }
}

impl<T: Transport> Port<T> {
    #[inline]
    pub fn agent(&self, class: Class) -> Agent {
        Agent(self.agents.by_class[usize::from(class.0)].load(Relaxed))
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
        let agent = self.post.transport.register(registration)?;
        self.agents.by_class[usize::from(class.0)].store(agent.0, Relaxed);
        self.agents.reassembles[usize::from(class.0)]
            .store(registration.rmpp_version != 0, Relaxed);
        if let Some(served) = registration.serves {
            let oui = if class.is_vendor_range2() { served.oui } else { 0 };
            self.post.lock().board.serve(UNCLAIMED, class, Served { oui, ..served });
        }
        Ok(agent)
    }

    /// Whether the kernel does RMPP for the class's agent.
    pub fn reassembles(&self, class: Class) -> bool {
        self.agents.reassembles[usize::from(class.0)].load(Relaxed)
    }

    /// A client that passes RMPP segments as they are, registered when first needed.
    pub fn agent_for_segments(&self, class: Class) -> Result<Agent> {
        match &mut self.agents.own.lock().for_segments[usize::from(class.0)] {
            Some(agent) => Ok(*agent),
            none => Ok(*none.insert(self.post.transport.register(&plain_client(class))?)),
        }
    }

    pub(super) fn add_server(
        &self,
        mailbox: MailboxId,
        class: Class,
        served: Served,
    ) -> Result<Agent> {
        let _one_at_a_time = self.agents.own.lock();
        if self.post.lock().board.has_server(class, served.oui) {
            return Err(Error::AlreadyServed);
        }
        // First, so that another thread cannot read a request and find no owner.
        self.post.lock().board.serve(mailbox, class, served);
        self.post.transport.register(&Registration { serves: Some(served), ..plain_client(class) })
    }

    /// ibsim's preload forgets a class when any of its agents goes, and then crashes on a packet of
    /// that class. So a client is registered afterwards.
    pub(super) fn remove_server(&self, class: Class, server: Agent) {
        let (transport, mut own) = (&self.post.transport, self.agents.own.lock());
        transport.unregister(server);
        let placeholder = &mut own.placeholders[usize::from(class.0)];
        if let Some(earlier) = *placeholder {
            transport.unregister(earlier);
        }
        *placeholder = transport.register(&plain_client(class)).ok();
    }
}
