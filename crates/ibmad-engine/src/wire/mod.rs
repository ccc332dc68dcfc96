//! MADs as bytes: classes, headers, and the address that travels with each.

mod class;
mod header;
mod packet;
mod redirect;
mod registration;
mod request;
pub mod response;
pub mod rmpp;
mod route;
mod sink;
mod size;
#[cfg(test)]
mod tests;

pub use class::Class;
pub use header::{Mad, method, status};
pub use packet::{Agent, Packet, UmadHeader};
pub use redirect::{MAX_REDIRECTS, Redirect};
pub use registration::{MethodMask, Registration, Served};
pub use request::Request;
pub use route::{Peer, Route};
pub use sink::Sink;
pub use size::{BaseVersion, COMMON_HEADER, MAD_SIZE, PADDING};
