//! Every protocol decision. Nothing here does I/O, reads a clock or takes a lock: packets and the
//! time go in, and what to send comes out.

mod claims;
pub mod class;
pub mod demux;
pub mod local;
pub mod machine;
pub mod messages;
pub mod posted;
pub mod queue;
pub mod resolve;
mod retired;
pub mod retry;
pub mod rmpp;
pub mod sa_table;
mod send_quota;
pub mod server;
pub mod silent_peers;
#[cfg(test)]
mod tests;
pub mod tid;
mod timers;
pub mod transaction;
