//! The C interface: types, pointers, `errno` and warnings. An entry point converts its arguments
//! and makes one call into the safe core.
//!
//! # The pointer rules
//!
//! Every `unsafe` block in this layer that cites them rests on these promises of the caller:
//!
//! 1. A pointer is null, or valid for as many bytes as its function's description says.
//! 2. A string is terminated.
//! 3. A handle came from this library and was not closed before the call began.
//! 4. No other thread changes an argument's memory during the call.
//!
//! Null is always checked. Data buffers may be uninitialised and may be the same for request and
//! reply, so a slice of one never lives while the other is written.
//!
//! The doc comment of an entry point is its text in the header. Each file's own comment heads its
//! family there.

mod boundary;
mod environment;
#[cfg(test)]
mod headers;
mod log;
mod opening;
mod report;
mod types;

mod addresses;
mod attribute_dumpers;
mod congestion;
mod fields;
mod messages;
mod packets;
mod performance;
mod ports;
mod printing;
mod register;
mod resolve;
mod rpc;
mod sa;
mod settings;
mod smp;
mod value_dumpers;
mod vendor;

mod madx;

mod deprecated;
