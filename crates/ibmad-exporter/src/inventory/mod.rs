//! What the exporter remembers: each port that has or had a link, and what was last learned about
//! it.
//!
//! Discovery cannot see a node that is dead, so a port stays here while it is missing. It is
//! forgotten when another port takes its place on the cable, or after a day unless the topology
//! file lists it.

mod routes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use ibmad::{CounterCapabilities, Counters, NodeKind};

pub use routes::Routes;

use crate::topology::{LinkState, Node, Port, PortId, Topology};

const FORGET_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// A node can show each discovery new GUIDs, which would all stay for a day. A fat tree with a host
/// for every LID has fewer than 400,000 linked ports.
const MOST_UNLISTED_PORTS: usize = 1 << 20;

/// Why not all of a port's counters were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Timeout,
    Refused,
    NoLid,
    Deadline,
    /// Another port has the LID at which this one was last seen.
    LidChanged,
    /// The exporter's own port is not active.
    LocalPortDown,
    DeviceGone,
    /// A request could not be sent, or its reply made no sense.
    Error,
}

#[derive(Debug)]
pub struct KnownPort {
    /// The latest facts. While the port is missing, they are the last that were known.
    pub port: Port,
    is_in_file: bool,
    pub last_seen: Instant,
    /// The service level of the path to the port, once the SA has told it.
    pub sl: Option<u8>,
    pub capabilities: Option<CounterCapabilities>,
    /// The counters that the latest sweep read.
    pub counters: Option<Counters>,
    pub failure: Option<Failure>,
    /// The latest value of LinkDowned, which may be from an earlier sweep.
    pub link_downed: Option<u64>,
    /// When LinkDowned last changed, or was last seen stopped at its maximum.
    pub last_flap: Option<Instant>,
}

impl KnownPort {
    fn new(port: Port, is_in_file: bool, now: Instant) -> KnownPort {
        KnownPort {
            port,
            is_in_file,
            last_seen: now,
            sl: None,
            capabilities: None,
            counters: None,
            failure: None,
            link_downed: None,
            last_flap: None,
        }
    }

    /// Records that the port's PortInfo could not be read. A link that was down stays down until it
    /// is seen up.
    pub fn lose_sight(&mut self) {
        if self.port.state == LinkState::Up {
            self.port.state = LinkState::Unknown;
        }
    }
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub nodes: HashMap<u64, Node>,
    /// In this order, the ports of a node stand together.
    pub ports: BTreeMap<PortId, KnownPort>,
    pub local: Option<PortId>,
}

impl Inventory {
    /// Starts from what the fabric should be.
    pub fn from_file(topology: Topology, now: Instant) -> Inventory {
        let linked = topology.ports.into_iter().filter(|port| port.peer.is_some());
        Inventory {
            nodes: topology.nodes.into_iter().map(|node| (node.guid, node)).collect(),
            ports: linked.map(|port| (port.id, KnownPort::new(port, true, now))).collect(),
            local: None,
        }
    }

    pub fn merge_discovery(&mut self, topology: Topology, now: Instant) {
        self.local = topology.local.or(self.local);
        for mut node in topology.nodes {
            // A NodeDescription that went unanswered is empty, and would rename all of the node's
            // series.
            if let Some(old) = self.nodes.get(&node.guid).filter(|_| node.description.is_empty()) {
                node.description.clone_from(&old.description);
            }
            self.nodes.insert(node.guid, node);
        }
        for known in self.ports.values_mut() {
            known.lose_sight();
            known.capabilities = None;
        }
        let mut former_ends = Vec::new();
        for found in topology.ports {
            let has_link = found.peer.is_some() || found.state == LinkState::Up;
            if let Some(known) = self.ports.get_mut(&found.id) {
                let old = &known.port;
                if found.peer.is_some() && found.peer != old.peer {
                    former_ends.extend(old.peer.map(|peer| (peer, found.id)));
                }
                // A port whose PortInfo went unanswered may well have kept its LID.
                let lid = if found.state == LinkState::Unknown {
                    found.lid.or(old.lid)
                } else {
                    found.lid
                };
                let state = if has_link || found.state == LinkState::Down {
                    found.state
                } else {
                    old.state
                };
                known.port = Port {
                    lid,
                    state,
                    peer: found.peer.or(old.peer),
                    rate: found.rate.or(old.rate),
                    ..found
                };
                known.last_seen = now;
            } else if has_link || Some(found.id) == self.local {
                self.ports.insert(found.id, KnownPort::new(found, false, now));
            }
        }
        for (former, cable) in former_ends {
            self.leave_cable(former, cable);
        }
        self.forget_unused_nodes();
    }

    /// Handles a port whose place at the other end of `cable` has been taken by another port.
    fn leave_cable(&mut self, former: PortId, cable: PortId) {
        let Some(known) =
            self.ports.get_mut(&former).filter(|known| known.port.peer == Some(cable))
        else {
            return;
        };
        if known.port.state == LinkState::Up {
            known.port.peer = None;
        } else {
            self.ports.remove(&former);
        }
    }

    /// Forgets each port that has been missing for a day, and the port that has waited for it with
    /// its link down. A port that the topology file lists stays in both cases.
    pub fn forget_missing(&mut self, now: Instant) {
        self.forget_oldest(now, MOST_UNLISTED_PORTS);
    }

    /// Does the same, and also forgets the ports that were seen longest ago until `most` unlisted
    /// ones are left.
    fn forget_oldest(&mut self, now: Instant, most: usize) {
        let unlisted = self.ports.values().filter(|known| !known.is_in_file);
        let (mut old, mut recent): (Vec<_>, Vec<_>) = unlisted
            .map(|known| (known.last_seen, known.port.id))
            .partition(|&(seen, _)| now.duration_since(seen) >= FORGET_AFTER);
        if recent.len() > most {
            recent.sort_unstable();
            old.extend(&recent[..recent.len() - most]);
        }
        for &(_, id) in &old {
            let peer = self.ports.remove(&id).and_then(|known| known.port.peer);
            let is_unlisted = |peer: &PortId| self.ports.get(peer).is_some_and(|it| !it.is_in_file);
            if let Some(peer) = peer.filter(is_unlisted) {
                self.leave_cable(peer, id);
            }
        }
        if !old.is_empty() {
            self.forget_unused_nodes();
        }
    }

    fn forget_unused_nodes(&mut self) {
        let ends = self
            .ports
            .values()
            .flat_map(|known| [Some(known.port.id), known.port.peer])
            .chain([self.local]);
        let used: HashSet<u64> = ends.flatten().map(|id| id.guid).collect();
        self.nodes.retain(|guid, _| used.contains(guid));
    }

    pub fn is_switch(&self, guid: u64) -> bool {
        self.nodes.get(&guid).is_some_and(|node| node.kind == NodeKind::Switch)
    }

    pub fn peer_of(&self, known: &KnownPort) -> Option<&KnownPort> {
        self.ports.get(&known.port.peer?)
    }

    /// Returns the port with this GUID, or the first port of a switch.
    pub fn find(&self, guid: u64, port_guid: u64) -> Option<&KnownPort> {
        self.ports
            .range(ports_of(guid))
            .map(|(_, known)| known)
            .find(|known| known.port.port_guid == port_guid)
    }

    /// Records the LID of a port, or of all ports of a switch.
    pub fn set_lid(&mut self, guid: u64, port_guid: u64, lid: Option<u16>) {
        for (_, known) in self
            .ports
            .range_mut(ports_of(guid))
            .filter(|(_, known)| known.port.port_guid == port_guid)
        {
            known.port.lid = lid;
        }
    }

    /// Tells whether a port's link is up, from the best evidence that there is.
    pub fn is_link_up(&self, known: &KnownPort) -> bool {
        let peer = self.peer_of(known);
        let ends = || [Some(known), peer].into_iter().flatten();
        // An adapter can answer only through its own link, but a switch through any.
        if ends().any(|end| {
            end.counters.is_some()
                && !self.is_switch(end.port.id.guid)
                && Some(end.port.id) != self.local
        }) {
            return true;
        }
        let says = |state| ends().any(|end| end.port.state == state);
        !says(LinkState::Down) && (says(LinkState::Up) || ends().all(|end| end.counters.is_some()))
    }

    pub fn fail_all(&mut self, failure: Failure) {
        for known in self.ports.values_mut() {
            (known.counters, known.failure) = (None, Some(failure));
        }
    }
}

fn ports_of(guid: u64) -> std::ops::RangeInclusive<PortId> {
    PortId { guid, number: 0 }..=PortId { guid, number: u8::MAX }
}
