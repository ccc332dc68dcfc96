//! A message with the header in which libibumad carries it.

use super::{BaseVersion, MAD_SIZE, Mad, PADDING, Route};
use crate::error::{Error, Result};
use crate::memory::try_concat;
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
pub struct UmadHeader {
    pub agent: Agent,
    /// In a timeout notice this is an `errno`, and otherwise 0.
    pub status: i32,
    /// For a send, how long the kernel waits for a reply before it hands back a timeout notice.
    /// With 0 it lets no reply through and gives no notice.
    pub timeout_ms: i32,
    pub retries: u32,
    pub length: u32,
    pub route: Route,
}

/// A message and its address. The first two members lie as libibumad reads and writes them, so that
/// no copy is needed.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub header: UmadHeader,
    /// The message, filled up with zeros, or the start of a longer one.
    pub mad: Mad,
    /// The length of the whole message.
    pub len: usize,
    /// All of a message that is longer than `mad`: a large Omni-Path MAD, or one that the kernel
    /// put together from segments. It is empty if there was no memory for that.
    pub long: Vec<u8>,
    /// When the packet was read, if another call read it and stored it for its owner.
    pub stored: Option<Time>,
}

impl Packet {
    #[inline]
    pub fn empty() -> Self {
        Self {
            header: UmadHeader { agent: Agent::NONE, ..UmadHeader::default() },
            mad: Mad::ZERO,
            len: MAD_SIZE,
            long: Vec::new(),
            stored: None,
        }
    }

    /// Returns a packet of one MAD. An Omni-Path MAD ends after its headers, until
    /// [`Self::set_data`] adds more.
    pub fn new(agent: Agent, route: Route, mad: Mad) -> Self {
        Self {
            header: UmadHeader { agent, route, ..UmadHeader::default() },
            len: mad.base_version().padded(mad.data_offset()),
            mad,
            long: Vec::new(),
            stored: None,
        }
    }

    /// Ends the message with `data` at `offset`, which must fit one MAD of its base version.
    pub fn set_data(&mut self, offset: usize, data: &[u8]) -> Result<()> {
        self.len = self.mad.base_version().padded(offset + data.len());
        let (in_head, _) = data.split_at(data.len().min(MAD_SIZE - offset));
        self.mad[offset..][..in_head.len()].copy_from_slice(in_head);
        if self.is_long() {
            let padding = &PADDING[..self.len - offset - data.len()];
            self.long = try_concat(&[&self.mad[..offset], data, padding])?;
        }
        Ok(())
    }

    /// Copies another packet like `clone_from`, but fails if there is no memory.
    pub fn try_clone_from(&mut self, other: &Self) -> Result<()> {
        if self.is_long() || other.is_long() {
            self.long = try_concat(&[&other.long])?;
        }
        (self.header, self.len, self.stored) = (other.header, other.len, other.stored);
        self.mad.0 = other.mad.0;
        Ok(())
    }

    /// Returns the whole message, unless there was no memory to read it.
    pub fn bytes(&self) -> Result<&[u8]> {
        let whole = if self.is_long() { &self.long[..] } else { &self.mad[..] };
        whole.get(..self.len).ok_or(Error::NoMemory)
    }

    /// Returns a copy of the data area of a MAD that takes no part in RMPP. A short InfiniBand MAD
    /// is filled up with zeros.
    pub fn copy_data(&self, attribute: u32) -> Result<Vec<u8>> {
        let version = self.mad.base_version();
        let area = version.data_area(self.mad.class(), attribute);
        if version == BaseVersion::InfiniBand && area.end <= MAD_SIZE {
            return try_concat(&[&self.mad[area]]);
        }
        match self.bytes()?.get(area.start..) {
            Some(data) if data.len() <= area.len() => try_concat(&[data]),
            _ => Err(Error::Protocol),
        }
    }

    /// Says whether this is the head of a MAD that we sent, handed back because no reply came
    /// (`send_handler` in Linux's `user_mad.c`).
    pub fn is_timeout_notice(&self) -> bool {
        // Early kernels flagged a delivered message that they had cut with ENOMEM.
        !matches!(self.header.status, 0 | libc::ENOMEM)
    }

    pub fn is_long(&self) -> bool {
        self.len > MAD_SIZE
    }

    /// Says whether the message is longer than any one MAD of its base version.
    pub fn is_several_mads(&self) -> bool {
        self.len > self.mad.base_version().max_mad_size()
    }
}
