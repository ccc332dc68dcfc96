//! What a port takes from the process that it is in.
//!
//! The engine has no process-wide settings. `libibmad.so.5` has some, because `mad.h` promises
//! them, and gives them to its ports through this trait. A Rust program's ports get the default
//! methods.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::SystemTime;

/// The timeout of a request for which nobody has set one.
pub const DEFAULT_TIMEOUT_MS: i32 = 1000;

/// This tells apart the calls from C that are under way, even those of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameId(pub usize);

/// The numbers of forks that a process has been through, as the parent and as the child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forks {
    pub as_parent: u32,
    pub as_child: u32,
}

pub trait Process: Sync {
    /// Returns the timeout for ports that have none of their own.
    fn timeout_ms(&self) -> i32 {
        DEFAULT_TIMEOUT_MS
    }

    /// Returns the tries for ports that have none of their own, or 0 if nobody has set them.
    fn tries(&self) -> i32 {
        0
    }

    /// Returns the operator's limit on the tries of any request, which `LIBIBMAD_MAX_TRIES` sets.
    fn most_tries(&self) -> u32 {
        u32::MAX
    }

    fn forks(&self) -> Forks {
        Forks::default()
    }

    /// Returns the TID for a request whose reply the program reads itself: the one that it has
    /// chosen, or a new one for 0.
    fn tid_for_program(&self, chosen: u64) -> u64 {
        chosen
    }

    /// Says whether the program has lately put this TID into a packet of its own.
    fn is_in_programs_packet(&self, _tid: u32) -> bool {
        false
    }

    /// Notes a TID that a blocking call has sent, and has written back into the program's struct.
    fn note_written_back(&self, _tid: u32) {}

    /// Says whether any port or packet has lately written this TID back.
    fn was_written_back(&self, _tid: u32) -> bool {
        false
    }

    /// Returns the call from C that this thread is in.
    fn frame(&self) -> Option<FrameId> {
        None
    }

    /// Runs a system call that may take long. A C program's signal handlers can run here,
    /// and one of them may jump out, so the caller holds no lock and no memory of its own.
    fn wait(&self, system_call: &mut dyn FnMut()) {
        system_call()
    }
}

/// Returns a number to start TIDs from. It differs between processes, also between the children of
/// one parent, and leaves the program's `random()` alone.
pub fn first_tid() -> u32 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    hasher.hash_one((std::process::id(), SystemTime::now())) as u32
}

/// A process that has no settings for all of its ports.
pub struct Stateless;

impl Process for Stateless {}
