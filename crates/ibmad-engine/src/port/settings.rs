//! Timeouts, tries and keys. The call's value comes before the port's, and that before the process's.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::proto::retry::RetryPolicy;
use crate::wire::Class;

const DEFAULT_TRIES: i32 = 3;

pub static PROCESS_TIMEOUT_MS: AtomicI32 = AtomicI32::new(1000);
/// 0 until the program or the environment has set them.
pub static PROCESS_TRIES: AtomicI32 = AtomicI32::new(0);

/// A port's own values, where 0 means none.
#[derive(Default)]
pub struct Settings {
    pub timeout_ms: AtomicI32,
    pub tries: AtomicI32,
    pub m_key: AtomicU64,
}

impl Settings {
    pub fn timeout_ms(&self, of_call: i32) -> i32 {
        match (of_call, self.timeout_ms.load(Relaxed)) {
            (0, 0) => PROCESS_TIMEOUT_MS.load(Relaxed),
            (0, of_port) => of_port,
            _ => of_call,
        }
    }

    pub fn tries(&self) -> i32 {
        self.explicit_tries().unwrap_or(DEFAULT_TRIES)
    }

    fn explicit_tries(&self) -> Option<i32> {
        [&self.tries, &PROCESS_TRIES]
            .into_iter()
            .map(|it| it.load(Relaxed))
            .find(|&tries| tries != 0)
    }

    pub fn m_key(&self) -> u64 {
        self.m_key.load(Relaxed)
    }

    /// Where an argument is 0, the port's value counts.
    pub fn retry(&self, timeout_ms: i32, tries: u32) -> Result<RetryPolicy> {
        let of_port = || self.tries().try_into().map_err(|_| Error::Invalid);
        Ok(RetryPolicy::new(
            self.timeout_ms(timeout_ms),
            if tries == 0 { of_port()? } else { tries },
        ))
    }

    pub fn blocking_retry(&self, class: Class, timeout_ms: i32) -> Result<RetryPolicy> {
        let policy = self.retry(timeout_ms, 0)?;
        Ok(if self.explicit_tries().is_none() { policy.by_default_for(class) } else { policy })
    }
}
