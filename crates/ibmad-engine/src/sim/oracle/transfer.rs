//! The oracle for a request or a reply of many MADs, between a client and our server.
//!
//! A lost packet stalls a transfer until a timer repeats it. Packets that are lost together cost
//! one stall, and one stall at a time never costs the transfer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::rules::{Limits, RMPP_WINDOW, SERVER_TIMEOUT, TIMER_SLACK};
use crate::error::{Error, Result};
use crate::sim::conditions::{Conditions, MadLayer};
use crate::sim::layout::{ACK, DATA, Layout};
use crate::sim::network::Network;
use crate::sim::trace::Transmission;
use crate::time::{Micros, Time};

pub struct Transfer {
    /// The LID of the client, which makes no other request.
    pub lid: u16,
    pub layout: Layout,
    pub limits: Limits,
    /// The size of the request's data.
    pub question: usize,
    pub answer: Vec<u8>,
    /// Whether the answer is one MAD without RMPP, after which the server forgets the request.
    pub is_plain: bool,
    pub has_kernel_rmpp: bool,
}

impl Transfer {
    pub fn watch(&self, network: &Network) {
        network.with(|world| drop(world.trace.transfers.insert(self.lid, Vec::new())));
    }

    /// Checks a transfer that has just ended.
    pub fn check(&self, network: &Network, outcome: Result<&[u8]>) {
        network.with(|world| {
            let packets = world.trace.transfers.remove(&self.lid).unwrap();
            let (now, conditions, slept) = (world.now, world.conditions, world.slept);
            let history = History { transfer: self, packets: &packets, conditions, now, slept };
            if let Some(fault) = history.fault(outcome) {
                packets.iter().for_each(|packet| println!("{packet:?}"));
                let (outcome, sizes) =
                    (outcome.map(<[u8]>::len), (self.question, self.answer.len()));
                let kernel_rmpp = history.is_reassembled();
                panic!("{fault}\n{outcome:?} at {now:?}, {sizes:?}, {kernel_rmpp}\n{conditions:?}");
            }
        });
    }
}

struct History<'a> {
    transfer: &'a Transfer,
    packets: &'a [Transmission],
    conditions: Conditions,
    now: Time,
    slept: Micros,
}

impl History<'_> {
    fn fault(&self, outcome: Result<&[u8]>) -> Option<&'static str> {
        let stalls = self.stalls_since(Time::AT_ONCE);
        let broken = |rules: &[(bool, &'static str)]| {
            rules.iter().find(|(holds, _)| !holds).map(|(_, fault)| *fault)
        };
        let Transfer { question, answer, limits, .. } = self.transfer;
        let segments = [*question, answer.len()].map(|size| self.transfer.layout.segments(size));
        let began = self.packets[0].sent;
        match outcome {
            Ok(data) => {
                // The first segment goes alone, and then a window at a time.
                let round_trips: usize =
                    segments.iter().map(|count| 1 + (count - 1).div_ceil(RMPP_WINDOW)).sum();
                let repeated = if self.transfer.is_plain { round_trips } else { 1 };
                let allowed = (round_trips + stalls * repeated) as Micros * self.round_trip()
                    + stalls as Micros * (SERVER_TIMEOUT + TIMER_SLACK)
                    + self.slept;
                broken(&[
                    (data == answer, "wrong bytes"),
                    (self.now - began <= allowed, "too slow"),
                    (self.sends_fit(true, segments[0], stalls), "the client's sends do not add up"),
                    (
                        self.sends_fit(false, segments[1], stalls),
                        "the server's sends do not add up",
                    ),
                ])
            }
            Err(error) => {
                // The kernel's RMPP has the request's tries for all of the reply.
                let progressed = if self.is_reassembled() { began } else { self.last_progress() };
                // The server gives up when no ACK brings news, whatever else the client has got.
                let stalled = match error {
                    Error::Aborted => progressed.min(self.last_new_ack()),
                    _ => progressed,
                };
                let lately = Time(stalled.0.saturating_sub(self.round_trip()));
                let all_tries = Micros::from(limits.tries()) * limits.timeout();
                let needed = if self.is_reassembled() { 1 } else { 2 };
                broken(&[
                    (matches!(error, Error::Silence | Error::Aborted), "a wrong error"),
                    (self.stalls_since(lately) >= needed, "too little was lost for it to fail"),
                    (error == Error::Aborted || self.now - progressed >= all_tries, "too early"),
                    (self.now - progressed <= 5 * all_tries, "too late"),
                ])
            }
        }
    }

    fn is_reassembled(&self) -> bool {
        let Transfer { question, has_kernel_rmpp, layout, is_plain, .. } = *self.transfer;
        // All other requests leave through an agent of the library's own, which passes segments on.
        has_kernel_rmpp
            && self.conditions.mad_layer != MadLayer::Ibsim
            && layout.segments(question) == 1
            && !(layout.is_omni_path || is_plain)
    }

    fn round_trip(&self) -> Micros {
        2 * self.conditions.delay
    }

    /// Linux lets a plain reply through only to a send that waits, and each ACK uses one up. So
    /// duplicates during a long request can cost the reply.
    fn may_be_lost(&self, packet: &Transmission) -> bool {
        let has_duplicates = || {
            let mut earlier = self.packets.iter().take_while(|it| it.sent <= packet.sent);
            earlier.any(|it| it.segment.is_some() && it.arrivals.len() > 1)
        };
        let is_plain_reply = !packet.is_from_client && packet.segment.is_none();
        packet.arrivals.is_empty()
            || (is_plain_reply && self.conditions.mad_layer != MadLayer::Ibsim && has_duplicates())
    }

    fn stalls_since(&self, since: Time) -> usize {
        let mut losses: Vec<Time> = (self.packets.iter())
            .filter(|packet| packet.sent >= since && self.may_be_lost(packet))
            .map(|packet| packet.sent)
            .collect();
        losses.dedup();
        losses.len()
    }

    /// Returns when the client gave a TID up, which it does by asking again under a new one.
    fn end_of_tid(&self, tid: u32) -> Time {
        let mut later = self.packets.iter().skip_while(|packet| packet.tid != tid);
        later.find(|it| it.is_from_client && it.tid != tid).map_or(self.now, |packet| packet.sent)
    }

    /// When the client last got a packet that it had not seen before, or else began.
    fn last_progress(&self) -> Time {
        let mut first_arrivals = BTreeMap::new();
        for packet in self.packets.iter().filter(|packet| !packet.is_from_client) {
            let Some(segment) = packet.segment.filter(|segment| segment.kind <= ACK) else {
                continue;
            };
            let given_up = self.end_of_tid(packet.tid);
            for &arrival in packet.arrivals.iter().filter(|&&arrival| arrival <= given_up) {
                let first = first_arrivals.entry(segment).or_insert(arrival);
                *first = arrival.min(*first);
            }
        }
        // Once the reply has begun, an ACK of the request is no news.
        let latest = |kind| {
            first_arrivals.iter().filter(|it| it.0.kind == kind).map(|(_, &time)| time).max()
        };
        latest(DATA).or(latest(ACK)).unwrap_or(self.packets[0].sent)
    }

    /// When the client first sent the highest ACK that arrived.
    fn last_new_ack(&self) -> Time {
        let arrived = self.packets.iter().filter(|it| it.is_from_client && !it.arrivals.is_empty());
        let acks =
            arrived.filter_map(|it| Some((it.segment.filter(|it| it.kind == ACK)?, it.sent)));
        let highest = acks.min_by_key(|&(ack, sent)| (Reverse(ack.number), sent));
        highest.map_or(Time::NEVER, |(_, sent)| sent)
    }

    /// Each segment is sent once, and at most a window again for each stall or duplicate request.
    /// Only the whole request brings a plain answer again.
    fn sends_fit(&self, by_client: bool, segments: usize, stalls: usize) -> bool {
        let sends = (self.packets.iter())
            .filter(|packet| packet.is_from_client == by_client)
            .filter(|packet| packet.segment.is_none_or(|segment| segment.kind == DATA))
            .count();
        let duplicates = (self.packets.iter())
            .filter(|packet| packet.is_from_client && packet.arrivals.len() > 1)
            .count();
        let repeats = match self.transfer.is_plain {
            true => 2 * stalls * segments + duplicates,
            false => 2 * stalls * segments.min(RMPP_WINDOW) + duplicates.min(1),
        };
        (segments..=segments + repeats).contains(&sends)
    }
}
