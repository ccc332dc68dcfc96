//! Makes sure that the counters which came from a LID are those of the port that is thought to have
//! it.
//!
//! A reply with counters does not name its sender, and the subnet manager may give a LID to another
//! port at any time. So each sweep checks each LID, by the first of these means that works:
//!
//! 1. NodeInfo by LID, which takes one SMP. XDR fabrics need not answer it.
//! 2. NodeInfo and PortInfo by directed route.
//! 3. The SA's table of NodeRecords, which is fetched once for all LIDs that are left.

use std::collections::HashSet;

use ibmad::{NodeInfo, NodeKind};

/// This many nodes are asked by LID after a walk, to learn whether the fabric answers such SMPs.
const PROBES: usize = 4;

/// Whoever answers at one LID: a switch, or one port of another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AgentId {
    pub guid: u64,
    pub port_guid: u64,
}

impl AgentId {
    pub fn is(self, info: &NodeInfo) -> bool {
        self.guid == info.guid
            && (info.kind == NodeKind::Switch || self.port_guid == info.port_guid)
    }
}

/// Whether one kind of SMP is answered, judged by the majority in the latest sweep that sent any.
#[derive(Default)]
pub struct Experience {
    pub works: bool,
    answered: usize,
    unanswered: usize,
}

impl Experience {
    pub fn note(&mut self, is_answered: bool) {
        *if is_answered { &mut self.answered } else { &mut self.unanswered } += 1;
    }

    fn conclude(&mut self) {
        if self.answered + self.unanswered > 0 {
            *self = Experience { works: self.answered > self.unanswered, ..Experience::default() };
        }
    }
}

/// What earlier sweeps have shown about the means. Only 8 SMPs may be in flight, so a sweep cannot
/// afford to let one time out for each node.
#[derive(Default)]
pub struct Means {
    pub by_lid: Experience,
    pub by_route: Experience,
    /// These agents left an SMP by LID unanswered, although their counters could be read.
    pub silent_by_lid: HashSet<AgentId>,
    probes_left: usize,
}

impl Means {
    pub fn reset(&mut self, has_walked: bool, may_probe: bool) {
        self.by_route.works = has_walked;
        self.by_lid.works &= has_walked;
        self.silent_by_lid.clear();
        self.probes_left = if has_walked && may_probe && !self.by_lid.works { PROBES } else { 0 };
    }

    pub fn take_probe(&mut self) -> bool {
        let is_left = self.probes_left > 0;
        self.probes_left -= usize::from(is_left);
        is_left
    }

    pub fn end_sweep(&mut self) {
        self.by_lid.conclude();
        self.by_route.conclude();
    }
}
