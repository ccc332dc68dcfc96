//! What a port takes from the process that it is in.
//!
//! The engine has no process-wide state. The C library has some, because `mad.h` promises it, and
//! gives it to its ports through this trait. A Rust program's ports get the default methods.

/// The timeout of a request for which nobody has set one.
pub const DEFAULT_TIMEOUT_MS: i32 = 1000;

pub trait Process: Sync {
    /// Returns the timeout for ports that have none of their own.
    fn timeout_ms(&self) -> i32 {
        DEFAULT_TIMEOUT_MS
    }

    /// Returns the tries for ports that have none of their own, or 0 if nobody has set them.
    fn tries(&self) -> i32 {
        0
    }

    /// Returns the operator's limit on the tries of any request.
    fn most_tries(&self) -> u32 {
        u32::MAX
    }
}

/// A process that has no settings for all of its ports.
pub struct Stateless;

impl Process for Stateless {}
