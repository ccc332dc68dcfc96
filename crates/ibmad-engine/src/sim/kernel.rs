//! The MAD layer under one port: agents, the sends that wait for a reply, and what can be read.
//! The comments name the functions of Linux's `mad.c` and `user_mad.c` that it imitates.

use std::collections::{BTreeMap, VecDeque};

use super::conditions::MadLayer;
use super::layout::{self, DATA, Layout, Segment};
use super::network::{Event, EventKey, World};
use super::nodes;
use super::reassembly::Reassembly;
use super::trace::Step;
use crate::error::{Errno, Error, Result};
use crate::time::{self, MILLISECOND, Micros, Time};
use crate::wire::{Agent, Class, Mad, Packet, Registration};

/// Where an Omni-Path port has the management partition.
pub const MANAGEMENT_PKEY_INDEX: u16 = 2;
/// How long after `write` a send completes, on the newer kernel.
const COMPLETION_DELAY: Micros = 1500;
/// A timeout notice has only the common header.
const NOTICE_LEN: usize = 24;

/// A TID and a class, by which the kernel matches a reply to a send (`ib_find_send_mad`).
type Match = (u64, u8);

pub struct Readable {
    pub packet: Packet,
    pub since: Time,
    /// For a timeout notice, the number of its send.
    notice_of: Option<u64>,
}

struct Registered {
    registration: Registration,
    /// How many of its sends count against its quota, and those that wait for that to fall.
    outstanding: usize,
    backlog: VecDeque<(Packet, u64)>,
}

/// A send that waits for a reply.
struct Wait {
    timeout: EventKey,
    counts_against: Option<Agent>,
}

#[derive(Default)]
pub struct Kernel {
    agents: BTreeMap<i32, Registered>,
    registrations: i32,
    pub readable: VecDeque<Readable>,
    waiting: BTreeMap<Match, VecDeque<Wait>>,
    /// When the sends with no timeout complete. A response's key has its destination.
    incomplete: BTreeMap<(Match, Option<u16>), Time>,
    reassemblies: BTreeMap<Match, Reassembly>,
}

fn match_of(mad: &Mad) -> Match {
    (mad.tid(), mad.class().0)
}

fn lid_of(packet: &Packet) -> u16 {
    u16::from_be_bytes(packet.header.route.lid)
}

fn completion_key(packet: &Packet) -> (Match, Option<u16>) {
    (match_of(&packet.mad), packet.mad.is_response().then(|| lid_of(packet)))
}

impl Readable {
    pub fn step(&self, mad_layer: MadLayer) -> Step {
        let mad = &self.packet.mad;
        match (self.notice_of, mad_layer) {
            (Some(send), MadLayer::Ibsim) => Step::Bounce { send },
            (Some(send), _) => Step::Notice { send },
            (None, _) => Step::Reply {
                since: self.since,
                tid: mad.tid() as u32,
                status: u16::from_be_bytes([mad[4], mad[5]]),
                data: layout::data_of(&self.packet).to_vec(),
            },
        }
    }
}

impl Kernel {
    pub fn unregister(&mut self, agent: Agent) {
        assert!(self.agents.remove(&agent.0).is_some(), "there is no {agent:?}");
    }

    fn agent(&mut self, agent: Agent) -> &mut Registered {
        self.agents.get_mut(&agent.0).expect("the agent is registered")
    }

    /// Says whether the kernel does RMPP for an agent, as `ib_mad_kernel_rmpp_agent` does.
    fn does_rmpp_for(&self, agent: Agent) -> bool {
        let registration = self.agents.get(&agent.0).map(|agent| agent.registration);
        registration.is_some_and(|it| it.rmpp_version == 1 && !it.user_rmpp)
    }

    /// Says whether an earlier send still holds this packet's TID, as `is_duplicate` does.
    fn is_duplicate(&mut self, packet: &Packet, now: Time) -> bool {
        let key = match_of(&packet.mad);
        let backlog = &self.agent(packet.header.agent).backlog;
        let is_pending = backlog.iter().any(|send| match_of(&send.0.mad) == key)
            || self.waiting.contains_key(&key);
        (is_pending && !packet.mad.is_response())
            || self.incomplete.get(&completion_key(packet)).is_some_and(|&end| now < end)
    }

    fn serves(&self, request: &Mad) -> bool {
        self.agents.values().map(|agent| agent.registration).any(|it| {
            it.class == request.class() && it.serves.is_some_and(|it| it.has_method(request[3]))
        })
    }
}

impl World {
    pub fn register(&mut self, lid: u16, &registration: &Registration) -> Result<Agent> {
        if registration.user_rmpp && self.conditions.mad_layer == MadLayer::Ibsim {
            return Err(Error::Device(Errno::EINVAL));
        }
        let kernel = self.kernel(lid);
        kernel.registrations += 1;
        let agent = Registered { registration, outstanding: 0, backlog: VecDeque::new() };
        kernel.agents.insert(kernel.registrations, agent);
        Ok(Agent(kernel.registrations))
    }

    /// Takes a packet from the library or refuses it, as `ib_umad_write` does.
    pub fn send(&mut self, lid: u16, packet: &Packet) -> Result<()> {
        let (mut packet, now) = (self.taken_in(packet), self.now);
        let (agent, timeout_ms) = (packet.header.agent, packet.header.timeout_ms);
        let (to, number, tid) = (lid_of(&packet), packet.mad.modifier(), packet.mad.tid() as u32);
        if packet.mad.class() == Class::DIRECTED_SMP && packet.mad[7] == 0 {
            nodes::answer_locally(&mut packet.mad, self.conditions.is_omni_path);
            self.inject(lid, packet);
            return Ok(());
        }
        if self.conditions.mad_layer != MadLayer::Ibsim {
            if Segment::of(&packet.mad).is_some() {
                let would_segment = self.kernel(lid).does_rmpp_for(agent);
                assert!(!would_segment, "the kernel would make a transfer of this segment");
            } else if self.kernel(lid).is_duplicate(&packet, now) {
                self.trace.note(number, now, Step::Refused { tid });
                return Err(Error::Send(Errno::EINVAL));
            }
        }

        let (send, rivals) = (self.next_serial(), self.trace.under_way(Layout::of(&packet.mad)));
        if let Some(record) = self.trace.record(number) {
            assert_eq!(layout::data_of(&packet), record.question, "request {number} was changed");
        }
        self.trace.note(number, now, Step::Sent { send, lid: to, tid, timeout_ms, rivals });
        match self.quota_for(lid, &packet) {
            Some(quota) if self.kernel(lid).agent(agent).outstanding == quota => {
                self.kernel(lid).agent(agent).backlog.push_back((packet, send));
            }
            _ => self.let_out(lid, packet, send),
        }
        Ok(())
    }

    /// Checks a packet's length, and returns the kernel's copy, in which a request's TID has the
    /// agent's number in its upper half.
    fn taken_in(&self, packet: &Packet) -> Packet {
        let (mut bytes, header) = (layout::bytes_of(packet).to_vec(), packet.header);
        if Layout::of(&bytes).is_omni_path {
            assert!(self.conditions.is_omni_path && (36..=2048).contains(&bytes.len()));
            assert_eq!(bytes.len() % 8, 0, "an Omni-Path MAD is not padded");
            assert_eq!({ header.route.pkey_index }, MANAGEMENT_PKEY_INDEX);
        } else {
            assert_eq!(bytes.len(), 256);
        }
        if !packet.mad.is_response() {
            bytes[8..12].copy_from_slice(&header.agent.0.to_be_bytes());
        }
        Packet { header, ..layout::packet_of(header.route, &bytes) }
    }

    /// Returns the quota that a send counts against, if any, as `is_solicited_fc_mad` and
    /// `get_sol_fc_max_outstanding` do.
    fn quota_for(&mut self, lid: u16, packet: &Packet) -> Option<usize> {
        let has_rmpp = self.kernel(lid).agent(packet.header.agent).registration.rmpp_version != 0;
        let counts = self.conditions.mad_layer == MadLayer::LinuxWithQuota
            && packet.header.timeout_ms != 0
            && !(has_rmpp && Segment::of(&packet.mad).is_some());
        match packet.mad[1] {
            0x03 if counts => Some(16),
            0x01 | 0x81 if counts => Some(128),
            _ => None,
        }
    }

    fn let_out(&mut self, lid: u16, packet: Packet, send: u64) {
        let (now, agent, timeout_ms) = (self.now, packet.header.agent, packet.header.timeout_ms);
        self.trace.note(packet.mad.modifier(), now, Step::OnWire { send });
        if let Some(log) = &mut self.log {
            log.push((now, packet.clone()));
        }
        let notice = |bytes: &[u8]| {
            let mut notice = layout::packet_of(packet.header.route, bytes);
            notice.header.status = libc::ETIMEDOUT;
            Event::Timeout(notice, send)
        };
        match self.conditions.mad_layer {
            MadLayer::Ibsim if nodes::is_dead(lid_of(&packet)) => {
                self.schedule(1, lid, notice(&packet.mad));
                return;
            }
            MadLayer::Linux | MadLayer::LinuxWithQuota if timeout_ms != 0 => {
                let wait = time::from_timeout(timeout_ms)
                    .saturating_add(self.conditions.notice_delay.unwrap_or(0));
                let timeout = self.schedule(wait, lid, notice(&packet.mad[..NOTICE_LEN]));
                let counts_against = self.quota_for(lid, &packet).map(|_| agent);
                let kernel = self.kernel(lid);
                kernel.agent(agent).outstanding += usize::from(counts_against.is_some());
                let waits = kernel.waiting.entry(match_of(&packet.mad)).or_default();
                waits.push_back(Wait { timeout, counts_against });
            }
            MadLayer::LinuxWithQuota => {
                self.kernel(lid).incomplete.insert(completion_key(&packet), now + COMPLETION_DELAY);
            }
            _ => {}
        }
        self.transmit(lid, packet);
    }

    pub fn receive(&mut self, lid: u16, timeout_ms: i32) -> Result<Option<Packet>> {
        let is_interrupted = timeout_ms != 0 && self.rng.f64() < self.conditions.signals;
        let wait = match is_interrupted {
            true => self.rng.u64(..MILLISECOND),
            false => time::from_timeout(timeout_ms),
        };
        self.await_packet(lid, self.now + wait);
        let Some(readable) = self.kernel(lid).readable.pop_front() else {
            return if is_interrupted { Err(Error::Interrupted) } else { Ok(None) };
        };
        let step = readable.step(self.conditions.mad_layer);
        self.trace.note(readable.packet.mad.modifier(), self.now, step);
        Ok(Some(readable.packet))
    }

    /// Lets time pass until the port has a packet or `limit` is reached, as `poll` does.
    pub fn await_packet(&mut self, lid: u16, limit: Time) {
        while self.kernel(lid).readable.is_empty() && self.step(limit) {}
    }

    /// Makes a packet readable, past all of the kernel's checks.
    pub fn inject(&mut self, lid: u16, packet: Packet) {
        let since = self.now;
        self.kernel(lid).readable.push_back(Readable { packet, since, notice_of: None });
    }

    pub fn on_timeout(&mut self, lid: u16, key: EventKey, packet: Packet, send: u64) {
        self.end_wait(lid, &packet.mad, Some(key));
        if self.conditions.notice_delay.is_some() || self.conditions.mad_layer == MadLayer::Ibsim {
            let since = self.now;
            self.kernel(lid).readable.push_back(Readable { packet, since, notice_of: Some(send) });
        }
    }

    /// Delivers a packet from the wire or drops it, as `find_mad_agent` and `ib_mad_complete_recv`
    /// do.
    pub fn on_arrival(&mut self, lid: u16, mut packet: Packet) {
        packet.header.agent = Agent((packet.mad.tid() >> 32) as i32);
        let segment = Segment::of(&packet.mad);
        let is_delivered = match segment {
            _ if self.conditions.mad_layer == MadLayer::Ibsim => true,
            _ if !packet.mad.is_response() => self.kernel(lid).serves(&packet.mad),
            Some(segment) if self.kernel(lid).does_rmpp_for(packet.header.agent) => {
                return self.reassemble(lid, &packet, segment);
            }
            // An agent that does its own RMPP gets segments whether or not a send waits.
            _ => self.end_wait(lid, &packet.mad, None) || segment.is_some(),
        };
        if is_delivered {
            self.inject(lid, packet);
        }
    }

    /// Takes a segment for an agent with kernel RMPP. Segments neither extend the request's timer
    /// nor count after it, and an ABORT does not end the request.
    fn reassemble(&mut self, lid: u16, packet: &Packet, segment: Segment) {
        let (kernel, key) = (self.kernel(lid), match_of(&packet.mad));
        if segment.kind != DATA || !kernel.waiting.contains_key(&key) {
            return;
        }
        let output = kernel.reassemblies.entry(key).or_default().on_data(packet, segment.number);
        if let Some(ack) = output.ack {
            self.transmit(lid, ack);
        }
        if let Some(message) = output.message {
            self.end_wait(lid, &packet.mad, None);
            self.inject(lid, message);
        }
    }

    /// Ends one send's wait, the oldest unless `which` names it, and says whether there was one.
    fn end_wait(&mut self, lid: u16, mad: &Mad, which: Option<EventKey>) -> bool {
        let (waiting, key) = (&mut self.kernel(lid).waiting, match_of(mad));
        let Some(waits) = waiting.get_mut(&key) else { return false };
        let position = waits.iter().position(|wait| which.is_none_or(|it| it == wait.timeout));
        let ended = waits.remove(position.unwrap()).unwrap();
        if waits.is_empty() {
            waiting.remove(&key);
        }
        self.cancel(ended.timeout);
        if let Some(agent) = ended.counts_against {
            let agent = self.kernel(lid).agent(agent);
            agent.outstanding -= 1;
            if let Some((packet, send)) = agent.backlog.pop_front() {
                self.let_out(lid, packet, send);
            }
        }
        true
    }
}
