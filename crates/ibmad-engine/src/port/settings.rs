//! A port's timeout, tries and M_Key. A call's own value overrides the port's, and the port's
//! overrides the process's.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::process::Process;
use crate::proto::retry::RetryPolicy;

const DEFAULT_TRIES: i32 = 3;

/// A port's own values. Where the timeout or the number of tries is 0, the process's value counts.
pub struct Settings {
    pub timeout_ms: AtomicI32,
    pub tries: AtomicI32,
    pub m_key: AtomicU64,
    process: &'static dyn Process,
}

impl Settings {
    pub fn new(process: &'static dyn Process) -> Self {
        Self { timeout_ms: 0.into(), tries: 0.into(), m_key: 0.into(), process }
    }

    pub fn timeout_ms(&self, of_call: i32) -> i32 {
        match (of_call, self.timeout_ms.load(Relaxed)) {
            (0, 0) => self.process.timeout_ms(),
            (0, of_port) => of_port,
            _ => of_call,
        }
    }

    /// Returns the tries as the program knows them, without the cap of `LIBIBMAD_MAX_TRIES`.
    pub fn tries(&self) -> i32 {
        self.tries_if_set().unwrap_or(DEFAULT_TRIES)
    }

    pub fn tries_if_set(&self) -> Option<i32> {
        [self.tries.load(Relaxed), self.process.tries()].into_iter().find(|&tries| tries != 0)
    }

    pub fn m_key(&self) -> u64 {
        self.m_key.load(Relaxed)
    }

    /// Returns the policy of a request with this timeout and these tries. For an argument of 0, the
    /// port's value counts.
    pub fn retry(&self, timeout_ms: i32, tries: u32) -> Result<RetryPolicy> {
        let tries = match tries {
            0 => self.tries().try_into().map_err(|_| Error::Invalid)?,
            _ => tries,
        };
        Ok(RetryPolicy::new(self.timeout_ms(timeout_ms), tries.min(self.process.most_tries())))
    }
}
