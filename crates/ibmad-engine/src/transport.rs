//! All that a port needs from the outside world: a device, a clock and a way to sleep.

use crate::error::Result;
use crate::process::{Process, Stateless};
use crate::time::Time;
use crate::wire::{Agent, Packet, Registration};

/// This number tells apart the threads that are alive. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(pub usize);

/// What the kernel knows of a port, without asking the fabric.
#[derive(Clone, Copy, Debug, Default)]
pub struct PortAttributes {
    pub sm_lid: u16,
    pub sm_sl: u8,
    pub subnet_prefix: u64,
    pub is_ethernet: bool,
    /// These are the indexes at which the P_Key table has the default partition, with full
    /// membership (0xffff) and with limited membership (0x7fff).
    pub full_pkey_index: Option<u16>,
    pub limited_pkey_index: Option<u16>,
}

/// Any of `send`, `receive` and `sleep` may never return: the thread may be cancelled there, or a
/// signal handler may jump out. So they are called with no lock held.
pub trait Transport {
    type Waker: Waker;

    fn register(&self, registration: &Registration) -> Result<Agent>;

    fn unregister(&self, agent: Agent);

    /// Returns the port's attributes as they are now.
    fn attributes(&self) -> Option<PortAttributes>;

    /// Sends one MAD, with the agent and the timeout in its header, without waiting.
    fn send(&self, packet: &mut Packet) -> Result<()>;

    /// Reads one message, and says whether there was one. The timeout is as for `poll`.
    ///
    /// A message of several MADs may stay in the device, ahead of all others. The packet then has
    /// only its first MAD and its length, until [`Self::receive_rest`].
    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool>;

    /// Reads as [`Self::receive`] does, but never while a signal handler can jump out, since the
    /// message may be another caller's and would be lost.
    fn receive_shared(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        self.receive(packet, timeout_ms)
    }

    /// Reads the message that [`Self::receive`] has left, and says whether it was still there.
    fn receive_rest(&self, _: &mut Packet) -> Result<bool> {
        Ok(true)
    }

    fn is_readable(&self) -> bool {
        false
    }

    /// Returns once the waker's count is no longer `count`, or earlier. A signal gives
    /// `Error::Interrupted`, which a condition variable could not report.
    fn sleep(&self, waker: &Self::Waker, count: u32, timeout_ms: i32) -> Result<()>;

    fn now(&self) -> Time;

    /// Reads the same clock more cheaply. The result may be a timer tick behind.
    fn recently(&self) -> Time {
        self.now()
    }

    fn thread(&self) -> ThreadId;

    fn process(&self) -> &'static dyn Process {
        &Stateless
    }
}

/// Threads sleep on a waker until another thread wakes them. It keeps no record of who sleeps.
pub trait Waker: Default {
    /// Returns how often [`Self::wake_all`] has been called.
    fn count(&self) -> u32;

    fn wake_all(&self);
}
