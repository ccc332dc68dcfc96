//! `libibmad.so.5`: pointers, `errno` and the wording of warnings. An entry point converts its
//! arguments, whose types in [`boundary`] carry the rules for them, and makes one call into
//! `ibmad_engine`.
//!
//! The doc comment of an entry point is its text in the header. Each file's own comment heads its
//! family there.

#![allow(unsafe_code)]

mod atomic_pair;
mod forks;
mod signal_mask;

mod frame;

mod log;
mod tids;

mod process;

mod environment;
mod report;

mod boundary;

mod mad;
mod madx;

mod deprecated;
mod retired;

#[cfg(test)]
mod headers;
