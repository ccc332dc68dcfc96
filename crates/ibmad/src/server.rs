//! A server for one management class.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ibmad_engine::error::Error as EngineError;
use ibmad_engine::field::{IB_SA_COMPMASK_F, IB_SA_MKEY_F};
use ibmad_engine::proto::server::{self, Answer, Selection, Selector};
use ibmad_engine::umad::Umad;
use ibmad_engine::wire::{BaseVersion, Class};

use crate::port::milliseconds;
use crate::{Error, Path, Port, Result};

type EngineServer = ibmad_engine::port::Server<Umad>;

/// Receives the requests of one class, and delivers answers of any length.
///
/// It runs RMPP, drops repeated and stale requests, refuses unknown attributes, and answers BUSY
/// when 1,024 requests are open. A request may have up to 1 MiB. Transfers move only inside
/// [`Server::receive`], so keep calling that. Dropping the server aborts them.
///
/// ```no_run
/// use std::time::Duration;
///
/// const GET: u8 = 0x01;
/// let server = ibmad::Port::open_default()?.serve(0x33, 0x001405, &[(GET, 0x0010)])?;
/// loop {
///     if let Some(request) = server.receive(Duration::from_secs(1))? {
///         request.answer(b"hello")?;
///     }
/// }
/// # Ok::<(), ibmad::Error>(())
/// ```
pub struct Server(Arc<EngineServer>);

impl Port {
    /// Serves the requests of a class that have one of the given methods and attributes.
    ///
    /// The attribute 0 stands for any. The OUI counts only in the classes 0x30 to 0x4f.
    pub fn serve(&self, class: u8, oui: u32, requests: &[(u8, u16)]) -> Result<Server> {
        let selector =
            |&(method, id): &(u8, u16)| Selector { method: method.into(), attribute: id.into() };
        let selectors: Vec<_> = requests.iter().map(selector).collect();
        let device = self.device_for(Class(class))?;
        Selection::new(BaseVersion::InfiniBand, Class(class), oui, &selectors)
            .and_then(|selection| EngineServer::open(device.clone(), selection))
            .map(|server| Server(Arc::new(server)))
            .map_err(|cause| {
                let what = format!("cannot serve class {class:#04x} on {}", self.name());
                Error::from_engine(what, None, cause)
            })
    }
}

impl Server {
    /// Waits for the next request. Returns none if the timeout passes or a signal arrives first.
    pub fn receive(&self, timeout: Duration) -> Result<Option<Incoming>> {
        let timeout_ms = if timeout.is_zero() { 0 } else { milliseconds(timeout) };
        match self.0.next(timeout_ms, || Ok(())) {
            Ok(((), request)) => {
                Ok(Some(Incoming { request, server: Arc::downgrade(&self.0), is_open: true }))
            }
            Err(EngineError::NotYet | EngineError::Interrupted) => Ok(None),
            Err(cause) => Err(Error::from_engine("cannot receive a request", None, cause)),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Server({})", self.0.port().transport().name())
    }
}

/// A request that a [`Server`] has received. Any thread may answer it.
///
/// If it is dropped without an answer, the client's next try counts as a new request.
pub struct Incoming {
    request: server::Incoming,
    /// It is weak so that a forgotten request does not keep the class registered.
    server: Weak<EngineServer>,
    /// Whether the engine still holds a context for the request.
    is_open: bool,
}

impl Incoming {
    /// Returns the path back to the client.
    pub fn sender(&self) -> Path {
        let (lid, gid) = self.request.from.peer();
        Path { lid, sl: self.request.from.sl, gid: gid.map(Into::into) }
    }

    /// Returns the request's method.
    pub fn method(&self) -> u8 {
        self.request.first.method()
    }

    /// Returns the ID of the request's attribute.
    pub fn attribute(&self) -> u16 {
        self.request.first.attribute() as u16
    }

    /// Returns the attribute modifier.
    pub fn modifier(&self) -> u32 {
        self.request.first.modifier()
    }

    /// Returns the component mask of an SA request, and none in other classes.
    pub fn component_mask(&self) -> Option<u64> {
        let first = &self.request.first;
        first.has_sa_header().then(|| IB_SA_COMPMASK_F.get64(first))
    }

    /// Returns the SM_Key of an SA request, and none in other classes.
    pub fn sm_key(&self) -> Option<u64> {
        let first = &self.request.first;
        first.has_sa_header().then(|| IB_SA_MKEY_F.get64(first))
    }

    /// Returns the bytes that follow the class's headers.
    pub fn data(&self) -> &[u8] {
        &self.request.data
    }

    /// Answers with success, and returns once the first MAD is sent. The data may exceed one MAD in
    /// a class with RMPP.
    pub fn answer(self, data: &[u8]) -> Result<()> {
        self.send(0, data, 0)
    }

    /// Answers an SA request with records that lie `record_size` bytes apart, a multiple of 8.
    pub fn answer_with_records(self, data: &[u8], record_size: usize) -> Result<()> {
        self.send(0, data, record_size)
    }

    /// Answers with an error status and no data.
    pub fn refuse(self, status: u16) -> Result<()> {
        self.send(status, &[], 0)
    }

    fn send(mut self, status: u16, data: &[u8], record_size: usize) -> Result<()> {
        let (attribute, modifier) = (self.attribute(), self.modifier());
        let answer = Answer { status, attribute, modifier, data, record_size };
        let server = self.server.upgrade().ok_or(EngineError::Closed);
        let accepted = server.and_then(|server| server.answer(&self.request, &answer));
        self.is_open = accepted.is_err();
        accepted.and_then(|sent| sent).map_err(|cause| {
            Error::from_engine(format!("cannot answer LID {}", self.sender().lid), None, cause)
        })
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(server) = self.server.upgrade().filter(|_| self.is_open) {
            server.forget(&self.request);
        }
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Incoming")
            .field("sender", &self.sender())
            .field("method", &self.method())
            .field("attribute", &self.attribute())
            .finish_non_exhaustive()
    }
}
