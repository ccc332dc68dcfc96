//! A message with the envelope in which libibumad carries it.

use super::{MAD_SIZE, Mad, Route};
use crate::time::Time;

/// A registration with the kernel. A class without one has [`Agent::NONE`].
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Agent(pub i32);

impl Agent {
    pub const NONE: Self = Self(-1);
}

/// `ib_user_mad_t`, without its data.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub agent: Agent,
    /// An `errno`, in a timeout notice.
    pub status: i32,
    pub timeout_ms: i32,
    pub retries: u32,
    pub length: u32,
    pub route: Route,
}

/// The first two members lie as libibumad reads and writes them, so no copy is needed.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub envelope: Envelope,
    /// The message, filled up with zeros, or the start of a longer one.
    pub mad: Mad,
    /// The length of the whole message.
    pub len: usize,
    /// All of a message that the kernel put together from several MADs; otherwise empty.
    pub long: Vec<u8>,
    /// When another call read it for its owner, if one did.
    pub stored: Option<Time>,
}

impl Packet {
    #[inline]
    pub fn empty() -> Self {
        Self::new(Agent::NONE, Route::default(), Mad::ZERO)
    }

    #[inline]
    pub fn new(agent: Agent, route: Route, mad: Mad) -> Self {
        Self {
            envelope: Envelope { agent, route, ..Envelope::default() },
            mad,
            len: MAD_SIZE,
            long: Vec::new(),
            stored: None,
        }
    }

    /// Whether this is the head of a MAD that we sent, handed back because no reply came.
    pub fn is_notice(&self) -> bool {
        // Early kernels flagged a delivered message that they had cut with ENOMEM.
        !matches!(self.envelope.status, 0 | libc::ENOMEM)
    }

    pub fn is_long(&self) -> bool {
        self.len > MAD_SIZE
    }
}
