//! Finds the nodes and links of the fabric, by directed routes or from the SA's tables.
//!
//! This file does the waiting. The logic is in `walk` and `from_sa`, which do no I/O.

mod fabric;
mod from_sa;
mod problem;
mod refresh;
mod schedule;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use fabric::{End, Fabric, Link, Node, NodePort};
pub use problem::{Problem, ProblemKind};

use crate::{Error, ErrorKind, Port, PortState, Query, QueueOptions, Reply, Request, Result};
use from_sa::Tables;
use schedule::Probe;
use walk::{Step, Walk};

/// A subnet has at most 49,151 LIDs. These limits leave room for nodes that have none, and end a
/// walk through a node that invents neighbours.
const MOST_NODES: usize = 1 << 17;
const MOST_PORTS: usize = 1 << 21;
/// This is the timeout of a quick probe's only try.
const QUICK_TIMEOUT: Duration = Duration::from_millis(100);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Where discovery gets its facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A walk by directed routes, which needs no subnet manager and shows the fabric as it is now.
    Walk,
    /// The SA's tables, which show what the subnet manager last saw. They show FDR10 as QDR.
    Sa,
}

/// How to discover a fabric.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiscoveryOptions {
    /// The only source to use. By default discovery walks, and asks the SA if the port cannot send
    /// SMPs or no other node answers them.
    pub source: Option<Source>,
    /// The timeout of each try of an SMP. The default is the port's.
    pub timeout: Option<Duration>,
    /// When to end with what has been found, and [`ProblemKind::Stopped`].
    pub deadline: Option<Instant>,
    /// A flag that ends discovery in the same way, within 100 ms of being set.
    pub stop: Option<Arc<AtomicBool>>,
}

impl DiscoveryOptions {
    /// Returns until when discovery may wait for a reply, or none if it must end.
    fn next_check(&self, now: Instant) -> Option<Instant> {
        let is_stopped = self.stop.as_ref().is_some_and(|stop| stop.load(Relaxed));
        let check = self.deadline.into_iter().fold(now + STOP_CHECK_INTERVAL, Instant::min);
        (!is_stopped && now < check).then_some(check)
    }
}

impl Port {
    /// Discovers the fabric with the default options.
    pub fn discover(&self) -> Result<Fabric> {
        self.discover_with(&DiscoveryOptions::default())
    }

    /// Discovers the fabric. It only reads.
    ///
    /// Hung nodes and unreachable parts do not fail it, but are named in [`Fabric::problems`]. It
    /// fails only if no source answers at all, or the adapter goes away.
    pub fn discover_with(&self, options: &DiscoveryOptions) -> Result<Fabric> {
        let walked = match options.source {
            Some(Source::Sa) => return self.discover_from_sa(options),
            Some(Source::Walk) => return self.walk(options),
            None => self.walk(options),
        };
        let is_blocked = |fabric: &Fabric| {
            let kinds = || fabric.problems.iter().map(|problem| problem.kind);
            fabric.nodes.len() == 1
                && kinds().any(|it| matches!(it, ProblemKind::SilentPeer | ProblemKind::Unanswered))
                && !kinds().any(|it| it == ProblemKind::Stopped)
        };
        match walked {
            Ok(fabric) if !is_blocked(&fabric) => Ok(fabric),
            // The walk has at least named the port behind which nothing answered.
            Ok(fabric) => match self.discover_from_sa(options) {
                Err(error) if error.kind() != ErrorKind::DeviceGone => Ok(fabric),
                outcome => outcome,
            },
            Err(error) if error.kind() == ErrorKind::DeviceGone => Err(error),
            Err(first) => self.discover_from_sa(options).map_err(|second| {
                let message =
                    format!("cannot walk the fabric ({first}), nor ask the SA ({second})");
                Error::new(second.kind(), message)
            }),
        }
    }

    fn walk(&self, options: &DiscoveryOptions) -> Result<Fabric> {
        // The walk keeps to the usual window, and gives nodes up, by itself. The queue's window is
        // wider, because a queue gives only a part of it to routes that have been silent.
        let usual = QueueOptions::default();
        let (mut walk, smp_window) = (Walk::new(usual.smp_window), 4 * usual.smp_window);
        let limits =
            QueueOptions { smp_window, fail_fast: false, timeout: options.timeout, ..usual };
        let mut queue = self.queue_with(&limits)?;
        let quick_timeout = options.timeout.unwrap_or(self.options().timeout).min(QUICK_TIMEOUT);
        loop {
            let now = Instant::now();
            let Some(check) = options.next_check(now) else { return Ok(walk.stop()) };
            while let Some((step, request)) = walk.poll_request(now) {
                if matches!(step, Step::Probe(Probe { is_quick: true, .. })) {
                    queue.submit(request.timeout(quick_timeout).try_once(), step);
                } else {
                    queue.submit(request, step);
                }
            }
            if queue.pending() == 0 {
                return Ok(walk.finish());
            }
            let until = walk.poll_timeout().map_or(check, |timeout| timeout.min(check));
            if let Some((step, outcome)) = queue.next_before(until) {
                walk.handle_outcome(step, outcome)?;
            }
        }
    }

    fn discover_from_sa(&self, options: &DiscoveryOptions) -> Result<Fabric> {
        let (status, mut empty) = (self.status()?, Fabric::new(Source::Sa));
        if status.state == PortState::Down {
            empty.report(ProblemKind::LocalPortDown);
            return Ok(empty);
        }
        let call = |request| self.call_until_stopped(request, options);
        let fetch = || -> Result<Tables> {
            Ok(Tables {
                nodes: self.table_by(&Query::all(), call)?,
                ports: self.table_by(&Query::all(), call)?,
                switches: self.table_by(&Query::all(), call)?,
                links: self.table_by(&Query::all(), call)?,
            })
        };
        match fetch() {
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                empty.report(ProblemKind::Stopped);
                Ok(empty)
            }
            tables => Ok(tables?.into_fabric(status.guid)),
        }
    }

    fn call_until_stopped(&self, request: Request, options: &DiscoveryOptions) -> Result<Reply> {
        let mut queue = self.queue()?;
        queue.submit(request, ());
        while let Some(check) = options.next_check(Instant::now()) {
            if let Some(((), outcome)) = queue.next_before(check) {
                return outcome;
            }
        }
        Err(Error::new(ErrorKind::Cancelled, "discovery was stopped"))
    }
}
