//! A fabric's nodes and ports, as a file or a discovery gives them.

use ibmad::{End, Fabric, LinkRate, NodeKind, NodePort, PortState};

/// A port's identity, which outlasts a change of its LID or of its node's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortId {
    /// The node's GUID.
    pub guid: u64,
    pub number: u8,
}

impl From<End<'_>> for PortId {
    fn from(end: End<'_>) -> PortId {
        PortId { guid: end.node.guid, number: end.port.number }
    }
}

/// What a port's PortInfo said about its link, the last time that it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Up,
    Down,
    /// The port did not answer, or is only in a file.
    Unknown,
}

impl LinkState {
    pub fn of(port: &NodePort) -> LinkState {
        match port.info {
            None => LinkState::Unknown,
            Some(_) if port.is_up() => LinkState::Up,
            Some(_) => LinkState::Down,
        }
    }
}

#[derive(Debug, Default)]
pub struct Topology {
    pub nodes: Vec<Node>,
    pub ports: Vec<Port>,
    /// The port from which the fabric was discovered.
    pub local: Option<PortId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub guid: u64,
    pub kind: NodeKind,
    pub description: String,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub id: PortId,
    /// The ports of a switch share this GUID, and the LID.
    pub port_guid: u64,
    pub lid: Option<u16>,
    pub peer: Option<PortId>,
    pub rate: Option<LinkRate>,
    pub state: LinkState,
    /// The port as discovery gave it, which `ibmad` needs to read it again.
    pub discovered: Option<NodePort>,
}

impl Port {
    /// Says whether the port was last seen with a link that no subnet manager had made active.
    pub fn is_inactive(&self) -> bool {
        let info = self.discovered.as_ref().and_then(|port| port.info);
        self.state == LinkState::Up
            && info.is_some_and(|info| matches!(info.state, PortState::Init | PortState::Armed))
    }

    /// Makes a port that a file lists. A file's LID may be 0 or 0xffff, which no packet can be sent
    /// to.
    pub fn listed(id: PortId, port_guid: u64, lid: u16) -> Port {
        // InfiniBand Architecture Specification, section 4.1.3: LIDs from 0xc000 up are not
        // unicast.
        let lid = (1..0xc000).contains(&lid).then_some(lid);
        Port {
            id,
            port_guid,
            lid,
            peer: None,
            rate: None,
            state: LinkState::Unknown,
            discovered: None,
        }
    }
}

impl From<&Fabric> for Topology {
    fn from(fabric: &Fabric) -> Topology {
        let node = |node: &ibmad::Node| Node {
            guid: node.guid,
            kind: node.kind,
            description: node.description.clone(),
        };
        let port = |end: End<'_>| Port {
            id: end.into(),
            port_guid: end.port.guid,
            lid: end.port.lid,
            peer: fabric.peer(end).map(PortId::from),
            rate: end.port.rate(),
            state: LinkState::of(end.port),
            discovered: Some(end.port.clone()),
        };
        Topology {
            nodes: fabric.nodes().iter().map(node).collect(),
            // A switch's port 0 has no cable.
            ports: fabric.ports().filter(|end| end.port.number != 0).map(port).collect(),
            local: fabric.local().map(PortId::from),
        }
    }
}
