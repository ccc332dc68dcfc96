//! The oracle for the order of one queue's requests. For one destination and class, a write waits
//! until the earlier requests have ended, and the later ones wait for it.

use std::collections::BTreeMap;

use crate::sim::network::Network;
use crate::sim::nodes::Query;
use crate::sim::trace::{Step, Trace};
use crate::time::Time;
use crate::wire::method;

/// The requests that have not ended, by their numbers, which must rise from one to the next.
#[derive(Default)]
pub struct Order(BTreeMap<u32, Pending>);

struct Pending {
    lid_and_class: (u16, u8),
    is_write: bool,
}

impl Order {
    pub fn watch(&mut self, query: &Query) {
        let lid_and_class = (query.lid, query.layout.class.0);
        let pending = Pending { lid_and_class, is_write: query.method == method::SET };
        assert!(self.0.last_key_value().is_none_or(|(&last, _)| last < query.number));
        self.0.insert(query.number, pending);
    }

    /// Forgets a request that the program has cancelled.
    pub fn forget(&mut self, number: u32) {
        self.0.remove(&number);
    }

    /// Checks a request that the program has just been handed, and that ended at `ended` or later.
    pub fn check(&mut self, network: &Network, number: u32, ended: Time) {
        let own = self.0.remove(&number).unwrap();
        let conflicts = |other: &Pending| {
            other.lid_and_class == own.lid_and_class && (other.is_write || own.is_write)
        };
        network.with(|world| {
            let Some((_, last_send)) = sends(&world.trace, number).last() else { return };
            for (&other, _) in self.0.iter().filter(|(_, other)| conflicts(other)) {
                assert!(other > number, "request {number} has overtaken request {other}");
                let first = sends(&world.trace, other).next();
                let has_waited = first.is_none_or(|(time, send)| time >= ended && send > last_send);
                assert!(has_waited, "request {other} went out before request {number} had ended");
            }
        });
    }
}

/// Returns the time and the serial number of each of a request's sends.
fn sends(trace: &Trace, number: u32) -> impl Iterator<Item = (Time, u64)> {
    trace.record(number).unwrap().steps.iter().filter_map(|(time, step)| match step {
        Step::Sent { send, .. } => Some((*time, *send)),
        _ => None,
    })
}
