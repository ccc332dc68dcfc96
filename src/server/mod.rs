//! A server for one class: it hands requests to the program, and delivers answers of any length.

mod contexts;
mod options;
mod response;
mod service;

use std::sync::Arc;

pub use contexts::Incoming;
pub use options::Options;
pub use response::Answer;

use crate::error::{Error, Result};
use crate::port::{Driver, Mailbox, Port};
use crate::transport::{Served, Transport};
use crate::wire::{Class, method};
use service::Service;

/// A kind of request that the program wants. Attribute 0 means any.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub method: u32,
    pub attribute: u32,
}

impl Route {
    /// Its own method, and the one that ACKs of its answer may have.
    fn methods(&self) -> [u8; 2] {
        match self.method as u8 {
            method::SET => [method::SET, method::GET],
            method::GET_TRACE_TABLE => [method::GET_TRACE_TABLE, method::GET_TABLE],
            method => [method; 2],
        }
    }

    fn is_valid(&self) -> bool {
        (1..method::RESPONSE.into()).contains(&self.method)
            && self.method != u32::from(method::TRAP_REPRESS)
            && self.attribute <= u16::MAX.into()
    }
}

pub struct Server<T: Transport>(Driver<T, Service>);

impl<T: Transport> Server<T> {
    pub fn open(port: Arc<Port<T>>, class: Class, oui: u32, routes: &[Route]) -> Result<Self> {
        let oui = if class.is_vendor_range2() { oui } else { 0 };
        if !class.can_be_registered()
            || oui >> 24 != 0
            || routes.is_empty()
            || !routes.iter().all(Route::is_valid)
        {
            return Err(Error::Invalid);
        }
        let claimed = if class.has_rmpp() { 2 } else { 1 };
        let methods = routes.iter().flat_map(|route| route.methods().into_iter().take(claimed));
        let mailbox = Mailbox::open(port);
        let agent = mailbox.serve(class, Served::new(methods, oui))?;
        Ok(Self(Driver::new(mailbox, Service::new(class, oui, routes, agent))))
    }

    pub fn configure(&self, change: impl FnOnce(&mut Options) -> Result<()>) -> Result<()> {
        self.0.with(|service| change(&mut service.options))
    }

    /// Works until there is a request, which must then be answered or dropped.
    pub fn next(&self, timeout_ms: i32) -> Result<Incoming> {
        self.0.next(timeout_ms)
    }

    /// The outer error refuses the answer and leaves the request alive. The inner one is the send's.
    pub fn answer(&self, request: &Incoming, answer: &Answer) -> Result<Result<()>> {
        if let Err(closed) = self.0.with(|_| Ok(())) {
            return Ok(Err(closed));
        }
        // Before the lock: copying a large table must not hold up other clients.
        let response = response::to(&request.first, answer)?;
        Ok(self.0.with(|service| {
            service.respond(&self.0.mailbox, self.0.now(), request.context, response)
        }))
    }

    /// Frees a request's context without answering.
    pub fn forget(&self, request: &Incoming) {
        let _ = self.0.with(|service| {
            service.forget(request.context);
            Ok(())
        });
    }

    pub fn timeout(&self) -> Result<i32> {
        self.0.timeout()
    }

    /// Aborts the transfers under way, and gives the class back to the kernel.
    pub fn close(&self) {
        if let Some(service) = self.0.close() {
            service.close(&self.0.mailbox);
        }
    }

    #[cfg(all(test, not(feature = "model-check")))]
    pub fn contexts(&self) -> usize {
        self.0.with(|service| Ok(crate::port::Machine::<T>::load(service))).unwrap_or(0)
    }
}
