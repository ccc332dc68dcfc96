//! What can go wrong, and the `errno` that says so.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// An argument that cannot work.
    Invalid,
    /// The last try ran its full timeout without an answer.
    Silence,
    /// The last try came back undelivered before its timeout, with this `errno`.
    Bounced(i32),
    /// A reply with this error status.
    Status(u16),
    /// More redirects than the limit.
    RedirectLoop,
    /// A message of several MADs reached a call that holds only one.
    MoreThanOneMad,
    /// The peer broke the rules of RMPP, or its table came cut short.
    Protocol,
    /// The peer stopped or aborted a transfer.
    Aborted,
    /// A message is longer than its limit.
    TooLarge,
    /// Never sent, because its destination has just proved dead.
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
    /// The device refused a packet, with this `errno`.
    Send(i32),
    /// The device could not be read, with this `errno`.
    Receive(i32),
    /// The device could not be opened or an agent registered, with this `errno`.
    Device(i32),
}

impl Error {
    pub fn errno(self) -> i32 {
        match self {
            Self::Invalid => libc::EINVAL,
            Self::Silence => libc::ETIMEDOUT,
            Self::Status(_) => libc::EIO,
            Self::RedirectLoop => libc::ELOOP,
            Self::MoreThanOneMad => libc::ENOSPC,
            Self::Protocol => libc::EPROTO,
            Self::Aborted => libc::ECONNABORTED,
            Self::TooLarge => libc::EMSGSIZE,
            Self::Unreachable => libc::EHOSTUNREACH,
            Self::NothingLeft => libc::ENOENT,
            Self::Closed => libc::ECANCELED,
            Self::AlreadyServed => libc::EBUSY,
            Self::Interrupted => libc::EINTR,
            Self::NotYet => libc::EAGAIN,
            Self::NoMemory => libc::ENOMEM,
            Self::Bounced(errno)
            | Self::Send(errno)
            | Self::Receive(errno)
            | Self::Device(errno) => errno,
        }
    }

    /// Whether every try was made and none was answered.
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::Silence | Self::Bounced(_))
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::NoMemory
    }
}
