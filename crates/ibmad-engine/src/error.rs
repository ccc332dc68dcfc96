//! The engine's errors, and the `errno` that a C program gets for each.

pub use nix::errno::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// An argument has a value that cannot work.
    Invalid,
    /// The last try ran its full timeout without an answer.
    Silence,
    /// The last try came back undelivered before its timeout, with this `errno`.
    Bounced(Errno),
    /// The reply had this error status.
    Status(u16),
    /// The request was redirected more often than the limit allows.
    RedirectLoop,
    /// A message of several MADs reached a call that holds only one.
    MoreThanOneMad,
    /// The peer broke the rules of RMPP, or its table came cut short.
    Protocol,
    /// The peer stopped or aborted a transfer.
    Aborted,
    /// A message is longer than its limit.
    TooLarge,
    /// The request was never sent, because its destination has just proved dead.
    Unreachable,
    /// A queue has no request left.
    NothingLeft,
    /// The queue or server has been closed.
    Closed,
    /// The port has a server for this class already.
    AlreadyServed,
    /// A signal ended the wait.
    Interrupted,
    /// The caller's time ran out; the work goes on.
    NotYet,
    NoMemory,
    /// The attribute has no such field.
    NotFound,
    /// A field's value does not fit 64 bits.
    TooWide,
    /// The local port knows of no subnet manager.
    NoSubnetManager,
    /// The device refused a packet, with this `errno`.
    Send(Errno),
    /// The device could not be read, with this `errno`.
    Receive(Errno),
    /// The device could not be opened or an agent registered, with this `errno`.
    Device(Errno),
}

impl Error {
    pub fn errno(self) -> Errno {
        match self {
            Self::Invalid => Errno::EINVAL,
            Self::Silence => Errno::ETIMEDOUT,
            Self::Status(_) => Errno::EIO,
            Self::RedirectLoop => Errno::ELOOP,
            Self::MoreThanOneMad => Errno::ENOSPC,
            Self::Protocol => Errno::EPROTO,
            Self::Aborted => Errno::ECONNABORTED,
            Self::TooLarge => Errno::EMSGSIZE,
            Self::Unreachable => Errno::EHOSTUNREACH,
            Self::NothingLeft | Self::NotFound => Errno::ENOENT,
            Self::Closed => Errno::ECANCELED,
            Self::AlreadyServed => Errno::EBUSY,
            Self::Interrupted => Errno::EINTR,
            Self::NotYet => Errno::EAGAIN,
            Self::TooWide => Errno::EOVERFLOW,
            Self::NoSubnetManager => Errno::ENXIO,
            Self::NoMemory => Errno::ENOMEM,
            Self::Bounced(errno)
            | Self::Send(errno)
            | Self::Receive(errno)
            | Self::Device(errno) => errno,
        }
    }

    /// Says whether every try was made and none was answered.
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::Silence | Self::Bounced(_))
    }
}

/// Returns the `errno` with this number. A number that has no name, such as the kernel's own
/// ENOTSUPP, becomes EIO, so that a failure never reports 0.
pub fn errno_from(number: i32) -> Errno {
    match Errno::from_raw(number) {
        Errno::UnknownErrno => Errno::EIO,
        known => known,
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::NoMemory
    }
}
