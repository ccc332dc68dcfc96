//! What keeps the result of discovery from being complete.

use std::fmt::{self, Display};

use super::fabric::{Fabric, PortIndex};
use crate::Error;

/// The kinds of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The local port has no link, so nothing else could be seen.
    LocalPortDown,
    /// The port has a link, but no node answered behind it, or the SA shows none.
    SilentPeer,
    /// A node that was found did not give one of its attributes.
    Unanswered,
    /// Behind the port is a node with the GUID of another, or one whose cable was moved during
    /// discovery. That link is left out. Without a port, the SA has two nodes with this GUID.
    DuplicateGuid,
    /// The answers about this node or port contradict each other, as when a cable is pulled during
    /// discovery. The links in doubt are left out.
    Changed,
    /// What lies behind the port is more than 63 hops away, which no directed route can reach.
    TooFar,
    /// Discovery ended at its limit of 131,072 nodes or 2,097,152 ports.
    TooLarge,
    /// Discovery ended at its deadline, or was told to stop.
    Stopped,
}

/// Something that discovery could not find out, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// What went wrong.
    pub kind: ProblemKind,
    /// The GUID of the node, or 0 if the problem is not about one node.
    pub guid: u64,
    /// The number of the port, if the problem is about one port.
    pub port: Option<u8>,
    /// The failure of the request that showed the problem, if there was one.
    pub error: Option<Error>,
    /// The node's description, which is filled in when discovery ends.
    description: String,
    node: Option<usize>,
}

impl Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.node.is_some() {
            if !self.description.is_empty() {
                write!(out, "{:?} ", self.description)?;
            }
            write!(out, "{:#018x}", self.guid)?;
            self.port.iter().try_for_each(|port| write!(out, " port {port}"))?;
            out.write_str(": ")?;
        }
        out.write_str(match self.kind {
            ProblemKind::LocalPortDown => "the local port has no link",
            ProblemKind::SilentPeer => "the link is up, but nothing answered behind it",
            ProblemKind::Unanswered => "an attribute is missing",
            ProblemKind::DuplicateGuid if self.port.is_none() => "two nodes have this GUID",
            ProblemKind::DuplicateGuid => {
                "the node behind it has another's GUID, or its cable has just been moved"
            }
            ProblemKind::Changed => "the fabric changed here during discovery",
            ProblemKind::TooFar => "the node behind it is more than 63 hops away",
            ProblemKind::TooLarge => "the fabric has more nodes or ports than discovery takes",
            ProblemKind::Stopped => "discovery was stopped before its end",
        })?;
        self.error.iter().try_for_each(|error| write!(out, " ({error})"))
    }
}

impl Fabric {
    pub(super) fn report(&mut self, kind: ProblemKind) {
        self.add_problem(kind, None, None, None);
    }

    pub(super) fn report_node(&mut self, kind: ProblemKind, node: usize, error: Option<Error>) {
        self.add_problem(kind, Some(node), None, error);
    }

    pub(super) fn report_port(&mut self, kind: ProblemKind, at: PortIndex, error: Option<Error>) {
        self.add_problem(kind, Some(at.node), Some(at.port), error);
    }

    /// Gives the problems their nodes' descriptions, which may have arrived after them.
    pub(super) fn describe_problems(&mut self) {
        for problem in &mut self.problems {
            if let Some(node) = problem.node {
                problem.description.clone_from(&self.nodes[node].description);
            }
        }
    }

    fn add_problem(
        &mut self,
        kind: ProblemKind,
        node: Option<usize>,
        port: Option<u8>,
        error: Option<Error>,
    ) {
        let guid = node.map_or(0, |node| self.nodes[node].guid);
        self.problems.push(Problem { kind, guid, port, error, description: String::new(), node });
    }
}
