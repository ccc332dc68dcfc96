//! The one error type of the crate.

use std::fmt::{self, Display};
use std::sync::Arc;

use ibmad_engine::error::{Errno, Error as EngineError};
use ibmad_engine::proto::class::status;
use ibmad_engine::wire::Class;

/// A result whose error is, by default, this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// These bits of a MAD's status name a version, method, attribute or value that is not supported
/// (`UMAD_STATUS_INVALID_FIELD_MASK` in libibumad's `umad_types.h`).
const INVALID_FIELD: u16 = 0x001c;

/// The kinds of failure that a program may want to treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No try was answered, or a transfer stalled.
    Timeout,
    /// The request was never sent, because its destination had just failed to answer another.
    Unreachable,
    /// The reply had an error status, which [`Error::status`] gives.
    Refused,
    /// The program cancelled the request, or its deadline passed.
    Cancelled,
    /// The adapter was removed or reset. Only a newly opened [`Port`](crate::Port) can work again.
    DeviceGone,
    /// The local device could not be opened, or it refused a class or a packet.
    Device,
    /// The local port knows of no subnet manager.
    NoSubnetManager,
    /// The local port cannot send SMPs, as on a virtual function.
    NoSubnetManagement,
    /// Another node than the expected one answers at the address.
    Changed,
    /// The peer broke the protocol, or its reply was cut short.
    Malformed,
    /// A message is longer than its limit.
    TooLarge,
    /// An argument cannot work.
    Invalid,
    /// There was no memory for a request or its reply.
    OutOfMemory,
}

/// A failure, whose text says what failed, where and why.
///
/// ```
/// let error = "0,300".parse::<ibmad::Route>().unwrap_err();
/// assert_eq!(error.kind(), ibmad::ErrorKind::Invalid);
/// assert!(error.to_string().starts_with("\"0,300\" is not a directed route"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    status: Option<u16>,
    message: Arc<str>,
}

impl Error {
    /// Makes an error, as an implementation of [`Attribute`](crate::Attribute) or
    /// [`Record`](crate::Record) outside this crate needs to.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, status: None, message: message.to_string().into() }
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the status of the reply, if the kind is [`ErrorKind::Refused`].
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Says whether the peer does not support the request's version, method, attribute or value.
    /// Asking again would then not help, as it may with a peer that is busy.
    pub fn is_unsupported(&self) -> bool {
        self.status.is_some_and(|status| status & INVALID_FIELD != 0)
    }

    pub(crate) fn refused(what: impl Display, class: Option<Class>, code: u16) -> Self {
        let meaning = status::text(class, code).to_string_lossy();
        let message = format!("{what}: refused with status {code:#06x} ({meaning})");
        Self { status: Some(code), ..Self::new(ErrorKind::Refused, message) }
    }

    /// `what` names the action that failed. The class gives a status its meaning.
    pub(crate) fn from_engine(
        what: impl Display,
        class: Option<Class>,
        cause: EngineError,
    ) -> Self {
        use {EngineError as Cause, ErrorKind as Kind};
        let (kind, why) = match cause {
            Cause::Status(code) => return Self::refused(what, class, code),
            _ if cause.is_timeout() => (Kind::Timeout, "no answer"),
            Cause::Unreachable => (Kind::Unreachable, "not sent, as the node has just been silent"),
            Cause::Closed => (Kind::Cancelled, "cancelled"),
            // Linux fails reads and writes with EIO once the device is removed (`user_mad.c`).
            Cause::Receive(Errno::EIO | Errno::ENODEV)
            | Cause::Send(Errno::EIO | Errno::ENODEV) => {
                (Kind::DeviceGone, "the adapter was removed or reset")
            }
            Cause::NoSubnetManager => (Kind::NoSubnetManager, "no subnet manager is known"),
            Cause::RedirectLoop => (Kind::Malformed, "redirected too often"),
            Cause::Protocol => (Kind::Malformed, "the reply is cut short, or breaks RMPP's rules"),
            Cause::Aborted => (Kind::Malformed, "the peer aborted the transfer"),
            Cause::TooLarge => (Kind::TooLarge, "the message is too long"),
            Cause::Invalid => (Kind::Invalid, "the class, method, address or data cannot be used"),
            Cause::AlreadyServed => (Kind::Invalid, "the port has a server for this class already"),
            Cause::NoMemory => (Kind::OutOfMemory, "out of memory"),
            _ => (Kind::Device, cause.errno().desc()),
        };
        Self::new(kind, format_args!("{what}: {why}"))
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
