//! A port's registrations with the kernel: one agent for each class that the program asked for.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::Port;
use crate::error::{Error, Result};
use crate::transport::{Registration, Transport};
use crate::wire::{Agent, Class};

pub struct Agents([AtomicI32; 256]);

impl Agents {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicI32::new(Agent::NONE.0)))
    }
}

impl<T: Transport> Port<T> {
    #[inline]
    pub fn agent(&self, class: Class) -> Agent {
        Agent(self.agents.0[usize::from(class.0)].load(Relaxed))
    }

    pub fn class_of(&self, agent: Agent) -> Option<Class> {
        (0..=u8::MAX).map(Class).find(|&class| agent != Agent::NONE && self.agent(class) == agent)
    }

    /// Makes a new agent the one for its class. A server never replaces one.
    pub fn register(&self, registration: &Registration) -> Result<Agent> {
        let class = registration.class;
        let _one_at_a_time = self.registering.lock();
        if !class.can_be_registered()
            || (registration.serves.is_some() && self.agent(class) != Agent::NONE)
        {
            return Err(Error::Invalid);
        }
        let agent = self.post.transport.register(registration)?;
        self.agents.0[usize::from(class.0)].store(agent.0, Relaxed);
        Ok(agent)
    }
}
