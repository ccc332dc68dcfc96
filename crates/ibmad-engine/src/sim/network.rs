//! The virtual clock, the links, and the devices through which ports reach them.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use parking_lot::Mutex;

use super::conditions::Conditions;
use super::kernel::{Kernel, MANAGEMENT_PKEY_INDEX};
use super::layout::{Segment, VENDOR};
use super::nodes;
use super::oracle::Limits;
use super::trace::{Trace, Transmission};
use crate::error::Result;
use crate::memory::Arc;
use crate::port::{Port, Queue};
use crate::proto::queue::Options;
use crate::time::{self, Micros, Time};
use crate::transport::{PortAttributes, ThreadId, Transport, Waker};
use crate::wire::{Agent, Class, Packet, Registration};

/// The LID of the port under test, where there is only one.
pub const LOCAL: u16 = 1;

pub enum Event {
    Arrival(Packet),
    /// The notice for the send with this number.
    Timeout(Packet, u64),
}

/// When an event is due, and a serial number that orders those of one time.
pub type EventKey = (Time, u64);

pub struct World {
    pub now: Time,
    pub conditions: Conditions,
    pub rng: Rng,
    pub trace: Trace,
    /// All that ports have put on the wire, if a test has asked for it.
    pub log: Option<Vec<(Time, Packet)>>,
    /// For how long a port has slept in all. There is one thread, so all ports stood still.
    pub slept: Micros,
    /// The LIDs at which something has happened.
    pub active: BTreeSet<u16>,
    /// The nodes that answer nothing for now.
    pub switched_off: BTreeSet<u16>,
    events: BTreeMap<EventKey, (u16, Event)>,
    serial: u64,
    kernels: BTreeMap<u16, Kernel>,
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<World>>);

pub struct Device {
    network: Network,
    lid: u16,
}

impl Network {
    pub fn new(seed: u64, conditions: Conditions) -> Self {
        let (trace, active, switched_off, events, kernels) = Default::default();
        Self(Arc::new(Mutex::new(World {
            now: Time(1),
            conditions,
            rng: Rng::with_seed(seed),
            trace,
            log: None,
            slept: 0,
            active,
            switched_off,
            events,
            serial: 0,
            kernels,
        })))
    }

    /// Returns a network that keeps a log of all that its ports send.
    pub fn logging(conditions: Conditions) -> Self {
        let network = Self::new(0, conditions);
        network.with(|world| world.log = Some(Vec::new()));
        network
    }

    /// Returns what has gone out since this was last asked.
    pub fn take_log(&self) -> Vec<(Time, Packet)> {
        self.with(|world| world.log.replace(Vec::new())).unwrap()
    }

    /// Works on the world. What is allocated meanwhile does not count as the engine's memory.
    pub fn with<R>(&self, work: impl FnOnce(&mut World) -> R) -> R {
        let mut result = None;
        allocation_counter::opt_out(|| result = Some(work(&mut self.0.lock())));
        result.unwrap()
    }

    pub fn now(&self) -> Time {
        self.with(|world| world.now)
    }

    pub fn port(&self, lid: u16, limits: Limits) -> Arc<Port<Device>> {
        self.port_with_rmpp(lid, limits, 0)
    }

    pub fn queue(&self, limits: Limits, options: Options) -> Queue<Device> {
        let queue = Queue::open(self.port(LOCAL, limits)).unwrap();
        queue.set_options(options);
        queue
    }

    /// Opens a port. With RMPP version 1, the kernel does RMPP for its agents in the classes that
    /// have it.
    pub fn port_with_rmpp(&self, lid: u16, limits: Limits, version: u8) -> Arc<Port<Device>> {
        self.with(|world| world.kernels.insert(lid, Kernel::default()));
        let port = Port::new(Device { network: self.clone(), lid }, |_| {}).unwrap();
        for class in [Class::SMP, Class::DIRECTED_SMP, Class::PERFORMANCE, Class::SA, VENDOR] {
            let rmpp_version = if class.has_rmpp() { version } else { 0 };
            port.register(&Registration::client(class, rmpp_version)).unwrap();
        }
        port.settings.timeout_ms.store(limits.timeout_ms, Relaxed);
        port.settings.tries.store(limits.tries.unwrap_or(0) as i32, Relaxed);
        Arc::new(port)
    }
}

impl World {
    /// Lets the next thing happen, and says whether one did. Otherwise time moves on to `limit`.
    pub fn step(&mut self, limit: Time) -> bool {
        let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= limit) else {
            assert!(limit < Time::NEVER, "waiting for ever");
            self.now = self.now.max(limit);
            return false;
        };
        let (key, (lid, event)) = next.remove_entry();
        self.now = self.now.max(key.0);
        match event {
            Event::Arrival(packet) if self.kernels.contains_key(&lid) => {
                self.on_arrival(lid, packet);
            }
            Event::Arrival(_) if self.switched_off.contains(&lid) => {}
            Event::Arrival(packet) => {
                if let Some(reply) = nodes::answer(lid, &packet, &mut self.rng) {
                    self.transmit(lid, reply);
                }
            }
            Event::Timeout(notice, send) => self.on_timeout(lid, key, notice, send),
        }
        self.active.insert(lid);
        true
    }

    pub fn kernel(&mut self, lid: u16) -> &mut Kernel {
        self.kernels.get_mut(&lid).unwrap()
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn schedule(&mut self, delay: Micros, lid: u16, event: Event) -> EventKey {
        let key = (self.now + delay, self.next_serial());
        self.events.insert(key, (lid, event));
        key
    }

    pub fn cancel(&mut self, event: EventKey) {
        self.events.remove(&event);
    }

    /// Puts a packet on the wire, which loses, delays or duplicates it.
    pub fn transmit(&mut self, from: u16, mut packet: Packet) {
        let to = u16::from_be_bytes(packet.header.route.lid);
        packet.header.route.lid = from.to_be_bytes();
        let Conditions { loss, duplication, delay, .. } = self.conditions;
        let mut arrivals = Vec::new();
        for _ in 0..1 + usize::from(self.rng.f64() < duplication) {
            if self.rng.f64() >= loss {
                let delay = self.rng.u64(delay / 2..=delay);
                arrivals.push(self.schedule(delay, to, Event::Arrival(packet.clone())).0);
            }
        }
        let is_from_client = self.trace.transfers.contains_key(&from);
        if let Some(all) = self.trace.transfers.get_mut(if is_from_client { &from } else { &to }) {
            let (tid, segment) = (packet.mad.tid() as u32, Segment::of(&packet.mad));
            all.push(Transmission { sent: self.now, is_from_client, tid, segment, arrivals });
        }
    }
}

impl Device {
    /// Says whether `poll` would find the device readable.
    pub fn has_unread(&self) -> bool {
        self.network.with(|world| !world.kernel(self.lid).readable.is_empty())
    }
}

impl Queue<Device> {
    pub fn set_options(&self, wanted: Options) {
        let change = |options: &mut Options| {
            *options = wanted;
            Ok(())
        };
        self.configure(change).unwrap();
    }
}

#[derive(Default)]
pub struct NoOtherThread;

impl Waker for NoOtherThread {
    fn count(&self) -> u32 {
        0
    }

    fn wake_all(&self) {}
}

impl Transport for Device {
    type Waker = NoOtherThread;

    fn register(&self, registration: &Registration) -> Result<Agent> {
        self.network.with(|world| world.register(self.lid, registration))
    }

    fn unregister(&self, agent: Agent) {
        self.network.with(|world| world.kernel(self.lid).unregister(agent));
    }

    fn attributes(&self) -> Option<PortAttributes> {
        let is_omni_path = self.network.with(|world| world.conditions.is_omni_path);
        let index = if is_omni_path { MANAGEMENT_PKEY_INDEX } else { 0 };
        Some(PortAttributes { full_pkey_index: Some(index), ..PortAttributes::default() })
    }

    fn send(&self, packet: &mut Packet) -> Result<()> {
        self.network.with(|world| world.send(self.lid, packet))
    }

    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let Some(received) = self.network.with(|world| world.receive(self.lid, timeout_ms))? else {
            return Ok(false);
        };
        // The copy is the engine's memory, and the original the network's.
        packet.clone_from(&received);
        allocation_counter::opt_out(|| drop(received));
        Ok(true)
    }

    fn sleep(&self, _: &NoOtherThread, _: u32, timeout_ms: i32) -> Result<()> {
        self.network.with(|world| {
            let span = time::from_timeout(timeout_ms);
            let limit = world.now + span;
            while world.step(limit) {}
            world.slept += span;
        });
        Ok(())
    }

    fn now(&self) -> Time {
        self.network.now()
    }

    fn thread(&self) -> ThreadId {
        ThreadId(1)
    }
}
