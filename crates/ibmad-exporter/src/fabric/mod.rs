//! Everything that sends to the fabric. All of it only reads.

mod identity;
mod links;
mod service_levels;
mod sweep;

use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use ibmad::{Error, ErrorKind, Path, Port, Queue, QueueOptions};

pub use links::look_again;
pub use service_levels::learn_service_levels;
pub use sweep::Sweeper;

use crate::inventory::{Failure, KnownPort};

impl From<&Error> for Failure {
    fn from(error: &Error) -> Failure {
        match error.kind() {
            ErrorKind::Timeout | ErrorKind::Unreachable => Failure::Timeout,
            ErrorKind::Refused => Failure::Refused,
            ErrorKind::Cancelled => Failure::Deadline,
            ErrorKind::DeviceGone => Failure::DeviceGone,
            _ => Failure::Error,
        }
    }
}

fn queue_with_timeout<T>(port: &Port, timeout: Duration) -> ibmad::Result<Queue<T>> {
    let mut options = QueueOptions::default();
    options.timeout = Some(timeout);
    port.queue_with(&options)
}

/// Waits for the queue's next outcome. It gives `None` at the deadline, and when nothing is
/// pending.
fn next_before<T>(
    queue: &mut Queue<T>,
    deadline: Option<Instant>,
) -> Option<(T, ibmad::Result<ibmad::Reply>)> {
    match deadline {
        Some(deadline) if Instant::now() >= deadline => None,
        Some(deadline) => queue.next_before(deadline),
        None => queue.next(),
    }
}

/// Returns the way to a port's agents. Its GID is our own subnet prefix and its GUID, for a local
/// port that requires a GRH.
fn path_to(known: &KnownPort, local_gid: Ipv6Addr) -> Option<Path> {
    let mut path = Path::new(known.port.lid?);
    path.sl = known.sl.unwrap_or(0);
    path.gid = Some(Ipv6Addr::from_bits(
        (local_gid.to_bits() >> 64 << 64) | u128::from(known.port.port_guid),
    ));
    Some(path)
}
