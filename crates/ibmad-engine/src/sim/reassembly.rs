//! The receiving side of the kernel's RMPP (`mad_rmpp.c` in Linux), for agents of RMPP version 1.

use std::collections::BTreeMap;

use super::layout::{ACK, ACTIVE, LAST, Layout, PAYLOAD_OFFSET, Segment};
use crate::wire::Packet;

/// An eighth of the receive queue (`window_size`).
const WINDOW: u32 = 64;

#[derive(Default)]
pub struct Reassembly {
    segments: BTreeMap<u32, Packet>,
    in_order: u32,
    acknowledged: u32,
    is_complete: bool,
}

#[derive(Default)]
pub struct Output {
    pub ack: Option<Packet>,
    pub message: Option<Packet>,
}

impl Reassembly {
    /// As `start_rmpp` and `continue_rmpp`: a gap draws no ACK, and an old segment draws it again.
    pub fn on_data(&mut self, packet: &Packet, number: u32) -> Output {
        let window_end = self.acknowledged + if self.acknowledged == 0 { 1 } else { WINDOW };
        if number <= self.acknowledged || self.is_complete {
            return Output { ack: Some(self.ack(packet)), message: None };
        }
        if number > window_end {
            return Output::default();
        }
        self.segments.entry(number).or_insert_with(|| packet.clone());
        while self.segments.contains_key(&(self.in_order + 1)) {
            self.in_order += 1;
        }
        let newest = Segment::of(&self.segments[&self.in_order].mad).unwrap();
        self.is_complete = newest.flags & LAST != 0;
        if !self.is_complete && self.in_order < window_end {
            return Output::default();
        }
        self.acknowledged = self.in_order;
        let message = self.is_complete.then(|| self.message(newest.length_or_window as usize));
        Output { ack: Some(self.ack(packet)), message }
    }

    fn ack(&self, segment: &Packet) -> Packet {
        let (mut ack, number) = (segment.clone(), self.acknowledged);
        ack.mad[3] ^= 0x80;
        ack.mad[Layout::of(&segment.mad).data_offset()..].fill(0);
        Segment { kind: ACK, flags: ACTIVE, number, length_or_window: number + WINDOW }
            .write(&mut ack.mad);
        ack
    }

    /// The first segment's headers and all data. Only the last length counts (`get_mad_len`).
    fn message(&mut self, last_length: usize) -> Packet {
        let segments = std::mem::take(&mut self.segments);
        let mut message = segments[&1].clone();
        let (offset, size) = (Layout::of(&message.mad).data_offset(), message.len);
        let mut bytes = message.mad[..offset].to_vec();
        segments.values().for_each(|segment| bytes.extend(&segment.mad[offset..]));
        bytes.truncate(bytes.len() - (size - PAYLOAD_OFFSET).saturating_sub(last_length));
        message.len = bytes.len();
        if message.len > size {
            message.long = bytes;
        } else {
            message.mad[bytes.len()..].fill(0);
        }
        message
    }
}
