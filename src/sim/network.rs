//! A kernel's MAD layer on each device, and the weather between them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::nodes;
use crate::address::PortId;
use crate::error::{Errno, Error, Result};
use crate::port::Port;
use crate::retry::Patience;
use crate::time::{self, MILLISECOND, Micros, Time};
use crate::transport::{Bell, Registration, Transport};
use crate::wire::rmpp::Header;
use crate::wire::{Agent, COMMON_HEADER, Class, Mad, Packet};

pub const VENDOR: Class = Class(0x30);

#[derive(Clone, Copy, Debug)]
pub struct Weather {
    pub loss: f64,
    pub duplication: f64,
    /// Each packet takes from half of this to all of it, so packets overtake each other.
    pub delay: Micros,
    pub signals: f64,
    /// How late the kernel's timeout notices are, if they come at all.
    pub notice_delay: Option<Micros>,
    /// Whether the kernel drops replies that no send waits for. ibsim does not.
    pub filters: bool,
}

impl Weather {
    pub const CALM: Self = Self {
        loss: 0.0,
        duplication: 0.0,
        delay: 500,
        signals: 0.0,
        notice_delay: Some(2000),
        filters: true,
    };

    pub fn any(rng: &mut Rng) -> Self {
        let mut chance = || rng.choice([0.0, 0.0, 0.02, 0.3]).unwrap();
        Self {
            loss: chance(),
            duplication: chance(),
            signals: chance(),
            delay: rng.choice([10, 500, 500, 5000, 150_000]).unwrap(),
            notice_delay: rng
                .choice([Some(0), Some(3000), Some(3000), Some(180_000), None])
                .unwrap(),
            filters: rng.u8(..4) > 0,
        }
    }
}

enum Event {
    Arrival(Packet),
    Timeout(Packet),
}

#[derive(Default)]
struct Kernel {
    agents: i32,
    readable: VecDeque<Packet>,
    /// The sends that wait for a reply, by the key of their timeout.
    waiting: BTreeMap<(u64, u8), VecDeque<(Time, u64)>>,
}

pub struct World {
    pub now: Time,
    pub weather: Weather,
    pub rng: Rng,
    /// Every send's time, destination and MAD, if a test has asked for them.
    pub log: Option<Vec<(Time, u16, Mad)>>,
    /// The LIDs at which something has happened.
    pub stirred: BTreeSet<u16>,
    events: BTreeMap<(Time, u64), (u16, Event)>,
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
    pub fn new(seed: u64, weather: Weather) -> Self {
        let (stirred, events, kernels) = Default::default();
        Self(Arc::new(Mutex::new(World {
            now: Time(1),
            weather,
            rng: Rng::with_seed(seed),
            log: None,
            stirred,
            events,
            serial: 0,
            kernels,
        })))
    }

    /// What the network allocates is not the engine's.
    pub fn with<R>(&self, work: impl FnOnce(&mut World) -> R) -> R {
        let mut result = None;
        allocation_counter::opt_out(|| result = Some(work(&mut self.0.lock().unwrap())));
        result.unwrap()
    }

    pub fn now(&self) -> Time {
        self.with(|world| world.now)
    }

    pub fn port(&self, lid: u16, patience: Patience) -> Arc<Port<Device>> {
        self.with(|world| world.kernels.insert(lid, Kernel::default()));
        let port = Port::new(Device { network: self.clone(), lid }, |_| {});
        for class in [Class::SMP, Class::DIRECTED_SMP, Class::PERFORMANCE, Class::SA, VENDOR] {
            port.register(&Registration { class, rmpp_version: 0, serves: None }).unwrap();
        }
        port.settings.timeout_ms.store(patience.timeout_ms, Relaxed);
        port.settings.tries.store(patience.tries as i32, Relaxed);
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
            Event::Arrival(packet) => self.arrive(lid, packet),
            Event::Timeout(packet) => {
                self.end_wait(lid, &packet.mad, Some(key));
                self.kernel(lid).readable.push_back(packet);
            }
        }
        self.stirred.insert(lid);
        true
    }

    pub fn is_readable(&mut self, lid: u16) -> bool {
        !self.kernel(lid).readable.is_empty()
    }

    /// Makes a packet readable, past all of the kernel's checks.
    pub fn inject(&mut self, lid: u16, packet: Packet) {
        self.kernel(lid).readable.push_back(packet);
    }

    fn kernel(&mut self, lid: u16) -> &mut Kernel {
        self.kernels.get_mut(&lid).unwrap()
    }

    fn schedule(&mut self, delay: Micros, lid: u16, event: Event) -> (Time, u64) {
        self.serial += 1;
        self.events.insert((self.now + delay, self.serial), (lid, event));
        (self.now + delay, self.serial)
    }

    fn transmit(&mut self, from: u16, mut packet: Packet) {
        let to = u16::from_be_bytes(std::mem::replace(
            &mut packet.envelope.route.lid,
            from.to_be_bytes(),
        ));
        for _ in 0..1 + usize::from(self.rng.f64() < self.weather.duplication) {
            if self.rng.f64() >= self.weather.loss {
                let delay = self.rng.u64(self.weather.delay / 2..=self.weather.delay);
                self.schedule(delay, to, Event::Arrival(packet.clone()));
            }
        }
    }

    fn arrive(&mut self, lid: u16, packet: Packet) {
        if !self.kernels.contains_key(&lid) {
            if let Some(mad) = nodes::answer(lid, &packet.mad, &mut self.rng) {
                self.transmit(lid, Packet { mad, ..packet });
            }
            return;
        }
        let is_wanted = !packet.mad.is_response() || self.end_wait(lid, &packet.mad, None);
        if is_wanted || !self.weather.filters || Header::of(&packet.mad).is_some() {
            self.inject(lid, packet);
        }
    }

    /// Ends one send's wait, the oldest unless `which` names it, and says whether there was one.
    fn end_wait(&mut self, lid: u16, mad: &Mad, which: Option<(Time, u64)>) -> bool {
        let (waiting, key) = (&mut self.kernel(lid).waiting, (mad.tid(), mad.class().0));
        let Some(sends) = waiting.get_mut(&key) else { return false };
        let ended = which.unwrap_or(sends[0]);
        sends.retain(|&send| send != ended);
        if sends.is_empty() {
            waiting.remove(&key);
        }
        self.events.remove(&ended);
        true
    }

    fn send(&mut self, lid: u16, mut packet: Packet, timeout_ms: i32) -> Result<()> {
        if !packet.mad.is_response() {
            packet
                .mad
                .set_tid((packet.envelope.agent.0 as u64) << 32 | packet.mad.tid() & 0xffff_ffff);
        }
        let (key, now) = ((packet.mad.tid(), packet.mad.class().0), self.now);
        if self.weather.filters
            && Header::of(&packet.mad).is_none()
            && self.kernel(lid).waiting.contains_key(&key)
        {
            return Err(Error::Send(Errno::EINVAL));
        }
        if let Some(log) = &mut self.log {
            log.push((now, u16::from_be_bytes(packet.envelope.route.lid), packet.mad.clone()));
        }
        if timeout_ms != 0 {
            let mut notice = Packet { len: COMMON_HEADER, ..packet.clone() };
            notice.envelope.status = libc::ETIMEDOUT;
            notice.mad[COMMON_HEADER..].fill(0);
            // A notice that goes missing is one too short to make sense of.
            notice.len = self.weather.notice_delay.map_or(0, |_| notice.len);
            let wait = time::from_timeout(timeout_ms)
                .saturating_add(self.weather.notice_delay.unwrap_or(0));
            let send = self.schedule(wait, lid, Event::Timeout(notice));
            self.kernel(lid).waiting.entry(key).or_default().push_back(send);
        }
        self.transmit(lid, packet);
        Ok(())
    }

    fn receive(&mut self, lid: u16, timeout_ms: i32) -> Result<Option<Packet>> {
        let is_interrupted = timeout_ms != 0 && self.rng.f64() < self.weather.signals;
        let wait = if is_interrupted {
            self.rng.u64(..MILLISECOND)
        } else {
            time::from_timeout(timeout_ms)
        };
        let limit = self.now + wait;
        while !self.is_readable(lid) && self.step(limit) {}
        match self.kernel(lid).readable.pop_front() {
            None if is_interrupted => Err(Error::Interrupted),
            packet => Ok(packet),
        }
    }
}

#[derive(Default)]
pub struct NoOtherThread;

impl Bell for NoOtherThread {
    fn ring(&self) {}

    fn sleep(&self, _: i32) -> Result<()> {
        panic!("the only thread went to sleep")
    }
}

impl Transport for Device {
    type Bell = NoOtherThread;

    fn register(&self, _: &Registration) -> Result<Agent> {
        self.network.with(|world| {
            world.kernel(self.lid).agents += 1;
            Ok(Agent(world.kernel(self.lid).agents))
        })
    }

    fn unregister(&self, _: Agent) {}

    fn subnet_manager(&self) -> Option<PortId> {
        None
    }

    fn send(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()> {
        self.network.with(|world| world.send(self.lid, packet.clone(), timeout_ms))
    }

    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let received = self.network.with(|world| world.receive(self.lid, timeout_ms))?;
        Ok(received.map(|received| *packet = received).is_some())
    }

    fn now(&self) -> Time {
        self.network.now()
    }
}
