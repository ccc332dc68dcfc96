//! `libibmad.so.5`. The C ABI in [`capi`] is the only public interface.
//!
//! Each module uses only those in the groups above its own; see `docs/architecture.md`.

mod counter;
mod error;
mod text;
mod time;

mod field;
mod memory;

mod address;
mod format;

mod dump;
mod wire;

mod event;
mod transport;

mod proto;

mod capture;

mod port;
#[allow(unsafe_code)]
mod umad;

#[allow(unsafe_code)]
mod capi;

#[cfg(all(test, not(feature = "model-check")))]
mod sim;

#[cfg(all(test, not(feature = "model-check")))]
mod fuzz;
