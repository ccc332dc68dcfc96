//! A server for one class: it hands requests to the program, and delivers answers of any length.

use super::Port;
use super::dispatcher::Caller;
use super::driver::Driver;
use crate::error::{Errno, Error, Result};
use crate::memory::Arc;
use crate::proto::server::{Answer, Incoming, Options, Response, Selection, Service};
use crate::time::Time;
use crate::transport::Transport;
use crate::wire::{BaseVersion, Packet};

pub struct Server<T: Transport>(Driver<T, Service>);

impl<T: Transport> Server<T> {
    pub fn open(port: Arc<Port<T>>, selection: Selection) -> Result<Self> {
        let (class, served, mut options) = (selection.class, selection.served, Options::default());
        if served.base_version == BaseVersion::OmniPath {
            port.require_omni_path(class)?;
            // Only a full member of the management partition may serve it.
            let full = port.transport().attributes().and_then(|port| port.full_pkey_index);
            options.pkey_index = Some(full.ok_or(Error::Device(Errno::EPERM))?);
        }
        let driver = Driver::open(port, Service::new(selection, options))?;
        // The subscription comes before the agent, so that another thread cannot read a request and
        // find no owner for it.
        driver.with(&mut driver.enter()?, |_, port| {
            match port.demux.has_server(class, &served) {
                true => Err(Error::AlreadyServed),
                false => port.demux.subscribe(port.mailbox, class, served),
            }
        })??;
        let agent = driver.port.register_server(class, served)?;
        driver.with(&mut driver.enter()?, |service, _| service.agent = agent)?;
        Ok(Self(driver))
    }

    pub fn port(&self) -> &Port<T> {
        &self.0.port
    }

    pub fn configure(&self, change: impl FnOnce(&mut Options) -> Result<()>) -> Result<()> {
        self.0.with(&mut self.0.enter()?, |service, _| change(&mut service.options))?
    }

    /// Works until there is a request, which must then be answered or dropped; see `Driver::next`.
    pub fn next<S>(
        &self,
        timeout_ms: i32,
        prepare: impl Fn() -> Result<S>,
    ) -> Result<(S, Incoming)> {
        self.0.next(timeout_ms, prepare)
    }

    /// Sends the answer to a request. An outer error refuses the answer and leaves the request
    /// alive. An inner error says that the answer could not be sent, and the request is then over.
    pub fn answer(&self, request: &Incoming, answer: &Answer) -> Result<Result<()>> {
        // The data is copied before the lock is taken, so that a large table does not hold up other
        // clients.
        let response = Response::new(&request.first, answer);
        let mut caller = self.0.enter()?;
        match self.0.with(&mut caller, |_, _| ()) {
            Ok(()) => Ok(self.respond(&mut caller, request, response?)),
            closed => Ok(closed),
        }
    }

    fn respond(
        &self,
        caller: &mut Caller<T>,
        request: &Incoming,
        response: Response,
    ) -> Result<()> {
        caller.read_clock();
        let mut sending =
            self.0.with(caller, |service, port| service.respond(port, request, response))??;
        self.0.alert_waiters(caller);
        while let Err(error) = caller.send(&mut sending.packet) {
            let now = caller.read_clock();
            match self.0.with(caller, |service, port| {
                service.handle_refused_answer(port, &sending, error)
            })?? {
                Some(pause) => drop(caller.sleep(Time::NEVER, now + pause)),
                None => break,
            }
        }
        let _ = self.0.flush(caller, &mut sending.packet);
        Ok(())
    }

    /// Frees a request's context without answering.
    pub fn forget(&self, request: &Incoming) {
        let Ok(mut caller) = self.0.enter() else { return };
        caller.read_clock();
        let _ = self.0.with(&mut caller, |service, port| service.forget(port, request));
        let _ = self.0.flush(&mut caller, &mut Packet::empty());
    }

    pub fn timeout(&self) -> Result<i32> {
        self.0.timeout()
    }

    /// Aborts the transfers under way, and gives the class back to the kernel.
    pub fn close(&self) {
        if let Some(service) = self.0.close() {
            self.port().unregister_server(service.selection().class, service.agent);
        }
    }

    #[cfg(all(test, not(feature = "model-check")))]
    pub fn contexts(&self) -> usize {
        use crate::proto::machine::Machine;
        self.0
            .with(&mut self.0.enter().unwrap(), |service, _| service.readiness().load)
            .unwrap_or(0)
    }
}

impl<T: Transport> Drop for Server<T> {
    fn drop(&mut self) {
        self.close();
    }
}
