//! One sweep: the counters of every port, through one queue. Each reply leads to the next requests:
//!
//! ```text
//! for each LID    ClassPortInfo, unless it is known from an earlier sweep
//! for each port   PortCountersExtended, and PortCounters for what that lacks
//! for each LID    the check of who has it, once it has answered, so that no SMP goes to a dead node
//! ```

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::time::{Duration, Instant};

use ibmad::{
    Counter, CounterCapabilities, Counters, ErrorKind, NodeInfo, NodeKind, NodeRecord, Path, Port,
    PortInfo, Query, Queue, Reply, Request, Result, Route,
};

use super::identity::{AgentId, Means};
use super::{next_before, path_to, queue_with_timeout};
use crate::inventory::{Failure, Inventory, KnownPort, Routes};
use crate::topology::LinkState;

/// What a request asks. The numbers are indexes into the sweep's agents and ports.
#[derive(Clone, Copy, Debug)]
enum Tag {
    Capabilities { agent: usize },
    Counters { agent: usize, port: usize },
    NodeByLid { agent: usize },
    NodeByRoute { agent: usize },
    LidByRoute { agent: usize },
    SharedLid { agent: usize },
    Probe,
    NodeRecords,
}

/// Whether the counters from an agent's LID are that agent's.
#[derive(Clone, Copy, PartialEq)]
enum Identity {
    /// The LID has not answered yet.
    Unasked,
    Checking,
    /// No SMP could tell. Unless the SA can, the LID is trusted.
    Unverified,
    Confirmed,
    Wrong,
}

struct Agent {
    id: AgentId,
    path: Path,
    route: Option<Route>,
    ports: Range<usize>,
    is_local: bool,
    /// Whether this is the first sweep, and discovery has just found the agent at this LID.
    is_fresh: bool,
    identity: Identity,
}

#[derive(Default)]
pub struct Summary {
    pub cancelled_requests: usize,
    pub unverified_ports: usize,
    /// An unknown node has answered, or a route has failed.
    pub needs_discovery: bool,
    pub lids_have_changed: bool,
}

/// What lasts from one sweep to the next. The queue remembers dead nodes and redirections.
pub struct Sweeper {
    port: Port,
    queue: Queue<Tag>,
    means: Means,
    /// Only the first sweep trusts what discovery has just found, which makes a single sweep fast.
    is_first: bool,
}

impl Sweeper {
    pub fn new(port: &Port, timeout: Duration) -> Result<Sweeper> {
        let queue = queue_with_timeout(port, timeout)?;
        Ok(Sweeper { port: port.clone(), queue, means: Means::default(), is_first: true })
    }

    pub fn note_discovery(&mut self, has_walked: bool, will_sweep_again: bool) {
        self.means.reset(has_walked, will_sweep_again);
    }

    /// Gives each port of the inventory its counters, or the reason why it has none.
    pub fn sweep(
        &mut self,
        inventory: &mut Inventory,
        local_gid: Ipv6Addr,
        deadline: Option<Instant>,
    ) -> Summary {
        inventory.fail_all(Failure::Deadline);
        let mut summary = Summary::default();
        let mut moves = self.pass(inventory, local_gid, deadline, &mut summary, |_| true);
        self.is_first = false;
        moves.retain(|id, &mut lid| {
            let known = inventory.find(id.guid, id.port_guid);
            summary.needs_discovery |= known.is_none();
            known.is_some_and(|known| known.port.lid != Some(lid))
        });
        // The ports that have turned out to have another LID are read there at once.
        if !moves.is_empty() {
            summary.lids_have_changed = true;
            for (id, &lid) in &moves {
                inventory.set_lid(id.guid, id.port_guid, Some(lid));
            }
            self.pass(inventory, local_gid, deadline, &mut summary, |id| moves.contains_key(&id));
        }
        self.means.end_sweep();
        summary
    }

    /// Reads the chosen agents, and returns the true LIDs of those that were found at another than
    /// expected.
    fn pass(
        &mut self,
        inventory: &mut Inventory,
        local_gid: Ipv6Addr,
        deadline: Option<Instant>,
        summary: &mut Summary,
        is_chosen: impl Fn(AgentId) -> bool,
    ) -> HashMap<AgentId, u16> {
        let (agents, left_out) = self.plan(inventory, local_gid, is_chosen);
        let ports = inventory.ports.values_mut().collect();
        let mut pass =
            Pass { sweeper: self, agents, ports, moves: HashMap::new(), summary, is_ending: false };
        for (ports, failure) in left_out {
            pass.fail(ports, failure);
        }
        pass.run(deadline);
        pass.moves
    }

    /// Groups the ports by agent. It also returns the ports that cannot be asked, with the reason.
    fn plan(
        &self,
        inventory: &Inventory,
        local_gid: Ipv6Addr,
        is_chosen: impl Fn(AgentId) -> bool,
    ) -> (Vec<Agent>, Vec<(Range<usize>, Failure)>) {
        let id_of = |known: &KnownPort| AgentId {
            guid: known.port.id.guid,
            port_guid: known.port.port_guid,
        };
        let routes = Routes::new(inventory);
        let ports: Vec<&KnownPort> = inventory.ports.values().collect();
        let (mut agents, mut left_out, mut end) = (Vec::new(), Vec::new(), 0);
        for group in ports.chunk_by(|a, b| id_of(a) == id_of(b)) {
            let ports = end..end + group.len();
            end = ports.end;
            // A port that is missing from a switch which discovery has found may have an outdated
            // LID.
            let seen = group.iter().find(|known| known.port.state == LinkState::Up);
            let known = seen.unwrap_or(&group[0]);
            match path_to(known, local_gid) {
                _ if !is_chosen(id_of(known)) => {}
                None => left_out.push((ports, Failure::NoLid)),
                Some(path) => {
                    let was_walked = seen
                        .and_then(|seen| seen.port.discovered.as_ref())
                        .is_some_and(|port| port.route.is_some());
                    agents.push(Agent {
                        id: id_of(known),
                        path,
                        route: routes.to(inventory, known).filter(|_| was_walked),
                        ports,
                        is_local: inventory
                            .local
                            .is_some_and(|local| local.guid == known.port.id.guid),
                        is_fresh: self.is_first && seen.is_some(),
                        identity: Identity::Unasked,
                    });
                }
            }
        }
        (agents, left_out)
    }
}

struct Pass<'a> {
    sweeper: &'a mut Sweeper,
    agents: Vec<Agent>,
    ports: Vec<&'a mut KnownPort>,
    moves: HashMap<AgentId, u16>,
    summary: &'a mut Summary,
    /// The deadline has passed, and nothing more is sent.
    is_ending: bool,
}

impl Pass<'_> {
    fn run(&mut self, deadline: Option<Instant>) {
        for agent in 0..self.agents.len() {
            match self.ports[self.agents[agent].ports.start].capabilities {
                Some(capabilities) => self.ask_counters(agent, capabilities),
                None => self.ask(
                    Request::get::<CounterCapabilities>(self.agents[agent].path),
                    Tag::Capabilities { agent },
                ),
            }
        }
        self.take_replies(deadline);
        if !self.is_ending && self.agents.iter().any(|agent| agent.identity == Identity::Unverified)
        {
            if let Ok(sa) = self.sweeper.port.subnet_manager() {
                self.ask(Request::table(sa, &Query::<NodeRecord>::all()), Tag::NodeRecords);
                self.take_replies(deadline);
            }
        }
        self.check_shared_lids();
        self.take_replies(deadline);
        self.conclude();
    }

    fn ask(&mut self, request: Request, tag: Tag) {
        if !self.is_ending {
            self.sweeper.queue.submit(request, tag);
        }
    }

    fn take_replies(&mut self, deadline: Option<Instant>) {
        while let Some((tag, outcome)) = next_before(&mut self.sweeper.queue, deadline) {
            self.on_outcome(tag, outcome);
        }
        if self.sweeper.queue.pending() > 0 {
            self.is_ending = true;
            self.summary.cancelled_requests += self.sweeper.queue.cancel();
            while let Some((tag, outcome)) = self.sweeper.queue.next() {
                self.on_outcome(tag, outcome);
            }
        }
    }

    fn on_outcome(&mut self, tag: Tag, outcome: Result<Reply>) {
        match tag {
            Tag::Capabilities { agent } => match outcome.and_then(|reply| reply.parse()) {
                Ok(capabilities) => self.ask_counters(agent, capabilities),
                Err(error) if error.is_unsupported() => {
                    self.ask_counters(agent, CounterCapabilities::default())
                }
                Err(error) => self.fail(self.agents[agent].ports.clone(), (&error).into()),
            },
            Tag::Counters { agent, port } => self.on_counters(agent, port, outcome),
            Tag::NodeByLid { agent } => {
                self.on_node_by_lid(agent, outcome.and_then(|reply| reply.parse()))
            }
            Tag::NodeByRoute { agent } => {
                self.on_node_by_route(agent, outcome.and_then(|reply| reply.parse()))
            }
            Tag::LidByRoute { agent } => {
                self.on_lid_by_route(agent, outcome.and_then(|reply| reply.parse()))
            }
            Tag::SharedLid { agent } => {
                if let Ok(owner) = outcome.and_then(|reply| reply.parse()) {
                    self.on_owner(agent, &owner);
                }
            }
            Tag::Probe => self.sweeper.means.by_lid.note(outcome.is_ok()),
            Tag::NodeRecords => {
                self.on_node_records(&outcome.and_then(|reply| reply.records()).unwrap_or_default())
            }
        }
    }

    fn ask_counters(&mut self, agent: usize, capabilities: CounterCapabilities) {
        for port in self.agents[agent].ports.clone() {
            let known = &mut self.ports[port];
            known.capabilities = Some(capabilities);
            known.counters = Some(Counters::new(capabilities));
            known.failure = Some(Failure::Deadline);
            self.ask_next_counters(agent, port);
        }
    }

    fn ask_next_counters(&mut self, agent: usize, port: usize) {
        let known = &mut self.ports[port];
        match known.counters.as_ref().and_then(|counters| {
            counters.next_request(self.agents[agent].path, known.port.id.number)
        }) {
            Some(request) => self.ask(request, Tag::Counters { agent, port }),
            None => known.failure = None,
        }
    }

    fn on_counters(&mut self, agent: usize, port: usize, outcome: Result<Reply>) {
        if outcome.is_ok() && self.agents[agent].identity == Identity::Unasked {
            self.check_identity(agent);
        }
        let known = &mut self.ports[port];
        match known.counters.as_mut().expect("they were asked for").record(outcome) {
            Ok(()) => self.ask_next_counters(agent, port),
            Err(error) => known.failure = Some((&error).into()),
        }
    }

    fn check_identity(&mut self, index: usize) {
        let agent = &mut self.agents[index];
        let by_lid = Request::get::<NodeInfo>(Path::new(agent.path.lid));
        agent.identity = if agent.is_fresh { Identity::Confirmed } else { Identity::Checking };
        let (id, is_fresh) = (agent.id, agent.is_fresh);
        // Our own node may answer an SMP by LID that would not cross the fabric.
        if !agent.is_local && self.sweeper.means.take_probe() {
            self.ask(by_lid.clone(), Tag::Probe);
        }
        if is_fresh {
            return;
        }
        if self.sweeper.means.by_lid.works && !self.sweeper.means.silent_by_lid.contains(&id) {
            self.ask(by_lid, Tag::NodeByLid { agent: index });
        } else {
            self.check_by_route(index);
        }
    }

    fn check_by_route(&mut self, agent: usize) {
        match self.agents[agent].route.as_ref().filter(|_| self.sweeper.means.by_route.works) {
            Some(route) => self.ask(Request::get::<NodeInfo>(route), Tag::NodeByRoute { agent }),
            None => self.agents[agent].identity = Identity::Unverified,
        }
    }

    /// A port can still hold a LID that the subnet manager has given to another, and then both
    /// confirm it. Only an SMP by LID shows where the switches deliver, so without its answer
    /// neither port gets the counters.
    fn check_shared_lids(&mut self) {
        let mut holders: Vec<(u16, usize)> = (self.agents.iter().enumerate())
            .filter(|(_, agent)| agent.identity == Identity::Confirmed)
            .map(|(index, agent)| (agent.path.lid, index))
            .collect();
        holders.sort_unstable();
        let shared = holders.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
        for &(lid, agent) in shared.flatten() {
            self.agents[agent].identity = Identity::Wrong;
            self.ask(Request::get::<NodeInfo>(Path::new(lid)), Tag::SharedLid { agent });
        }
    }

    fn on_node_by_lid(&mut self, agent: usize, outcome: Result<NodeInfo>) {
        self.sweeper.means.by_lid.note(outcome.is_ok());
        match outcome {
            Ok(owner) => self.on_owner(agent, &owner),
            Err(error) if error.kind() == ErrorKind::Cancelled => {}
            Err(_) => {
                self.sweeper.means.silent_by_lid.insert(self.agents[agent].id);
                self.check_by_route(agent);
            }
        }
    }

    fn on_node_by_route(&mut self, index: usize, outcome: Result<NodeInfo>) {
        self.sweeper.means.by_route.note(outcome.is_ok());
        let agent = &mut self.agents[index];
        match (outcome, &agent.route) {
            (Ok(info), Some(route)) if agent.id.is(&info) => {
                // A switch has its LID in port 0.
                let number = if info.kind == NodeKind::Switch { 0 } else { info.local_port };
                let request = Request::get::<PortInfo>(route).modifier(number.into());
                self.ask(request, Tag::LidByRoute { agent: index });
            }
            (Ok(_), _) => {
                agent.identity = Identity::Wrong;
                self.summary.needs_discovery = true;
            }
            (Err(error), _) => self.on_route_failure(index, &error),
        }
    }

    fn on_lid_by_route(&mut self, index: usize, outcome: Result<PortInfo>) {
        let agent = &mut self.agents[index];
        match outcome {
            Ok(info) if info.lid == Some(agent.path.lid) => agent.identity = Identity::Confirmed,
            Ok(info) => {
                agent.identity = Identity::Wrong;
                self.moves.extend(info.lid.map(|lid| (agent.id, lid)));
            }
            Err(error) => self.on_route_failure(index, &error),
        }
    }

    fn on_route_failure(&mut self, agent: usize, error: &ibmad::Error) {
        if error.kind() != ErrorKind::Cancelled {
            self.agents[agent].identity = Identity::Unverified;
            self.summary.needs_discovery = true;
        }
    }

    fn on_node_records(&mut self, records: &[NodeRecord]) {
        let owners: HashMap<u16, &NodeInfo> =
            records.iter().map(|record| (record.lid, &record.info)).collect();
        for agent in 0..self.agents.len() {
            if let (Identity::Unverified, Some(owner)) =
                (self.agents[agent].identity, owners.get(&self.agents[agent].path.lid))
            {
                self.on_owner(agent, owner);
            }
        }
    }

    /// Takes note of who really has an agent's LID.
    fn on_owner(&mut self, agent: usize, owner: &NodeInfo) {
        let agent = &mut self.agents[agent];
        if agent.id.is(owner) {
            agent.identity = Identity::Confirmed;
        } else {
            agent.identity = Identity::Wrong;
            self.moves
                .insert(AgentId { guid: owner.guid, port_guid: owner.port_guid }, agent.path.lid);
        }
    }

    fn fail(&mut self, ports: Range<usize>, failure: Failure) {
        for known in &mut self.ports[ports] {
            (known.counters, known.failure, known.capabilities) = (None, Some(failure), None);
        }
    }

    /// Drops the counters that may be another port's, and notes what the others say about their
    /// links.
    fn conclude(&mut self) {
        let confirmed = self.agents.iter().filter(|agent| agent.identity == Identity::Confirmed);
        let owners: HashMap<u16, AgentId> =
            confirmed.map(|agent| (agent.path.lid, agent.id)).collect();
        let now = Instant::now();
        for agent in std::mem::take(&mut self.agents) {
            match agent.identity {
                Identity::Wrong => self.fail(agent.ports, Failure::LidChanged),
                Identity::Unverified if owners.contains_key(&agent.path.lid) => {
                    self.fail(agent.ports, Failure::LidChanged)
                }
                Identity::Checking => self.fail(agent.ports, Failure::Deadline),
                identity => {
                    self.summary.unverified_ports +=
                        if identity == Identity::Unverified { agent.ports.len() } else { 0 };
                    self.ports[agent.ports].iter_mut().for_each(|known| accept(known, now));
                }
            }
        }
    }
}

fn accept(known: &mut KnownPort, now: Instant) {
    known.counters.take_if(|counters| counters.iter().next().is_none());
    let Some(counters) = &known.counters else {
        // The node may come back with other firmware.
        known.capabilities = None;
        known.failure.get_or_insert(Failure::Refused);
        return;
    };
    known.last_seen = now;
    if let Some(downed) = counters.get(Counter::LinkDowned) {
        // A counter that has stopped at its maximum can no longer show that the link went down.
        let has_changed = known.link_downed.is_some_and(|before| before != downed.value);
        if has_changed || downed.is_saturated() {
            known.last_flap = Some(now);
        }
        known.link_downed = Some(downed.value);
    }
}
