//! Every protocol decision. Nothing here does I/O, reads a clock or takes a lock.

pub mod class;
pub mod resolve;
