//! Decides which request of a walk goes out next, so that no switch is flooded.
//!
//! A *read* asks a known node for an attribute. A *probe* asks who is behind a port, so nobody
//! knows beforehand which node will get it. A node therefore has at most [`READS_PER_NODE`] plus
//! [`RECENT_PROBES`] requests to answer at any time, if it answers within [`PROBE_PATIENCE`].

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::fabric::PortIndex;

/// A switch answers SMPs with one small processor, and drops what it has no room for.
pub(super) const READS_PER_NODE: u8 = 2;
/// Probes are under a third of a walk's requests, so 3 of them keep a window of 8 full.
pub(super) const RECENT_PROBES: usize = 3;
/// A probe that has been unanswered for this long has most likely met a hung node, and no longer
/// holds up the next.
const PROBE_PATIENCE: Duration = Duration::from_millis(20);

/// A question to whichever node is behind a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Probe {
    pub from: PortIndex,
    /// A quick probe has one short try. If that fails, it is repeated with the full timeouts once
    /// all else is done, so that hung nodes wait together and hold up nothing.
    pub is_quick: bool,
}

/// What a known node is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Read {
    Description,
    SwitchInfo,
    PortInfo(u8),
    Fdr10(u8),
    /// NodeInfo once more, which shows whether the route still leads to the same switch.
    Identity,
}

#[derive(Default)]
struct NodeWork {
    /// The reads that have not been sent, and the number of those that have.
    waiting: VecDeque<Read>,
    in_flight: u8,
    /// The ports that wait for a probe.
    probes: VecDeque<u8>,
    is_switch: bool,
    /// Whether the node is in `Schedule::ready`.
    is_ready: bool,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// The index is the node's in the fabric.
    nodes: Vec<NodeWork>,
    /// The nodes that may be sent a read: first adapters and routers, then switches. The former are
    /// not checked for a change of their route, so they are read as soon as they are found.
    ready: [VecDeque<usize>; 2],
    /// The nodes that have ports to probe. Only the first is served, and only it may have none.
    probing: VecDeque<usize>,
    /// The ports whose quick probe has failed.
    postponed: Vec<PortIndex>,
    /// The probes in flight that are younger than [`PROBE_PATIENCE`], each with the time it ends.
    recent_probes: VecDeque<(PortIndex, Instant)>,
}

impl Schedule {
    pub fn add_node(&mut self, is_switch: bool) {
        self.nodes.push(NodeWork { is_switch, ..NodeWork::default() });
    }

    pub fn add_read(&mut self, node: usize, read: Read) {
        self.nodes[node].waiting.push_back(read);
        self.list_if_ready(node);
    }

    pub fn add_probe(&mut self, from: PortIndex) {
        let probes = &mut self.nodes[from.node].probes;
        if probes.is_empty() && self.probing.front() != Some(&from.node) {
            self.probing.push_back(from.node);
        }
        probes.push_back(from.port);
    }

    pub fn postpone_probe(&mut self, from: PortIndex) {
        self.end_probe(from);
        self.postponed.push(from);
    }

    pub fn has_reads(&self, node: usize) -> bool {
        self.nodes[node].in_flight > 0 || !self.nodes[node].waiting.is_empty()
    }

    /// Returns the next read, which counts as in flight until [`Self::end_read`].
    pub fn next_read(&mut self) -> Option<(usize, Read)> {
        let node = self.ready.iter_mut().find_map(VecDeque::pop_front)?;
        let work = &mut self.nodes[node];
        let read = work.waiting.pop_front()?;
        if work.waiting.is_empty() {
            work.waiting = VecDeque::new();
        }
        (work.in_flight, work.is_ready) = (work.in_flight + 1, false);
        self.list_if_ready(node);
        Some((node, read))
    }

    pub fn end_read(&mut self, node: usize) {
        self.nodes[node].in_flight -= 1;
        self.list_if_ready(node);
    }

    /// Returns the port to probe next, which counts as in flight until [`Self::end_probe`].
    pub fn next_probe(&mut self, now: Instant) -> Option<PortIndex> {
        self.recent_probes.retain(|&(_, patient_until)| now < patient_until);
        // Probes from two nodes at once could cross the same link from both ends.
        if self.recent_probes.is_empty() && self.nodes[*self.probing.front()?].probes.is_empty() {
            self.probing.pop_front();
        }
        let node = *self.probing.front().filter(|_| self.recent_probes.len() < RECENT_PROBES)?;
        let from = PortIndex { node, port: self.nodes[node].probes.pop_front()? };
        self.recent_probes.push_back((from, now + PROBE_PATIENCE));
        Some(from)
    }

    pub fn end_probe(&mut self, from: PortIndex) {
        self.recent_probes.retain(|&(other, _)| other != from);
    }

    /// Schedules the postponed probes again, and says whether there were any.
    pub fn resume_postponed(&mut self) -> bool {
        let postponed = std::mem::take(&mut self.postponed);
        postponed.iter().for_each(|&from| self.add_probe(from));
        !postponed.is_empty()
    }

    /// Returns when a waiting probe may go out even if no reply has come.
    pub fn next_timeout(&self) -> Option<Instant> {
        self.recent_probes.front().map(|&(_, until)| until)
    }

    fn list_if_ready(&mut self, node: usize) {
        let work = &mut self.nodes[node];
        if work.is_ready || work.waiting.is_empty() || work.in_flight >= READS_PER_NODE {
            return;
        }
        work.is_ready = true;
        let [first, second] = &mut self.ready;
        match (work.is_switch, work.in_flight) {
            // This check may show that many other reads would only time out.
            _ if work.waiting[0] == Read::Identity => first.push_front(node),
            (false, _) => first.push_back(node),
            (true, 0) => second.push_back(node),
            // A switch that has begun is finished first, so that its probes follow each other.
            (true, _) => second.push_front(node),
        }
    }
}
