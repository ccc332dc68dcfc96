//! The engine that `libibmad.so.5` and the `ibmad` crate share. It is private to this workspace:
//! anything in it may change with any release, so programs depend on `ibmad` instead.
//!
//! Each module uses only those in the groups above its own; see `docs/architecture.md`.

pub mod counter;
pub mod error;
pub mod process;
pub mod text;
pub mod time;

pub mod field;
pub mod memory;

pub mod address;
pub mod format;

pub mod dump;
pub mod wire;

pub mod event;
pub mod transport;

pub mod proto;

pub mod capture;

pub mod port;
#[allow(unsafe_code)]
pub mod umad;

#[cfg(all(test, not(feature = "model-check")))]
mod sim;

#[cfg(any(feature = "fuzz", all(test, not(feature = "model-check"))))]
pub mod fuzz;
