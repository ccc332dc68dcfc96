//! Builds a fabric from the SA's tables.
//!
//! The tables refer to each other by LID. They are fetched one after the other, so they disagree if
//! the subnet manager has swept in between.

use std::collections::HashMap;

use super::fabric::PortIndex;
use super::{Fabric, MOST_NODES, MOST_PORTS, Node, ProblemKind, Source};
use crate::address::unicast;
use crate::{LinkRecord, NodeRecord, PortInfoRecord, SwitchInfoRecord};

pub(super) struct Tables {
    pub nodes: Vec<NodeRecord>,
    pub ports: Vec<PortInfoRecord>,
    pub switches: Vec<SwitchInfoRecord>,
    pub links: Vec<LinkRecord>,
}

/// Maps a LID to its end port. A LID that several ports claim maps to none.
type ByLid = HashMap<u16, Option<PortIndex>>;

impl Tables {
    /// `local_guid` is that of the port that fetched the tables.
    pub fn into_fabric(self, local_guid: u64) -> Fabric {
        let mut fabric = Fabric::new(Source::Sa);
        let by_lid = add_nodes(&mut fabric, self.nodes, local_guid);
        let find = |fabric: &Fabric, lid, port| {
            let end_port = (*by_lid.get(&lid)?)?;
            let is_switch = fabric.nodes[end_port.node].is_switch();
            let at = if is_switch { PortIndex { port, ..end_port } } else { end_port };
            fabric.port(at).map(|_| at)
        };

        for record in self.ports {
            if let Some(port) =
                find(&fabric, record.lid, record.port).and_then(|at| fabric.port_mut(at))
            {
                port.info = Some(record.info);
            }
        }
        fabric.nodes.iter_mut().for_each(Node::apply_end_ports);
        for record in self.switches {
            if let Some(at) = find(&fabric, record.lid, 0).filter(|at| at.port == 0) {
                fabric.nodes[at.node].has_enhanced_port0 = record.info.has_enhanced_port0;
            }
        }
        for record in self.links {
            let from = find(&fabric, record.from_lid, record.from_port);
            match (from, find(&fabric, record.to_lid, record.to_port)) {
                (Some(from), Some(to)) => add_link(&mut fabric, from, to),
                (Some(from), None) if fabric.is_down(from) => {
                    fabric.report_port(ProblemKind::Changed, from, None)
                }
                // `report_gaps` names a known end that is up.
                (Some(_), None) | (None, Some(_)) => {}
                (None, None) if fabric.problems.is_empty() => fabric.report(ProblemKind::Changed),
                (None, None) => {}
            }
        }
        report_gaps(&mut fabric);
        fabric.describe_problems();
        fabric
    }
}

fn add_nodes(fabric: &mut Fabric, records: Vec<NodeRecord>, local_guid: u64) -> ByLid {
    let (mut by_guid, mut by_lid, mut port_count) = (HashMap::new(), ByLid::new(), 0);
    for NodeRecord { lid, info, description } in records {
        if fabric.nodes.len() >= MOST_NODES || port_count >= MOST_PORTS {
            fabric.report(ProblemKind::TooLarge);
            break;
        }
        let index = *by_guid.entry(info.guid).or_insert(fabric.nodes.len());
        if let Some(node) = fabric.nodes.get_mut(index) {
            if node.is_switch() || !node.matches(&info) || !node.add_port(&info, None) {
                fabric.report_node(ProblemKind::DuplicateGuid, index, None);
                continue;
            }
            port_count += 1;
        } else {
            fabric.nodes.push(Node { description, ..Node::new(&info, None) });
            port_count += fabric.nodes[index].ports.len();
        }
        let port = if fabric.nodes[index].is_switch() { 0 } else { info.local_port };
        let at = PortIndex { node: index, port };
        if info.port_guid == local_guid {
            fabric.local = Some(at);
        }
        if let Some(lid) = unicast(lid) {
            by_lid.entry(lid).and_modify(|owner| *owner = None).or_insert(Some(at));
        }
    }
    by_lid
}

fn add_link(fabric: &mut Fabric, from: PortIndex, to: PortIndex) {
    if fabric.has_other_peer(from, to) || fabric.is_down(from) || fabric.is_down(to) {
        fabric.report_port(ProblemKind::Changed, from, None);
    } else {
        fabric.connect(from, to);
    }
}

/// Reports the ports that have no PortInfoRecord, and those that are up but have no link.
fn report_gaps(fabric: &mut Fabric) {
    let mut gaps = Vec::new();
    for (index, node) in fabric.nodes.iter().enumerate() {
        for port in &node.ports {
            let at = PortIndex { node: index, port: port.number };
            if port.info.is_none() {
                gaps.push((ProblemKind::Unanswered, at));
            } else if port.is_up() && port.number != 0 && port.peer.is_none() {
                gaps.push((ProblemKind::SilentPeer, at));
            }
        }
    }
    gaps.into_iter().for_each(|(kind, at)| fabric.report_port(kind, at, None));
    // Even a fabric of one node has that node in its tables.
    if fabric.nodes.is_empty() {
        fabric.report(ProblemKind::Unanswered);
    }
}
