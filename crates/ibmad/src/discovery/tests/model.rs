//! A fabric in memory that answers SMPs, and a loop that runs a walk on it in simulated time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::discovery::QUICK_TIMEOUT;
use crate::discovery::schedule::Probe;
use crate::discovery::walk::{Step, Walk};
use crate::{Address, Error, ErrorKind, Fabric, Reply, Request, Result};

pub const ADAPTER: u8 = 1;
pub const SWITCH: u8 = 2;
pub const ROUTER: u8 = 3;
pub const WINDOW: usize = 8;
pub const ROUND_TRIP: Duration = Duration::from_millis(1);
pub const ALL_TRIES: Duration = Duration::from_secs(3);

/// The index of a node, and a port number.
pub type At = (usize, u8);
/// The node GUID and the port number of both ends, the lower end first.
pub type Cable = [(u64, u8); 2];

#[derive(Clone)]
pub struct ModelNode {
    pub kind: u8,
    pub guid: u64,
    /// The index is the port number.
    pub peers: Vec<Option<At>>,
    pub has_lid: bool,
    pub has_enhanced_port0: bool,
    pub is_hung: bool,
}

/// The walk starts at port 1 of node 0, or at its port 0 if it is a switch.
#[derive(Clone, Default)]
pub struct Model {
    pub nodes: Vec<ModelNode>,
}

/// What the fabric saw of a walk.
#[derive(Default)]
pub struct Traffic {
    pub requests: usize,
    pub time: Duration,
    /// The most requests that one live node had to answer at once.
    pub most_at_one_node: usize,
    /// How often a NodeInfo was sent over each cable by a route that was new.
    pub crossings: HashMap<Cable, usize>,
}

impl Model {
    pub fn add(&mut self, kind: u8, port_count: u8) -> usize {
        self.nodes.push(ModelNode {
            kind,
            guid: 0x1000 * (self.nodes.len() as u64 + 1),
            peers: vec![None; usize::from(port_count) + 1],
            has_lid: true,
            has_enhanced_port0: false,
            is_hung: false,
        });
        self.nodes.len() - 1
    }

    pub fn peer(&self, (node, port): At) -> Option<At> {
        *self.nodes[node].peers.get(usize::from(port))?
    }

    pub fn plug(&mut self, a: At, b: At) {
        self.nodes[a.0].peers[usize::from(a.1)] = Some(b);
        self.nodes[b.0].peers[usize::from(b.1)] = Some(a);
    }

    pub fn unplug(&mut self, at: At) {
        for (node, port) in self.peer(at).into_iter().chain([at]) {
            self.nodes[node].peers[usize::from(port)] = None;
        }
    }

    pub fn ports(&self, node: usize) -> impl Iterator<Item = At> + use<> {
        (1..self.nodes[node].peers.len()).map(move |port| (node, port as u8))
    }

    /// Cables the lowest free port of each node, if both have one.
    pub fn connect(&mut self, a: usize, b: usize) {
        let free = |node| self.ports(node).filter(|&at| self.peer(at).is_none());
        let ends = free(a).next().and_then(|from| Some((from, free(b).find(|&to| to != from)?)));
        ends.into_iter().for_each(|(from, to)| self.plug(from, to));
    }

    /// Makes 576 hosts under 24 leaves, each with two cables to each of 12 spines.
    pub fn fat_tree() -> Self {
        let mut model = Self::default();
        let hosts: Vec<_> = (0..576).map(|_| model.add(ADAPTER, 1)).collect();
        let spines: Vec<_> = (0..12).map(|_| model.add(SWITCH, 48)).collect();
        for rack in hosts.chunks(24) {
            let leaf = model.add(SWITCH, 48);
            rack.iter().for_each(|&host| model.connect(leaf, host));
            (0..24).for_each(|uplink| model.connect(leaf, spines[uplink / 2]));
        }
        model
    }

    /// Makes a fabric with rings, parallel cables, routers, adapters with two ports, nodes without
    /// a LID, and sometimes parts that cannot be reached.
    pub fn random(rng: &mut Rng) -> Self {
        let mut model = Self::default();
        let starts_on_switch = rng.u8(..5) == 0;
        model.add(if starts_on_switch { SWITCH } else { ADAPTER }, 2);
        let mut switches = Vec::new();
        for _ in 0..rng.usize(1..12) {
            let switch = model.add(SWITCH, *rng.choice(&[4, 8, 8, 36, 254]).unwrap());
            model.nodes[switch].has_enhanced_port0 = rng.bool();
            model.connect(rng.choice(&switches).copied().unwrap_or(0), switch);
            switches.push(switch);
        }
        for _ in 0..rng.usize(..20) {
            let node = model.add(*rng.choice(&[ADAPTER, ADAPTER, ROUTER]).unwrap(), rng.u8(1..=2));
            model.nodes[node].has_lid = rng.u8(..8) != 0;
            for _ in 0..rng.u8(1..=2) {
                model.connect(node, *rng.choice(&switches).unwrap());
            }
        }
        for _ in 0..rng.usize(..12) {
            let [a, b] = [(); 2].map(|()| rng.usize(..=switches.len()));
            if a != b {
                model.connect(a, b);
            }
        }
        model
    }

    pub fn cable(&self, a: At, b: At) -> Cable {
        let mut ends = [a, b].map(|(node, port)| (self.nodes[node].guid, port));
        ends.sort();
        ends
    }

    pub fn all_cables(&self) -> BTreeSet<Cable> {
        let ports = (0..self.nodes.len()).flat_map(|node| self.ports(node));
        ports.filter_map(|at| Some(self.cable(at, self.peer(at)?))).collect()
    }

    /// Returns the cables that SMPs can cross to a live node, and the ports with a hung one behind.
    pub fn reachable(&self) -> (BTreeSet<Cable>, BTreeSet<(u64, u8)>) {
        let (mut cables, mut silent, mut seen) = (BTreeSet::new(), BTreeSet::new(), vec![0]);
        let mut exits: Vec<_> = self.ports(0).collect();
        exits.retain(|at| at.1 == 1 || self.nodes[0].kind == SWITCH);
        while let Some(from) = exits.pop() {
            let Some(to) = self.peer(from) else { continue };
            if self.nodes[to.0].is_hung {
                silent.insert((self.nodes[from.0].guid, from.1));
                continue;
            }
            cables.insert(self.cable(from, to));
            if self.nodes[to.0].kind == SWITCH && !seen.contains(&to.0) {
                seen.push(to.0);
                exits.extend(self.ports(to.0));
            }
        }
        (cables, silent)
    }

    /// Each port has four LIDs, as with an LMC of 2.
    pub fn lid(&self, (node, port): At) -> Option<u16> {
        let end_port = if self.nodes[node].kind == SWITCH { 0 } else { port };
        self.nodes[node].has_lid.then(|| 4 * (4 * node as u16 + u16::from(end_port) + 1))
    }

    pub fn node_info(&self, (index, port): At) -> [u8; 64] {
        let (node, mut data) = (&self.nodes[index], [0; 64]);
        let port_guid = node.guid + if node.kind == SWITCH { 0 } else { port.into() };
        (data[2], data[3], data[36]) = (node.kind, (node.peers.len() - 1) as u8, port);
        data[12..20].copy_from_slice(&node.guid.to_be_bytes());
        data[20..28].copy_from_slice(&port_guid.to_be_bytes());
        data
    }

    /// Every link is 4X HDR, which on a switch only the capabilities of port 0 tell from QDR.
    pub fn port_info(&self, at: At) -> [u8; 64] {
        let mut data = [0; 64];
        if at.1 == 0 || self.nodes[at.0].kind != SWITCH {
            data[16..18].copy_from_slice(&self.lid(at).unwrap_or(0xffff).to_be_bytes());
            (data[22], data[34]) = (0x40, 2);
        }
        (data[30], data[31], data[35], data[62]) = (3, 2, 0x40, 0x47);
        data[32] = if at.1 == 0 || self.peer(at).is_some() { 0x74 } else { 0x71 };
        data
    }

    pub fn switch_info(&self, node: usize) -> [u8; 64] {
        let mut data = [0; 64];
        data[16] = u8::from(self.nodes[node].has_enhanced_port0) << 3;
        data
    }

    fn follow(&self, hops: &[u8]) -> Option<At> {
        let start = (0, u8::from(self.nodes[0].kind != SWITCH));
        hops.iter().enumerate().try_fold(start, |(node, arrival), (hop, &port)| {
            let forwards = self.nodes[node].kind == SWITCH || (hop == 0 && port == arrival);
            self.peer((node, port)).filter(|to| forwards && !self.nodes[to.0].is_hung)
        })
    }

    fn answer(&self, at: At, request: &Request) -> [u8; 64] {
        match request.attribute {
            0x10 => std::array::from_fn(|index| *b"node".get(index).unwrap_or(&0)),
            0x11 => self.node_info(at),
            0x12 => self.switch_info(at.0),
            0x15 => self.port_info((at.0, request.modifier as u8)),
            _ => panic!("the walk sent {request}"),
        }
    }

    pub fn walk(&self) -> (Fabric, Traffic) {
        self.clone().walk_while(Duration::ZERO, |_, _, _| {}).unwrap()
    }

    /// Replies are late by up to `jitter`. `interfere` gets each request's number and its answer,
    /// and may change that or the fabric.
    pub fn walk_while(
        &mut self,
        jitter: Duration,
        mut interfere: impl FnMut(&mut Self, usize, &mut Option<[u8; 64]>),
    ) -> Result<(Fabric, Traffic)> {
        let (mut walk, mut traffic, mut rng) =
            (Walk::new(WINDOW), Traffic::default(), Rng::with_seed(1));
        let (began, mut routes) = (Instant::now(), BTreeSet::new());
        let mut in_flight = BTreeMap::new();
        loop {
            while let Some((step, request)) = walk.poll_request(began + traffic.time) {
                let Address::Route(route) = &request.to else { panic!("the walk sent {request}") };
                let at = self.follow(route.hops());
                let mut answer = at.map(|at| self.answer(at, &request));
                let crossed =
                    at.filter(|_| !route.hops().is_empty() && routes.insert(route.hops().to_vec()));
                if let Some(to) = crossed {
                    *traffic
                        .crossings
                        .entry(self.cable(to, self.peer(to).unwrap()))
                        .or_default() += 1;
                }
                interfere(self, traffic.requests, &mut answer);
                let is_quick = matches!(step, Step::Probe(Probe { is_quick: true, .. }));
                let timeout = if is_quick { QUICK_TIMEOUT } else { ALL_TRIES };
                let round_trip = ROUND_TRIP + jitter.mul_f32(rng.f32());
                answer.take_if(|_| round_trip > timeout);
                let delay = answer.map_or(timeout, |_| round_trip);
                let node = at.map(|at| at.0);
                in_flight.insert((traffic.time + delay, traffic.requests), (step, node, answer));
                traffic.requests += 1;
                let load = in_flight.values().filter(|it| node.is_some() && it.1 == node).count();
                traffic.most_at_one_node = traffic.most_at_one_node.max(load);
                assert!(in_flight.len() <= WINDOW);
            }
            let Some(next) = in_flight.first_entry() else { return Ok((walk.finish(), traffic)) };
            let timeout = walk.poll_timeout().map(|timeout| timeout - began);
            if let Some(timeout) = timeout.filter(|&timeout| timeout < next.key().0) {
                assert!(timeout > traffic.time, "the driver would spin");
                traffic.time = timeout;
                continue;
            }
            let ((due, _), (step, _, answer)) = next.remove_entry();
            traffic.time = due;
            let reply = answer.map(|data| Reply::with_data(&data));
            walk.handle_outcome(
                step,
                reply.ok_or_else(|| Error::new(ErrorKind::Timeout, "no answer")),
            )?;
        }
    }
}
