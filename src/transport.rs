//! All that a port needs from the outside world: a device, a clock and a way to sleep.

use std::ffi::c_ulong;

use crate::address::PortId;
use crate::error::Result;
use crate::time::Time;
use crate::wire::{Agent, Class, Mad, Packet};

/// One bit for each method, in the kernel's order.
pub type MethodMask = [c_ulong; 16 / size_of::<c_ulong>()];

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

impl Served {
    pub fn new(methods: impl Iterator<Item = u8>, oui: u32) -> Self {
        let mut served = Self { methods: MethodMask::default(), oui };
        methods.map(Self::place).for_each(|(word, bit)| served.methods[word] |= bit);
        served
    }

    pub fn takes(&self, request: &Mad) -> bool {
        let (word, bit) = Self::place(request.method());
        self.methods.get(word).is_some_and(|word| word & bit != 0) && self.oui == request.oui()
    }

    fn place(method: u8) -> (usize, c_ulong) {
        (usize::from(method) / c_ulong::BITS as usize, 1 << (u32::from(method) % c_ulong::BITS))
    }
}

pub trait Transport {
    type Bell: Bell;

    fn register(&self, registration: &Registration) -> Result<Agent>;

    fn unregister(&self, agent: Agent);

    /// The subnet manager's address, if the device knows it without asking.
    fn subnet_manager(&self) -> Option<PortId>;

    /// Sends one MAD through the packet's agent, without waiting. With a timeout the kernel lets
    /// one reply through, or else hands back a notice.
    fn send(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()>;

    /// Reads one message, and says whether there was one. The timeout is as for `poll`.
    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool>;

    fn now(&self) -> Time;

    /// A cheaper reading of the same clock, which may be a timer tick behind.
    fn recently(&self) -> Time {
        self.now()
    }
}

/// What one thread sleeps on until another rings it, once.
pub trait Bell: Default {
    fn ring(&self);

    /// Returns once rung, or earlier. A signal gives `Error::Interrupted`, which is why this is
    /// no condition variable. The timeout is as for `poll`.
    fn sleep(&self, timeout_ms: i32) -> Result<()>;
}
