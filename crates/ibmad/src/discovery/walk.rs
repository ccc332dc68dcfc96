//! The walk by directed routes, as a state machine that takes outcomes and gives requests.
//!
//! Each new node is read. Every port of a switch that turns out to be up is then probed for the
//! NodeInfo behind it, unless a probe has already arrived there from the other side. At the end
//! the probes' findings become links, as far as they agree with each other.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use super::fabric::PortIndex;
use super::schedule::{Probe, Read, Schedule};
use super::{Fabric, MOST_NODES, MOST_PORTS, Node, NodePort, ProblemKind, Source};
use crate::{
    Error, ErrorKind, NodeDescription, NodeInfo, NodeKind, PortInfo, Reply, Request, Result, Route,
    SwitchInfo,
};

/// A switch is given up after this many reads in a row have timed out. Otherwise each of up to 254
/// ports would cost its own timeouts.
const MOST_TIMEOUTS_IN_A_ROW: u8 = 4;

/// Tells the walk what a request was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// The NodeInfo of the local node.
    Start,
    Read(usize, Read),
    Probe(Probe),
}

/// What the walk notes about a node, beyond what goes into the result.
#[derive(Default)]
struct Visit {
    /// The port whose probe found the node. The local node has none.
    found_from: Option<PortIndex>,
    /// Whether all the node's ports have been read.
    is_read: bool,
    /// How many probes from this node are scheduled or in flight.
    open_probes: u16,
    timeouts_in_a_row: u8,
    /// How many checks of the switch's identity are scheduled or in flight.
    open_checks: u8,
    /// Whether its route has led to it again, with no probe or other check still open.
    is_confirmed: bool,
    /// Nothing more is sent to a lost node, or through it.
    is_lost: bool,
    /// Its route has led to another node, so what was seen through it is in doubt.
    is_replaced: bool,
    /// Another switch seems to have its GUID, so each of its links is probed from its own side too.
    is_ambiguous: bool,
}

pub(super) struct Walk {
    fabric: Fabric,
    /// The index is the node's in the fabric.
    visits: Vec<Visit>,
    by_guid: HashMap<u64, usize>,
    port_count: usize,
    schedule: Schedule,
    window: usize,
    in_flight: usize,
    has_started: bool,
    is_too_large: bool,
    /// Probes are quick until nothing but the failed ones is left.
    probes_are_quick: bool,
    /// The ports that a probe has left by.
    probed: HashSet<PortIndex>,
    /// The ports whose quick probe has failed, until the second has ended.
    silent_so_far: BTreeMap<PortIndex, Error>,
    /// For each port that a probe has arrived at, the port that the first such probe left by.
    arrivals: HashMap<PortIndex, PortIndex>,
    /// Where each answered probe left and arrived, in the order of the answers.
    crossings: Vec<(PortIndex, PortIndex)>,
}

impl Walk {
    /// The walk keeps at most `window` requests in flight.
    pub fn new(window: usize) -> Self {
        Self {
            fabric: Fabric::new(Source::Walk),
            visits: Vec::new(),
            by_guid: HashMap::new(),
            port_count: 0,
            schedule: Schedule::default(),
            window,
            in_flight: 0,
            has_started: false,
            is_too_large: false,
            probes_are_quick: true,
            probed: HashSet::new(),
            silent_so_far: BTreeMap::new(),
            arrivals: HashMap::new(),
            crossings: Vec::new(),
        }
    }

    /// Returns a request to send now. The walk is over when there is none and none is in flight.
    pub fn poll_request(&mut self, now: Instant) -> Option<(Step, Request)> {
        if self.in_flight >= self.window || self.is_too_large {
            return None;
        }
        let next = match std::mem::replace(&mut self.has_started, true) {
            false => (Step::Start, Request::get::<NodeInfo>(Route::local())),
            true => self.next_request(now)?,
        };
        self.in_flight += 1;
        Some(next)
    }

    /// Returns when [`Self::poll_request`] may have a request even if no outcome has come.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.schedule.next_timeout().filter(|_| self.in_flight < self.window && !self.is_too_large)
    }

    /// Fails if the walk cannot go on: the local node does not answer, or the device has failed.
    pub fn handle_outcome(&mut self, step: Step, outcome: Result<Reply>) -> Result<()> {
        self.in_flight -= 1;
        match (step, outcome) {
            (_, Err(error)) if error.kind() == ErrorKind::DeviceGone => return Err(error),
            (Step::Start, outcome) => {
                let info = node_info(outcome, true)?;
                let node = self.add_node(&info, &Route::local(), None);
                let port = if info.kind == NodeKind::Switch { 0 } else { info.local_port };
                self.fabric.local = Some(PortIndex { node, port });
            }
            (Step::Read(node, read), outcome) => {
                self.handle_read(node, read, outcome);
                self.end_read(node);
            }
            (Step::Probe(Probe { from, is_quick: true }), Err(error)) => {
                self.silent_so_far.insert(from, error);
                self.probed.remove(&from);
                self.schedule.postpone_probe(from);
                self.suspect_route(from.node);
            }
            (Step::Probe(Probe { from, .. }), outcome) => {
                self.handle_probe(from, outcome);
                self.end_probe(from);
            }
        }
        Ok(())
    }

    /// Ends the walk early, with what it has found.
    pub fn stop(mut self) -> Fabric {
        for (from, error) in std::mem::take(&mut self.silent_so_far) {
            if !self.arrivals.contains_key(&from) {
                self.fabric.report_port(ProblemKind::SilentPeer, from, Some(error));
            }
        }
        self.fabric.report(ProblemKind::Stopped);
        self.finish()
    }

    pub fn finish(mut self) -> Fabric {
        self.forget_replaced_switches();
        self.fabric.nodes.iter_mut().for_each(Node::apply_end_ports);
        self.connect_ports();
        if let Some(local) = self.fabric.local.filter(|&at| at.port != 0 && self.fabric.is_down(at))
        {
            self.fabric.report_port(ProblemKind::LocalPortDown, local, None);
        }
        self.fabric.describe_problems();
        self.fabric
    }

    /// Probes go first, because they find the work that keeps the window full.
    fn next_request(&mut self, now: Instant) -> Option<(Step, Request)> {
        loop {
            if let Some(from) = self.schedule.next_probe(now) {
                let probe = Probe { from, is_quick: self.probes_are_quick };
                match self.probe_request(from) {
                    Some(request) => return Some((Step::Probe(probe), request)),
                    None => self.end_probe(from),
                }
            } else if let Some((node, read)) = self.schedule.next_read() {
                match self.read_request(node, read) {
                    Some(request) => return Some((Step::Read(node, read), request)),
                    None => self.end_read(node),
                }
            } else if self.in_flight == 0 && self.schedule.resume_postponed() {
                self.probes_are_quick = false;
            } else {
                return None;
            }
        }
    }

    fn read_request(&mut self, index: usize, read: Read) -> Option<Request> {
        if self.is_cut_off(index) {
            return None;
        }
        let node = &self.fabric.nodes[index];
        let port = match read {
            Read::PortInfo(number) | Read::Fdr10(number) => node.port(number)?,
            _ => node.ports.first()?,
        };
        let route = port.route.as_ref()?;
        match read {
            Read::Description => Some(Request::get::<NodeDescription>(route)),
            Read::SwitchInfo => Some(Request::get::<SwitchInfo>(route)),
            Read::PortInfo(number) => Some(Request::get::<PortInfo>(route).modifier(number.into())),
            Read::Fdr10(_) => port.fdr10_request(),
            Read::Identity => Some(Request::get::<NodeInfo>(route)),
        }
    }

    fn probe_request(&mut self, from: PortIndex) -> Option<Request> {
        let is_known = self.arrivals.contains_key(&from) && !self.visits[from.node].is_ambiguous;
        if is_known || self.is_cut_off(from.node) || !self.probed.insert(from) {
            return None;
        }
        let route = self.route_through(from);
        if route.is_none() {
            self.fabric.report_port(ProblemKind::TooFar, from, None);
        }
        route.map(Request::get::<NodeInfo>)
    }

    fn route_through(&self, from: PortIndex) -> Option<Route> {
        self.fabric.port(from)?.route.as_ref()?.through(from.port)
    }

    fn add_node(&mut self, info: &NodeInfo, route: &Route, found_from: Option<PortIndex>) -> usize {
        let (index, node) = (self.fabric.nodes.len(), Node::new(info, Some(route)));
        self.schedule.add_node(node.is_switch());
        self.schedule.add_read(index, Read::Description);
        if node.is_switch() {
            self.schedule.add_read(index, Read::SwitchInfo);
        }
        for port in &node.ports {
            self.schedule.add_read(index, Read::PortInfo(port.number));
        }
        self.port_count += node.ports.len();
        self.by_guid.insert(node.guid, index);
        self.visits.push(Visit { found_from, ..Visit::default() });
        self.fabric.nodes.push(node);
        index
    }

    fn handle_read(&mut self, node: usize, read: Read, outcome: Result<Reply>) {
        let Err(error) = self.record(node, read, outcome) else {
            self.visits[node].timeouts_in_a_row = 0;
            return;
        };
        let (visit, timed_out) = (&mut self.visits[node], error.kind() == ErrorKind::Timeout);
        visit.is_replaced |= error.kind() == ErrorKind::Changed;
        if visit.is_lost {
            return;
        }
        visit.timeouts_in_a_row += u8::from(timed_out);
        visit.is_lost = visit.is_replaced
            || (timed_out && read == Read::Identity)
            || visit.timeouts_in_a_row >= MOST_TIMEOUTS_IN_A_ROW;
        let kind = if visit.is_replaced { ProblemKind::Changed } else { ProblemKind::Unanswered };
        // The fault may lie earlier on the route, and would then cost every node behind it
        // timeouts.
        if let Some(earlier) = visit.found_from.filter(|_| timed_out || visit.is_replaced) {
            self.suspect_route(earlier.node);
        }
        match read {
            Read::PortInfo(port) | Read::Fdr10(port) => {
                self.fabric.report_port(kind, PortIndex { node, port }, Some(error))
            }
            _ => self.fabric.report_node(kind, node, Some(error)),
        }
    }

    fn record(&mut self, index: usize, read: Read, outcome: Result<Reply>) -> Result<()> {
        let node = &mut self.fabric.nodes[index];
        match read {
            Read::Description => node.description = outcome?.parse::<NodeDescription>()?.0,
            Read::SwitchInfo => {
                node.has_enhanced_port0 = outcome?.parse::<SwitchInfo>()?.has_enhanced_port0
            }
            Read::PortInfo(port) => {
                self.record_port_info(PortIndex { node: index, port }, outcome?.parse()?)
            }
            Read::Fdr10(port) => {
                let port = self.fabric.port_mut(PortIndex { node: index, port });
                port.map_or(Ok(()), |port| port.record_fdr10(outcome))?
            }
            Read::Identity => {
                let visit = &mut self.visits[index];
                visit.open_checks -= 1;
                let found = outcome?.parse::<NodeInfo>()?.guid;
                if found != node.guid {
                    let message = format!("its route now leads to {found:#018x}");
                    return Err(Error::new(ErrorKind::Changed, message));
                }
                visit.is_confirmed =
                    visit.is_read && visit.open_probes == 0 && visit.open_checks == 0;
            }
        }
        Ok(())
    }

    fn record_port_info(&mut self, at: PortIndex, info: PortInfo) {
        let Some(port) = self.fabric.port_mut(at) else { return };
        port.info = Some(info);
        if !port.is_on_switch {
            port.apply_end_port(&info);
            self.schedule.add_read(at.node, Read::Fdr10(at.port));
        } else if !port.is_up() && self.arrivals.contains_key(&at) {
            self.distrust(at.node);
        }
        self.schedule_probe(at);
    }

    /// The speed of a switch's ports depends on port 0, so it is known only after all first reads.
    fn end_read(&mut self, index: usize) {
        self.schedule.end_read(index);
        if self.schedule.has_reads(index)
            || std::mem::replace(&mut self.visits[index].is_read, true)
        {
            return;
        }
        let node = &mut self.fabric.nodes[index];
        if node.is_switch() {
            node.apply_end_ports();
            for port in node.ports.iter().filter(|port| port.fdr10_request().is_some()) {
                self.schedule.add_read(index, Read::Fdr10(port.number));
            }
        }
        self.check_identity_if_done(index);
    }

    /// Only switches forward SMPs, but the local adapter sends them out of its own port.
    fn schedule_probe(&mut self, from: PortIndex) {
        let is_exit = self.fabric.nodes[from.node].is_switch() || self.fabric.local == Some(from);
        if is_exit && from.port != 0 && self.fabric.port(from).is_some_and(NodePort::is_up) {
            self.schedule.add_probe(from);
            self.visits[from.node].open_probes += 1;
            self.visits[from.node].is_confirmed = false;
        }
    }

    fn handle_probe(&mut self, from: PortIndex, outcome: Result<Reply>) {
        let info = match node_info(outcome, false) {
            Ok(info) => info,
            Err(error) => {
                self.suspect_route(from.node);
                return self.fabric.report_port(ProblemKind::SilentPeer, from, Some(error));
            }
        };
        let Some(route) = self.route_through(from).filter(|_| !self.is_too_large) else { return };
        if self.fabric.nodes.len() >= MOST_NODES || self.port_count >= MOST_PORTS {
            self.is_too_large = true;
            return self.fabric.report(ProblemKind::TooLarge);
        }
        let node = match self.by_guid.get(&info.guid) {
            None => self.add_node(&info, &route, Some(from)),
            Some(&known) if !self.fabric.nodes[known].matches(&info) => {
                self.distrust(known);
                return self.fabric.report_port(ProblemKind::DuplicateGuid, from, None);
            }
            Some(&known) => {
                if self.fabric.nodes[known].add_port(&info, Some(&route)) {
                    self.port_count += 1;
                    self.schedule.add_read(known, Read::PortInfo(info.local_port));
                }
                known
            }
        };
        let to = PortIndex { node, port: info.local_port };
        // A probe back along a known link is expected to arrive at a port that has been probed.
        let is_way_back = self.arrivals.get(&from) == Some(&to);
        let is_taken = *self.arrivals.entry(to).or_insert(from) != from
            || (self.probed.contains(&to) && !is_way_back);
        if is_taken || node == from.node || self.fabric.is_down(to) {
            self.distrust(node);
        }
        self.crossings.push((from, to));
    }

    fn end_probe(&mut self, from: PortIndex) {
        self.schedule.end_probe(from);
        self.silent_so_far.remove(&from);
        self.visits[from.node].open_probes -= 1;
        self.check_identity_if_done(from.node);
    }

    /// After its last read and probe, a switch is asked whether its route still leads to it.
    fn check_identity_if_done(&mut self, node: usize) {
        if self.visits[node].is_read && self.visits[node].open_probes == 0 {
            self.check_identity(node);
        }
    }

    /// Checks a switch after a request through it has failed, unless a check is under way.
    fn suspect_route(&mut self, node: usize) {
        if self.visits[node].open_checks == 0 {
            self.check_identity(node);
        }
    }

    fn check_identity(&mut self, node: usize) {
        if self.fabric.nodes[node].is_switch() {
            self.visits[node].open_checks += 1;
            self.schedule.add_read(node, Read::Identity);
        }
    }

    /// Notes that a probe has arrived where it should not have, at a node with this one's GUID.
    fn distrust(&mut self, node: usize) {
        let visit = &mut self.visits[node];
        if self.fabric.nodes[node].is_switch() && !visit.is_ambiguous {
            visit.is_ambiguous = true;
            for port in 1..=self.fabric.nodes[node].port_count {
                self.schedule_probe(PortIndex { node, port });
            }
        }
    }

    /// Says whether the node is lost or lies behind a lost one, and reports the latter once.
    fn is_cut_off(&mut self, node: usize) -> bool {
        let earlier = |&node: &usize| self.visits[node].found_from.map(|from| from.node);
        let lost = std::iter::successors(Some(node), earlier).find(|&it| self.visits[it].is_lost);
        if lost.is_some_and(|lost| lost != node) {
            self.visits[node].is_lost = true;
            let error = Error::new(ErrorKind::Unreachable, "a switch on its route was lost");
            self.fabric.report_node(ProblemKind::Unanswered, node, Some(error));
        }
        lost.is_some()
    }

    /// Drops what was read from a switch whose route has changed, or may have changed before it
    /// could be checked, since any of that may have come from another switch.
    fn forget_replaced_switches(&mut self) {
        // A node is found after the one before it on its route, so one pass reaches all of a route.
        let mut is_behind_change = vec![false; self.visits.len()];
        for (index, visit) in self.visits.iter_mut().enumerate() {
            is_behind_change[index] = visit.is_replaced
                || visit.found_from.is_some_and(|from| is_behind_change[from.node]);
            let node = &mut self.fabric.nodes[index];
            visit.is_replaced |= is_behind_change[index] && node.is_switch() && !visit.is_confirmed;
            if visit.is_replaced {
                node.forget_attributes();
            }
        }
    }

    /// Makes a link of each crossing that nothing contradicts.
    fn connect_ports(&mut self) {
        let seen_from: HashMap<_, _> = self.crossings.iter().copied().collect();
        for &(from, to) in &self.crossings {
            if self.visits[from.node].is_replaced {
                continue;
            }
            let visit = &self.visits[to.node];
            let is_confirmed = match seen_from.get(&to).filter(|_| !visit.is_replaced) {
                // A port that seems linked to itself leads to the same port of a namesake.
                Some(&back) => back == from && to != from,
                None => !visit.is_ambiguous || visit.found_from == Some(from),
            };
            if self.fabric.is_down(to) && (is_confirmed || !visit.is_ambiguous) {
                self.fabric.report_port(ProblemKind::Changed, from, None);
            } else if !is_confirmed || self.fabric.has_other_peer(from, to) {
                self.fabric.report_port(ProblemKind::DuplicateGuid, from, None);
            } else {
                self.fabric.connect(from, to);
            }
        }
    }
}

/// Refuses a NodeInfo that names a port which the node cannot have been reached at.
fn node_info(outcome: Result<Reply>, is_local: bool) -> Result<NodeInfo> {
    let info: NodeInfo = outcome?.parse()?;
    let lowest = if is_local && info.kind == NodeKind::Switch { 0 } else { 1 };
    if (lowest..=info.port_count).contains(&info.local_port) && info.local_port != u8::MAX {
        return Ok(info);
    }
    let NodeInfo { guid, local_port, port_count, .. } = info;
    let message = format!("{guid:#018x} answered from port {local_port} of its {port_count}");
    Err(Error::new(ErrorKind::Malformed, message))
}
