//! Timeouts, tries and keys. The call's value comes before the port's, and that before the process's.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::retry::Patience;

pub static PROCESS_TIMEOUT_MS: AtomicI32 = AtomicI32::new(1000);
pub static PROCESS_TRIES: AtomicI32 = AtomicI32::new(3);

/// A port's own values, where 0 means none.
#[derive(Default)]
pub struct Settings {
    pub timeout_ms: AtomicI32,
    pub tries: AtomicI32,
    pub m_key: AtomicU64,
}

impl Settings {
    #[inline]
    pub fn timeout_ms(&self, of_call: i32) -> i32 {
        match (of_call, self.timeout_ms.load(Relaxed)) {
            (0, 0) => PROCESS_TIMEOUT_MS.load(Relaxed),
            (0, of_port) => of_port,
            _ => of_call,
        }
    }

    #[inline]
    pub fn tries(&self) -> i32 {
        match self.tries.load(Relaxed) {
            0 => PROCESS_TRIES.load(Relaxed),
            of_port => of_port,
        }
    }

    #[inline]
    pub fn m_key(&self) -> u64 {
        self.m_key.load(Relaxed)
    }

    #[inline]
    pub fn patience(&self, timeout_of_call: i32) -> Result<Patience> {
        let tries = self.tries().try_into().map_err(|_| Error::Invalid)?;
        Ok(Patience { timeout_ms: self.timeout_ms(timeout_of_call), tries })
    }
}
