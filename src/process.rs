//! What `mad.h` keeps for the whole process, and gives to each port.
//!
//! Nothing here takes a lock, which would stay taken in a child that is forked meanwhile.

use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use crate::{forks, frame, tids};
use ibmad_engine::process::{DEFAULT_TIMEOUT_MS, Forks, FrameId, Process};

pub static TIMEOUT_MS: AtomicI32 = AtomicI32::new(DEFAULT_TIMEOUT_MS);
/// This is 0 until the program or `LIBIBMAD_RETRIES` has set the tries.
pub static TRIES: AtomicI32 = AtomicI32::new(0);
/// The value of `LIBIBMAD_MAX_TRIES`.
pub static MOST_TRIES: AtomicU32 = AtomicU32::new(u32::MAX);

pub struct CProgram;

impl Process for CProgram {
    fn timeout_ms(&self) -> i32 {
        TIMEOUT_MS.load(Relaxed)
    }

    fn tries(&self) -> i32 {
        TRIES.load(Relaxed)
    }

    fn most_tries(&self) -> u32 {
        MOST_TRIES.load(Relaxed)
    }

    fn forks(&self) -> Forks {
        forks::counted()
    }

    fn tid_for_program(&self, chosen: u64) -> u64 {
        tids::chosen_or_drawn(chosen)
    }

    fn is_in_programs_packet(&self, tid: u32) -> bool {
        tids::IN_PACKETS.contains(tid)
    }

    fn note_written_back(&self, tid: u32) {
        tids::WRITTEN_BACK.insert(tid);
    }

    fn was_written_back(&self, tid: u32) -> bool {
        tids::WRITTEN_BACK.contains(tid)
    }

    fn frame(&self) -> Option<FrameId> {
        frame::current()
    }

    fn wait(&self, system_call: &mut dyn FnMut()) {
        frame::with_signals(system_call)
    }
}
