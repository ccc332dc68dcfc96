//! InfiniBand management from safe Rust: requests of any class, many of them in flight, tables of
//! the subnet administrator (SA), port counters, discovery of the fabric, and servers.
//!
//! The crate needs `libibumad.so.3` and access to `/dev/infiniband/umad*`. It prints nothing, has
//! no setting that concerns the whole process, and exports no C symbol.
//!
//! ```no_run
//! use ibmad::{NodeInfo, Port};
//!
//! let port = Port::open_default()?;
//! let neighbour: NodeInfo = port.get(&"0,1".parse()?)?;
//! println!("a {} with {} ports", neighbour.kind, neighbour.port_count);
//!
//! for link in port.discover()?.links() {
//!     println!("{link}");
//! }
//! # Ok::<(), ibmad::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | choose an adapter, keys and timeouts | [`PortOptions`] |
//! | read one attribute | [`Port::get`] |
//! | send a request of any class as bytes | [`Request::new`], [`Field`] |
//! | keep many requests in flight | [`Queue`] |
//! | fetch an SA table | [`Port::table`] |
//! | read counters | [`Counters`] |
//! | find the nodes and links | [`Port::discover`] |
//! | answer requests | [`Server`] |

#![forbid(unsafe_code)]
#![deny(missing_docs, missing_debug_implementations)]

mod address;
mod attributes;
mod counters;
mod discovery;
mod error;
mod field;
mod port;
mod queue;
mod rate;
mod request;
mod sa;
mod server;

pub use address::{Address, Path, Route};
pub use attributes::{
    Attribute, NodeDescription, NodeInfo, NodeKind, PhysicalState, PortInfo, PortState, SwitchInfo,
};
pub use counters::{Counter, CounterCapabilities, Counters, Reading};
pub use discovery::{
    DiscoveryOptions, End, Fabric, Link, Node, NodePort, Problem, ProblemKind, Source,
};
pub use error::{Error, ErrorKind, Result};
pub use field::Field;
pub use port::{Port, PortOptions, PortStatus, Statistics};
pub use queue::{Queue, QueueOptions};
pub use rate::{LinkRate, Speed, Width};
pub use request::{Reply, Request};
pub use sa::{LinkRecord, NodeRecord, PathRecord, PortInfoRecord, Query, Record, SwitchInfoRecord};
pub use server::{Incoming, Server};

/// Programs hand these to other threads, so losing `Send` or `Sync` must fail the build.
const _: fn() = || {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Port, Queue<()>, Server, Incoming, Fabric, Error)>();
};
