//! Decides what happens at each interval: opening the device again, a discovery, and the sweep.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use ibmad::{
    DiscoveryOptions, ErrorKind, Port, PortInfo, PortOptions, PortState, PortStatus, Route, Source,
};

use crate::fabric::{self, Sweeper};
use crate::files::{self, NameMap};
use crate::inventory::{Failure, Inventory};
use crate::metrics::{Health, Snapshot};
use crate::options::Options;

/// After a discovery, one that is not due by the clock waits this many times as long as that one
/// took. A link that keeps flapping then cannot keep the fabric busy with discoveries.
const REST_AFTER_DISCOVERY: u32 = 5;
/// A silent SA costs three timeouts, so it is not asked for paths again in each sweep.
const SA_RETRY: Duration = Duration::from_secs(60);
/// Sweeps wait for a discovery, so one that meets very many silent nodes ends with what it has
/// found.
const MAX_DISCOVERY_TIME: Duration = Duration::from_secs(300);
/// Asking for paths gets as long as a sweep does, but at least this.
const MIN_PATHS_TIME: Duration = Duration::from_secs(3);

/// An open port. It is replaced when the adapter has been reset.
struct Connection {
    port: Port,
    sweeper: Sweeper,
}

impl Connection {
    fn open(port_options: &PortOptions, options: &Options) -> ibmad::Result<Connection> {
        let port = Port::open(port_options)?;
        Ok(Connection { sweeper: Sweeper::new(&port, options.sweep_timeout)?, port })
    }
}

pub struct Monitor<'a> {
    options: &'a Options,
    port_options: PortOptions,
    connection: Option<Connection>,
    inventory: Inventory,
    names: NameMap,
    health: Health,
    /// When the latest discovery ended, and how long it took.
    last_discovery: Option<(Instant, Duration)>,
    /// Whether a discovery has got past our own node since our port last became active.
    has_found_fabric: bool,
    has_walked: bool,
    wants_discovery: bool,
    service_levels_due: Option<Instant>,
    subnet_manager: Option<u16>,
    /// The trouble that was last logged on each subject, so that lasting trouble is logged once.
    troubles: HashMap<&'static str, String>,
}

impl<'a> Monitor<'a> {
    /// Reads the files and opens the port. Trouble with either ends the program only here.
    pub fn start(options: &'a Options) -> Result<Monitor<'a>> {
        let listed = options.topology_file.as_deref().map(files::read_topology).transpose()?;
        let names = options.name_map_file.as_deref().map(files::read_name_map).transpose()?;
        let mut port_options = PortOptions::default();
        port_options.m_key =
            options.m_key_file.as_deref().map_or(Ok(options.m_key), files::read_m_key)?;
        port_options.pkey_index = options.pkey_index;
        port_options.timeout = options.discovery_timeout;
        (port_options.device, port_options.number) = (options.device.clone(), options.port);
        let connection =
            Connection::open(&port_options, options).context("cannot open the port")?;
        // After a reset, the default could be another adapter, on another fabric.
        let (device, number) = (connection.port.device().to_owned(), connection.port.number());
        (port_options.device, port_options.number) = (Some(device.clone()), Some(number));
        Ok(Monitor {
            options,
            port_options,
            connection: Some(connection),
            inventory: Inventory::from_file(listed.unwrap_or_default(), Instant::now()),
            names: names.unwrap_or_default(),
            health: Health { device, local_port: number, ..Health::default() },
            last_discovery: None,
            has_found_fabric: false,
            has_walked: false,
            wants_discovery: false,
            service_levels_due: None,
            subnet_manager: None,
            troubles: HashMap::new(),
        })
    }

    /// Sweeps the fabric. Only a single sweep can fail: a daemon reports its trouble in the
    /// metrics.
    pub fn next_snapshot(&mut self) -> Result<Snapshot> {
        self.health.sweep_duration = Duration::ZERO;
        self.health.cancelled_requests = self.options.deadline.map(|_| 0);
        self.health.unverified_ports = 0;
        let outcome = self.use_connection();
        if let Err(error) = &outcome {
            anyhow::ensure!(self.options.interval.is_some(), "{error:#}");
            self.give_up(Failure::DeviceGone, true);
        }
        self.report(
            "device",
            outcome.err().map(|error| format!("{error:#}; trying to open it again")),
        );
        self.health.sweep_end = Some(SystemTime::now());
        Ok(Snapshot::new(&self.inventory, &self.names, self.health.clone(), self.options.groups))
    }

    /// Makes one round on the port, opening it first if need be. After an error, the port is
    /// closed.
    fn use_connection(&mut self) -> Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                Connection::open(&self.port_options, self.options).context("the device is gone")?
            }
        };
        let outcome = self.round(&mut connection);
        // The port counts from when it was opened. Prometheus takes a drop for a restart.
        let statistics = connection.port.statistics();
        (self.health.retries, self.health.timeouts) = (statistics.retries, statistics.timeouts);
        outcome?;
        self.connection = Some(connection);
        Ok(())
    }

    fn round(&mut self, connection: &mut Connection) -> Result<()> {
        let status = self.local_status(&connection.port).context("the device is gone")?;
        let is_active = status.state == PortState::Active;
        let name = format!("port {} of {}", self.health.local_port, self.health.device);
        self.report(
            "port",
            (!is_active).then(|| format!("{name} is {}, so no counter can be read", status.state)),
        );
        if self.last_discovery.is_none() || (is_active && self.is_discovery_due()) {
            self.discover(connection)?;
        }
        if !is_active {
            self.give_up(Failure::LocalPortDown, status.state == PortState::Down);
            return Ok(());
        }
        (self.health.is_local_port_active, self.health.is_cut_off) = (true, false);
        self.update_service_levels(&connection.port, &status);
        self.sweep(connection, &status);
        let is_gone =
            self.inventory.ports.values().any(|known| known.failure == Some(Failure::DeviceGone));
        anyhow::ensure!(!is_gone, "the device is gone");

        if self.options.interval.is_some() {
            let findings = fabric::look_again(&connection.port, &mut self.inventory);
            self.wants_discovery |= findings.needs_discovery;
            if findings.has_changed {
                self.service_levels_due = Some(Instant::now());
            }
            self.inventory.forget_missing(Instant::now());
        }
        Ok(())
    }

    /// Asks the port itself for its state where that is possible, because the kernel's copy can lag
    /// behind.
    fn local_status(&self, port: &Port) -> ibmad::Result<PortStatus> {
        let mut status = port.status()?;
        if port.can_send_smps() && (self.has_walked || !self.health.is_local_port_active) {
            match port.get::<PortInfo>(&Route::local().into()) {
                Ok(info) => (status.state, status.lid) = (info.state, info.lid),
                Err(error) if error.kind() == ErrorKind::DeviceGone => return Err(error),
                Err(_) => {}
            }
        }
        Ok(status)
    }

    /// Reports every port as failed, because our own cannot be used.
    fn give_up(&mut self, failure: Failure, is_cut_off: bool) {
        self.inventory.fail_all(failure);
        (self.health.is_local_port_active, self.health.is_cut_off) = (false, is_cut_off);
        self.health.is_discovery_complete = false;
        // Anything may change while we cannot see it.
        self.has_found_fabric = false;
    }

    fn is_discovery_due(&self) -> bool {
        let Some((end, duration)) = self.last_discovery else { return true };
        let is_rested = end.elapsed() >= duration * REST_AFTER_DISCOVERY;
        let is_due = |period| end.elapsed() >= period || (self.wants_discovery && is_rested);
        self.options.rediscover.is_some_and(is_due) || (!self.has_found_fabric && is_rested)
    }

    fn discover(&mut self, connection: &mut Connection) -> Result<()> {
        if let (Some(path), Some(_)) = (&self.options.name_map_file, self.last_discovery) {
            let outcome = files::read_name_map(path).map(|names| self.names = names);
            self.report(
                "names",
                outcome.err().map(|error| format!("{error:#}; keeping the names that it had")),
            );
        }
        let start = Instant::now();
        let mut limits = DiscoveryOptions::default();
        limits.deadline = Some(start + MAX_DISCOVERY_TIME);
        let outcome = connection.port.discover_with(&limits);
        self.last_discovery = Some((Instant::now(), start.elapsed()));

        self.service_levels_due = Some(Instant::now());
        self.health.discovery = Some((SystemTime::now(), start.elapsed()));
        self.health.is_discovery_complete =
            outcome.as_ref().is_ok_and(|fabric| fabric.is_complete());
        let has_found = outcome.as_ref().is_ok_and(|fabric| fabric.nodes().len() > 1);
        self.has_found_fabric |= has_found;
        self.wants_discovery = !has_found;
        self.has_walked =
            has_found && outcome.as_ref().is_ok_and(|fabric| fabric.source() == Source::Walk);

        let trouble = match &outcome {
            Ok(fabric) => {
                self.inventory.merge_discovery(fabric.into(), Instant::now());
                let problems = fabric.problems();
                problems.first().map(|first| {
                    format!(
                        "discovery is incomplete; the first of {} problems: {first}",
                        problems.len()
                    )
                })
            }
            Err(error) if self.options.interval.is_none() && self.inventory.ports.is_empty() => {
                anyhow::bail!("cannot discover the fabric: {error}")
            }
            Err(error) => {
                self.inventory.merge_discovery(Default::default(), Instant::now());
                Some(format!("cannot discover the fabric: {error}"))
            }
        };
        self.report("discovery", trouble);
        let is_from_sa = outcome.is_ok_and(|fabric| fabric.source() == Source::Sa);
        self.report(
            "source",
            is_from_sa.then(|| {
                "SMPs cannot be sent or go unanswered, so the topology is the SA's".into()
            }),
        );
        connection.sweeper.note_discovery(self.has_walked, self.options.interval.is_some());
        Ok(())
    }

    fn update_service_levels(&mut self, port: &Port, status: &PortStatus) {
        let manager = port.subnet_manager().ok().map(|path| path.lid);
        let is_new_manager = std::mem::replace(&mut self.subnet_manager, manager) != manager;
        if is_new_manager || self.service_levels_due.is_some_and(|due| due <= Instant::now()) {
            let deadline =
                self.options.deadline.map(|deadline| Instant::now() + deadline.max(MIN_PATHS_TIME));
            let outcome = fabric::learn_service_levels(port, status, &mut self.inventory, deadline);
            self.service_levels_due = outcome.is_err().then(|| Instant::now() + SA_RETRY);
            let cause = |error| {
                format!(
                    "the SA gives no paths, so the known service levels stay, or else 0: {error}"
                )
            };
            self.report("paths", outcome.err().map(cause));
        }
    }

    fn sweep(&mut self, connection: &mut Connection, status: &PortStatus) {
        let start = Instant::now();
        let deadline = self.options.deadline.map(|deadline| start + deadline);
        let summary = connection.sweeper.sweep(&mut self.inventory, status.gid, deadline);
        self.health.sweep_duration = start.elapsed();
        self.health.cancelled_requests = deadline.map(|_| summary.cancelled_requests);
        self.health.unverified_ports = summary.unverified_ports;
        self.wants_discovery |= summary.needs_discovery || summary.lids_have_changed;
        if summary.lids_have_changed {
            self.service_levels_due = Some(Instant::now());
        }

        let risk = "neither an SMP nor the SA can tell who has some LIDs, so nodes that change theirs may be mistaken for each other";
        self.report("identity", (summary.unverified_ports > 0).then(|| risk.into()));
        let mut others = self
            .inventory
            .ports
            .values()
            .filter(|known| Some(known.port.id) != self.inventory.local)
            .peekable();
        let is_all_silent =
            others.peek().is_some() && others.all(|known| known.failure == Some(Failure::Timeout));
        let hint = "no other node answers for its counters; if management is on another partition, give its index with -Y";
        self.report("counters", is_all_silent.then(|| hint.into()));
    }

    /// Logs the trouble on a subject, unless it is the same as last time.
    fn report(&mut self, subject: &'static str, trouble: Option<String>) {
        match trouble {
            Some(trouble) if self.troubles.get(subject) != Some(&trouble) => {
                crate::log(&trouble);
                self.troubles.insert(subject, trouble);
            }
            Some(_) => {}
            None => drop(self.troubles.remove(subject)),
        }
    }
}
