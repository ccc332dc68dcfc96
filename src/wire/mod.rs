//! MADs as bytes: classes, headers, and the address that travels with each.

mod class;
mod header;
mod packet;
mod redirect;
mod request;
pub mod response;
pub mod rmpp;
mod route;
pub mod tid;

pub use class::Class;
pub use header::{Mad, method, status};
pub use packet::{Agent, Envelope, Packet};
pub use redirect::{MAX_REDIRECTS, Redirect};
pub use request::Request;
pub use route::{Peer, Route};

pub const MAD_SIZE: usize = 256;
/// The header that all classes share.
pub const COMMON_HEADER: usize = 24;
