//! Decides which request of a walk goes out next, so that no switch is flooded.
//!
//! A *read* asks a known node for an attribute. A *probe* asks who is behind a port, so nobody knows
//! beforehand which node will get it. A node therefore has at most [`READS_PER_NODE`] plus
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
struct NodeReads {
    waiting: VecDeque<Read>,
    in_flight: u8,
    is_switch: bool,
    /// Whether the node is in `Schedule::ready`.
    is_ready: bool,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// The index is the node's in the fabric.
    reads: Vec<NodeReads>,
    /// The nodes that may be sent a read: first adapters and routers, then switches. The former are
    /// not checked for a change of their route, so they are read as soon as they are found.
    ready: [VecDeque<usize>; 2],
    /// The ports to probe. Those of one node follow each other.
    probes: VecDeque<PortIndex>,
    /// The ports whose quick probe has failed.
    postponed: VecDeque<PortIndex>,
    /// The probes in flight that are younger than [`PROBE_PATIENCE`], each with the time it ends.
    recent_probes: VecDeque<(PortIndex, Instant)>,
}

impl Schedule {
    pub fn add_node(&mut self, is_switch: bool) {
        self.reads.push(NodeReads { is_switch, ..NodeReads::default() });
    }

    pub fn add_read(&mut self, node: usize, read: Read) {
        self.reads[node].waiting.push_back(read);
        self.list_if_ready(node);
    }

    pub fn add_probe(&mut self, from: PortIndex) {
        self.probes.push_back(from);
    }

    pub fn postpone_probe(&mut self, from: PortIndex) {
        self.end_probe(from);
        self.postponed.push_back(from);
    }

    pub fn has_reads(&self, node: usize) -> bool {
        self.reads[node].in_flight > 0 || !self.reads[node].waiting.is_empty()
    }

    /// Returns the next read, which counts as in flight until [`Self::end_read`].
    pub fn next_read(&mut self) -> Option<(usize, Read)> {
        let node = self.ready.iter_mut().find_map(VecDeque::pop_front)?;
        let reads = &mut self.reads[node];
        let read = reads.waiting.pop_front()?;
        if reads.waiting.is_empty() {
            reads.waiting = VecDeque::new();
        }
        (reads.in_flight, reads.is_ready) = (reads.in_flight + 1, false);
        self.list_if_ready(node);
        Some((node, read))
    }

    pub fn end_read(&mut self, node: usize) {
        self.reads[node].in_flight -= 1;
        self.list_if_ready(node);
    }

    /// Returns the port to probe next, which counts as in flight until [`Self::end_probe`].
    pub fn next_probe(&mut self, now: Instant) -> Option<PortIndex> {
        self.recent_probes.retain(|&(_, patient_until)| now < patient_until);
        let from = *self.probes.front()?;
        // Probes from two nodes at once could cross the same link from both ends.
        let is_same_node = self.recent_probes.iter().all(|(other, _)| other.node == from.node);
        (is_same_node && self.recent_probes.len() < RECENT_PROBES).then(|| {
            self.probes.pop_front();
            self.recent_probes.push_back((from, now + PROBE_PATIENCE));
            from
        })
    }

    pub fn end_probe(&mut self, from: PortIndex) {
        self.recent_probes.retain(|&(other, _)| other != from);
    }

    /// Schedules the postponed probes again, and says whether there were any.
    pub fn resume_postponed(&mut self) -> bool {
        self.probes.append(&mut self.postponed);
        !self.probes.is_empty()
    }

    /// Returns when a waiting probe may go out even if no reply has come.
    pub fn next_timeout(&self) -> Option<Instant> {
        self.recent_probes.front().map(|&(_, until)| until).filter(|_| !self.probes.is_empty())
    }

    fn list_if_ready(&mut self, node: usize) {
        let reads = &mut self.reads[node];
        if reads.is_ready || reads.waiting.is_empty() || reads.in_flight >= READS_PER_NODE {
            return;
        }
        reads.is_ready = true;
        let [first, second] = &mut self.ready;
        match (reads.is_switch, reads.in_flight) {
            // This check may show that many other reads would only time out.
            _ if reads.waiting[0] == Read::Identity => first.push_front(node),
            (false, _) => first.push_back(node),
            (true, 0) => second.push_back(node),
            // A switch's probes wait for its last read, so one that has begun is finished first.
            (true, _) => second.push_front(node),
        }
    }
}
