//! A request that has been checked and waits to be sent. A queue holds millions, so it is small.

use std::sync::Arc;

use crate::address::{DrPath, PortId};
use crate::error::{Error, Result};
use crate::port::Port;
use crate::retry::Patience;
use crate::rmpp::Sender;
use crate::transport::Transport;
use crate::wire::{Agent, Class, MAD_SIZE, Mad, Request, Route};

/// A long request cannot wait without end, because the kernel would keep its spare sends for ever.
/// It is repeated without end instead.
const ENDLESS: Patience = Patience { timeout_ms: 2000, tries: u32::MAX };

/// One MAD without its trailing zeros, or all of a longer message.
pub struct Message(Box<[u8]>);

impl Message {
    pub fn new(request: &Request, path: &DrPath, data: &[u8]) -> Result<Self> {
        let (mut mad, len) = (Mad::ZERO, request.data_offset + data.len());
        if len <= MAD_SIZE {
            request.emit(&mut mad.0, path, data)?;
            let used = mad.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            return Ok(Self(mad[..used].into()));
        }
        if !request.class.has_rmpp() || request.data_offset > MAD_SIZE {
            return Err(Error::Invalid);
        }
        if len > Sender::MAX_SIZE {
            return Err(Error::TooLarge);
        }
        let (first, rest) = data.split_at(MAD_SIZE - request.data_offset);
        request.emit(&mut mad.0, path, first)?;
        let mut message = Vec::new();
        message.try_reserve_exact(len)?;
        message.extend_from_slice(&mad);
        message.extend_from_slice(rest);
        Ok(Self(message.into()))
    }

    pub fn class(&self) -> Class {
        Class(self.0.get(1).copied().unwrap_or(0))
    }

    pub fn first_mad(&self) -> Mad {
        Mad::starting_with(&self.0)
    }

    /// The first MAD, and all the data if that takes more than one.
    pub(super) fn split(self) -> (Mad, Option<Vec<u8>>) {
        let (first, offset) = (self.first_mad(), self.class().data_offset());
        let data = self.is_long().then(|| {
            let mut data = self.0.into_vec();
            data.drain(..offset);
            data
        });
        (first, data)
    }

    fn is_long(&self) -> bool {
        self.0.len() > MAD_SIZE
    }
}

pub struct Order {
    pub message: Message,
    /// Shared between neighbours in a queue.
    pub route: Arc<Route>,
    pub(super) agent: Agent,
    pub(super) patience: Patience,
}

impl Order {
    pub fn new<T: Transport>(
        port: &Port<T>,
        request: &Request,
        to: &PortId,
        data: &[u8],
    ) -> Result<Self> {
        let (class, mut route) = (request.class, Route::default());
        let message = Message::new(request, &to.path, data)?;
        route.aim(class, to)?;
        let (mut agent, mut patience) =
            (port.agent(class), port.settings.patience(request.timeout_ms)?);
        // Nothing would ever answer a response, or a packet for no LID.
        let has_address = to.lid > 0 || to.grh_present != 0 || class == Class::DIRECTED_SMP;
        if agent == Agent::NONE || !has_address || message.first_mad().is_response() {
            return Err(Error::Invalid);
        }
        if message.is_long() {
            // ibsim would silently cut what the kernel segments.
            agent = port.agent_for_segments(class)?;
            patience = if patience.timeout_ms < 0 { ENDLESS } else { patience };
        }
        Ok(Self { message, route: Arc::new(route), agent, patience })
    }
}
