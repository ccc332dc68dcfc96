//! All that a port needs from the outside world: a device, a clock and a way to sleep.

use crate::error::Result;
use crate::time::Time;
use crate::wire::{Agent, Class, Packet};

/// One bit for each method, in the kernel's order.
pub type MethodMask = [std::ffi::c_ulong; 16 / size_of::<std::ffi::c_ulong>()];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    pub class: Class,
    /// With 1 the kernel puts segments together; with 0 it passes them on.
    pub rmpp_version: u8,
    /// What a server takes; a client has none.
    pub serves: Option<Served>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub methods: MethodMask,
    /// In vendor range 2.
    pub oui: u32,
}

pub trait Transport {
    type Bell: Bell;

    fn register(&self, registration: &Registration) -> Result<Agent>;

    /// Sends one MAD through the packet's agent, without waiting. With a timeout the kernel lets
    /// one reply through, or else hands back a notice.
    fn send(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()>;

    /// Reads one message, and says whether there was one. The timeout is as for `poll`.
    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool>;

    fn now(&self) -> Time;
}

/// What one thread sleeps on until another rings it, once.
pub trait Bell: Default {
    fn ring(&self);

    /// Returns once rung, or earlier. A signal gives `Error::Interrupted`, which is why this is
    /// no condition variable. The timeout is as for `poll`.
    fn sleep(&self, timeout_ms: i32) -> Result<()>;
}
