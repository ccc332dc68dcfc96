//! The result of discovery: nodes, ports, links, and what could not be found out.

use std::fmt::{self, Display};

use ibmad_engine::field::IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F;
use ibmad_engine::proto::class::link::{Capabilities, Modes};
use ibmad_engine::wire::{Class, method};

use super::{Problem, Source};
use crate::address::gid;
use crate::attributes::up_to;
use crate::{LinkRate, NodeInfo, NodeKind, Path, PortInfo, Reply, Request, Result, Route, Speed};

/// Port number 255 is reserved.
const HIGHEST_PORT: u8 = 254;
const MELLANOX_PORT_INFO: u16 = 0xff90;

/// Names a port by the index of its node in the fabric, and its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PortIndex {
    pub node: usize,
    pub port: u8,
}

/// The nodes and links that [`Port::discover`](crate::Port::discover) found.
///
/// ```no_run
/// let fabric = ibmad::Port::open_default()?.discover()?;
/// for link in fabric.links().filter(|link| link.is_degraded()) {
///     println!("{link}");
/// }
/// for problem in fabric.problems() {
///     eprintln!("{problem}");
/// }
/// # Ok::<(), ibmad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fabric {
    pub(super) source: Source,
    pub(super) nodes: Vec<Node>,
    pub(super) local: Option<PortIndex>,
    pub(super) problems: Vec<Problem>,
}

impl Fabric {
    /// Returns how the fabric was discovered.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Returns the nodes, in no particular order. No two have the same GUID.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Returns the port from which the fabric was discovered, unless the SA does not know it.
    pub fn local(&self) -> Option<End<'_>> {
        self.end(self.local?)
    }

    /// Returns every known port, including those that are down and port 0 of each switch.
    pub fn ports(&self) -> impl Iterator<Item = End<'_>> {
        self.nodes.iter().flat_map(|node| node.ports.iter().map(move |port| End { node, port }))
    }

    /// Returns each link once.
    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        let links = self.ports().filter_map(|end| Some(Link { ends: [end, self.peer(end)?] }));
        links.filter(|link| {
            let [first, second] = link.ends.map(|end| (end.node.guid, end.port.number));
            first <= second
        })
    }

    /// Returns the other end of the link at a port of this fabric, if one was found.
    pub fn peer(&self, end: End<'_>) -> Option<End<'_>> {
        self.end(end.port.peer?)
    }

    /// Returns all that keeps the result from being complete.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Says whether there was no problem: every node answered, and every link has two known ends.
    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
    }

    pub(super) fn new(source: Source) -> Self {
        Self { source, nodes: Vec::new(), local: None, problems: Vec::new() }
    }

    fn end(&self, at: PortIndex) -> Option<End<'_>> {
        let node = self.nodes.get(at.node)?;
        Some(End { node, port: node.port(at.port)? })
    }

    pub(super) fn port(&self, at: PortIndex) -> Option<&NodePort> {
        self.end(at).map(|end| end.port)
    }

    pub(super) fn port_mut(&mut self, at: PortIndex) -> Option<&mut NodePort> {
        let node = self.nodes.get_mut(at.node)?;
        node.position(at.port).ok().map(|position| &mut node.ports[position])
    }

    /// Says whether one of the two ports is linked to a third.
    pub(super) fn has_other_peer(&self, a: PortIndex, b: PortIndex) -> bool {
        let peer = |at| self.port(at).and_then(|port| port.peer);
        peer(a).is_some_and(|peer| peer != b) || peer(b).is_some_and(|peer| peer != a)
    }

    /// Says whether the port has answered that it has no link.
    pub(super) fn is_down(&self, at: PortIndex) -> bool {
        self.port(at).is_some_and(|port| port.info.is_some() && !port.is_up())
    }

    pub(super) fn connect(&mut self, a: PortIndex, b: PortIndex) {
        for (end, peer) in [(a, b), (b, a)] {
            if let Some(port) = self.port_mut(end) {
                port.peer = Some(peer);
            }
        }
    }
}

/// A switch, an adapter or a router.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// What the node is.
    pub kind: NodeKind,
    /// The node's GUID.
    pub guid: u64,
    /// The GUID that the nodes of one chassis or adapter card share.
    pub system_guid: u64,
    /// The text of its [`NodeDescription`](crate::NodeDescription), or empty if it gave none.
    /// Several nodes may have the same.
    pub description: String,
    /// The number of ports, which leaves out a switch's port 0.
    pub port_count: u8,
    /// The vendor's OUI.
    pub vendor_id: u32,
    /// The vendor's number for the model.
    pub device_id: u16,
    /// Whether the node is a switch whose port 0 has counters.
    pub has_enhanced_port0: bool,
    /// The ports, by rising number. A switch has all of its own, beginning with 0. Another node
    /// has those that were reached.
    pub ports: Vec<NodePort>,
}

impl Node {
    /// Returns the port with this number, if it is known.
    pub fn port(&self, number: u8) -> Option<&NodePort> {
        self.position(number).ok().map(|position| &self.ports[position])
    }

    /// A switch gets all its ports at once. `route` is the one by which `info` was read.
    pub(super) fn new(info: &NodeInfo, route: Option<&Route>) -> Self {
        let port = |number| NodePort::new(info, number, route);
        Self {
            kind: info.kind,
            guid: info.guid,
            system_guid: info.system_guid,
            description: String::new(),
            port_count: info.port_count,
            vendor_id: info.vendor_id,
            device_id: info.device_id,
            has_enhanced_port0: false,
            ports: match info.kind {
                NodeKind::Switch => (0..=info.port_count.min(HIGHEST_PORT)).map(port).collect(),
                _ => vec![port(info.local_port)],
            },
        }
    }

    pub(super) fn is_switch(&self) -> bool {
        self.kind == NodeKind::Switch
    }

    /// Says whether `info`, which has this node's GUID, can have come from this node.
    pub(super) fn matches(&self, info: &NodeInfo) -> bool {
        (self.kind, self.port_count) == (info.kind, info.port_count)
            && (self.vendor_id, self.device_id) == (info.vendor_id, info.device_id)
            && self.port(info.local_port).is_none_or(|port| port.guid == info.port_guid)
    }

    /// Adds the port at which `info` was read, and says whether it is new.
    pub(super) fn add_port(&mut self, info: &NodeInfo, route: Option<&Route>) -> bool {
        let Err(position) = self.position(info.local_port) else { return false };
        self.ports.insert(position, NodePort::new(info, info.local_port, route));
        true
    }

    /// Gives each port what depends on its end port: port 0 on a switch, and itself elsewhere.
    pub(super) fn apply_end_ports(&mut self) {
        let port0 = self.is_switch().then(|| self.ports[0].info);
        for port in &mut self.ports {
            if let Some(end_port) = port0.unwrap_or(port.info) {
                port.apply_end_port(&end_port);
            }
        }
    }

    /// Keeps only what the node's NodeInfo said.
    pub(super) fn forget_attributes(&mut self) {
        (self.description, self.has_enhanced_port0) = (String::new(), false);
        for port in &mut self.ports {
            (port.info, port.lid, port.route) = (None, None, None);
        }
    }

    fn position(&self, number: u8) -> Result<usize, usize> {
        self.ports.binary_search_by_key(&number, |port| port.number)
    }
}

/// A port of a [`Node`]. A clone stays usable without its fabric, also for
/// [`Port::refresh`](crate::Port::refresh).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodePort {
    /// The port's number.
    pub number: u8,
    /// The port's GUID. All ports of a switch have that of port 0.
    pub guid: u64,
    /// The LID at which the port's counters are read, if it has one. All ports of a switch have
    /// that of port 0.
    pub lid: Option<u16>,
    /// The route by which the port's PortInfo is read. The SA gives no routes.
    pub route: Option<Route>,
    /// The port's PortInfo, unless it gave none.
    pub info: Option<PortInfo>,
    pub(super) is_on_switch: bool,
    pub(super) peer: Option<PortIndex>,
    can_run_fdr10: bool,
    /// These two are the end port's, and are unknown until that has answered.
    capabilities: Option<Capabilities>,
    subnet_prefix: Option<u64>,
}

impl NodePort {
    /// Says whether the port has a link, whether or not a subnet manager has made it active.
    pub fn is_up(&self) -> bool {
        self.info.is_some_and(|info| info.link.is_up())
    }

    /// Returns the link's width and speed, or none if it is down or they are not known.
    pub fn rate(&self) -> Option<LinkRate> {
        LinkRate::from_engine(self.info?.link.active(self.capabilities?)?)
    }

    /// Returns the best width and the best speed that both this port and `peer` support.
    pub fn best_rate(&self, peer: &Self) -> Option<LinkRate> {
        LinkRate::from_engine(self.supported()?.best_with(peer.supported()?)?)
    }

    /// Says whether the link runs at a lower width or speed than [`Self::best_rate`].
    pub fn is_degraded(&self, peer: &Self) -> bool {
        let rates = self.rate().zip(self.best_rate(peer));
        rates.is_some_and(|(rate, best)| rate.width < best.width || rate.speed < best.speed)
    }

    /// Returns the path to the port's LID and GID on service level 0, if it has a LID.
    pub fn path(&self) -> Option<Path> {
        let gid = self.subnet_prefix.map(|prefix| gid(prefix, self.guid));
        Some(Path { gid, ..Path::new(self.lid?) })
    }

    fn new(node: &NodeInfo, number: u8, route: Option<&Route>) -> Self {
        Self {
            number,
            guid: node.port_guid,
            lid: None,
            route: route.cloned(),
            info: None,
            is_on_switch: node.kind == NodeKind::Switch,
            peer: None,
            can_run_fdr10: can_run_fdr10(node),
            capabilities: None,
            subnet_prefix: None,
        }
    }

    fn supported(&self) -> Option<Modes> {
        Some(self.info?.link.supported(self.capabilities?))
    }

    pub(super) fn apply_end_port(&mut self, end_port: &PortInfo) {
        self.lid = end_port.lid;
        self.capabilities = Some(end_port.capabilities());
        self.subnet_prefix = Some(end_port.subnet_prefix);
    }

    /// Returns the request that tells FDR10 from QDR, if the port needs it.
    pub(super) fn fdr10_request(&self) -> Option<Request> {
        let shows_qdr = self.rate().is_some_and(|rate| rate.speed == Speed::Qdr);
        let route = self.route.as_ref().filter(|_| shows_qdr && self.can_run_fdr10)?;
        let request = Request::new(route, Class::SMP.0, method::GET, MELLANOX_PORT_INFO);
        Some(request.modifier(self.number.into())).filter(|_| self.number != 0)
    }

    /// Takes the outcome of [`Self::fdr10_request`]. A port that lacks the attribute runs at QDR.
    pub(super) fn record_fdr10(&mut self, outcome: Result<Reply>) -> Result<()> {
        let reply = match outcome {
            Err(error) if error.is_unsupported() => return Ok(()),
            outcome => outcome?,
        };
        let data = up_to(reply.data(), IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F, "ExtendedPortInfo")?;
        self.info.iter_mut().for_each(|info| info.link.add_mellanox_info(data));
        Ok(())
    }
}

/// FDR10 came with Mellanox's ConnectX-3 (0x1003) and SwitchX (0xc738), and Bull sells such chips
/// under its own OUI. Other devices are not asked, because each silent port would cost a timeout.
fn can_run_fdr10(node: &NodeInfo) -> bool {
    const MELLANOX: u32 = 0x0002c9;
    const BULL: u32 = 0x00119f;
    matches!(
        (node.vendor_id, node.device_id),
        (MELLANOX, 0x1003..=0x10ff | 0xa2d0..=0xa2ff | 0xc738..) | (BULL, _)
    )
}

/// A port with its node. Its text is the node's description in quotes and the port's number.
#[derive(Clone, Copy, Debug)]
pub struct End<'a> {
    /// The node.
    pub node: &'a Node,
    /// The port.
    pub port: &'a NodePort,
}

impl End<'_> {
    /// Says whether the port has counters, as all have but port 0 of a switch that is not enhanced.
    pub fn has_counters(&self) -> bool {
        self.port.number != 0 || self.node.has_enhanced_port0
    }
}

impl Display for End<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &*self.node.description {
            "" => write!(out, "{:#018x} port {}", self.node.guid, self.port.number),
            name => write!(out, "{name:?} port {}", self.port.number),
        }
    }
}

/// A cable. Its text is like `"leaf1" port 3 <-> "host7" port 1: 1X HDR (could be 4X HDR)`.
#[derive(Clone, Copy, Debug)]
pub struct Link<'a> {
    /// The two ends.
    pub ends: [End<'a>; 2],
}

impl Link<'_> {
    /// Returns the width and the speed, unless neither end gave them.
    pub fn rate(&self) -> Option<LinkRate> {
        self.ends.iter().find_map(|end| end.port.rate())
    }

    /// Returns the best width and the best speed that both ends support.
    pub fn best_rate(&self) -> Option<LinkRate> {
        self.ends[0].port.best_rate(self.ends[1].port)
    }

    /// Says whether the link runs at a lower width or speed than [`Self::best_rate`].
    pub fn is_degraded(&self) -> bool {
        self.ends[0].port.is_degraded(self.ends[1].port)
    }
}

impl Display for Link<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} <-> {}: ", self.ends[0], self.ends[1])?;
        match (self.rate(), self.best_rate().filter(|_| self.is_degraded())) {
            (Some(rate), Some(best)) => write!(out, "{rate} (could be {best})"),
            (Some(rate), None) => write!(out, "{rate}"),
            (None, _) => out.write_str("unknown width and speed"),
        }
    }
}
