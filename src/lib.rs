//! `libibmad.so.5`. The C ABI in [`capi`] is the only public interface.
//!
//! Each module uses only those in the groups above its own; see `docs/architecture.md`.

mod error;
mod text;
mod time;

mod field;

mod address;
mod format;

mod dump;
mod wire;

mod event;
mod retry;
mod transport;

mod proto;
mod rmpp;

mod capture;

mod port;
#[allow(unsafe_code)]
mod umad;

mod transaction;

mod queue;
mod server;

#[cfg(all(test, not(feature = "model-check")))]
mod sim;

#[allow(unsafe_code)]
mod capi;
