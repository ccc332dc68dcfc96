//! The metrics that each port has. Their names are released: dashboards and alerts depend on them.

use ibmad::Counter;

use super::{Groups, Row, push_sample};
use crate::inventory::Failure;

const TRAFFIC: &[(Counter, &str)] = &[
    (Counter::XmitData, "transmit_bytes_total"),
    (Counter::RcvData, "receive_bytes_total"),
    (Counter::XmitPackets, "transmit_packets_total"),
    (Counter::RcvPackets, "receive_packets_total"),
    (Counter::UnicastXmitPackets, "unicast_transmit_packets_total"),
    (Counter::UnicastRcvPackets, "unicast_receive_packets_total"),
    (Counter::MulticastXmitPackets, "multicast_transmit_packets_total"),
    (Counter::MulticastRcvPackets, "multicast_receive_packets_total"),
    (Counter::XmitWait, "transmit_wait_total"),
];

const ERRORS: &[(Counter, &str)] = &[
    (Counter::SymbolErrors, "symbol_error_total"),
    (Counter::LinkErrorRecoveries, "link_error_recovery_total"),
    (Counter::LinkDowned, "link_downed_total"),
    (Counter::RcvErrors, "receive_errors_total"),
    (Counter::RcvRemotePhysicalErrors, "receive_remote_physical_errors_total"),
    (Counter::RcvSwitchRelayErrors, "receive_switch_relay_errors_total"),
    (Counter::XmitDiscards, "transmit_discards_total"),
    (Counter::XmitConstraintErrors, "transmit_constraint_errors_total"),
    (Counter::RcvConstraintErrors, "receive_constraint_errors_total"),
    (Counter::LocalLinkIntegrityErrors, "local_link_integrity_errors_total"),
    (Counter::ExcessiveBufferOverruns, "excessive_buffer_overrun_errors_total"),
    (Counter::Vl15Dropped, "vl15_dropped_total"),
    (Counter::Qp1Dropped, "qp1_dropped_total"),
];

/// A metric, with all of its series.
pub struct Family {
    pub name: &'static str,
    pub help: String,
    samples: Samples,
}

/// How a port's samples come from its row.
enum Samples {
    /// A counter's value, multiplied by the bytes in its unit.
    Counter(Counter, u64),
    Gauge(fn(&Row) -> Option<u64>),
    LinkInfo,
    /// One sample for each of these counters that has stopped.
    Saturated(Vec<(Counter, &'static str)>),
    Failure,
}

pub fn chosen(groups: Groups) -> Vec<Family> {
    let traffic = TRAFFIC.iter().filter(|_| groups.traffic);
    let counters: Vec<_> =
        traffic.chain(ERRORS.iter().filter(|_| groups.errors)).copied().collect();
    let mut families: Vec<Family> =
        counters.iter().map(|&(counter, name)| counter_family(counter, name)).collect();
    let mut add =
        |name, help: &str, samples| families.push(Family { name, help: help.into(), samples });
    if groups.traffic {
        let bits = |row: &Row| Some(row.counters.as_ref()?.get(Counter::XmitData)?.bits.into());
        add(
            "traffic_width",
            "Bits in the port's traffic counters; those of 32 stop at their maximum.",
            Samples::Gauge(bits),
        );
    }
    if !counters.is_empty() {
        add(
            "counter_saturated",
            "1 for a counter that has stopped at its maximum.",
            Samples::Saturated(counters),
        );
    }
    if groups.links {
        let rate = |row: &Row| {
            if row.is_up { row.rate.map(|rate| rate.bits_per_second() / 8) } else { Some(0) }
        };
        add("link_up", "1 if the port's link is up.", Samples::Gauge(|row| Some(row.is_up.into())));
        add(
            "link_inactive",
            "1 for a link that is up, but carries no data until a subnet manager makes it active.",
            Samples::Gauge(|row| row.is_inactive.then_some(1)),
        );
        add(
            "link_info",
            "Always 1. The labels have the link's other end, width and speed, as last seen.",
            Samples::LinkInfo,
        );
        add(
            "link_rate_bytes_per_second",
            "The link's data rate in one direction, or 0 while it is down.",
            Samples::Gauge(rate),
        );
        add(
            "link_degraded",
            "1 if the link runs below the width or speed that both ends support.",
            Samples::Gauge(|row| Some(row.is_degraded.into())),
        );
    }
    add("port_failure", "1 for a port that failed. The label says why.", Samples::Failure);
    add(
        "port_failed",
        "1 if not all of the port's counters could be read.",
        Samples::Gauge(|row| Some(row.failure.is_some().into())),
    );
    families
}

fn counter_family(counter: Counter, name: &'static str) -> Family {
    // The fabric counts data in words of 4 bytes.
    let (unit, remark) = if name.contains("_bytes_") { (4, ", in bytes") } else { (1, "") };
    Family {
        name,
        help: format!("The port's {}{remark}.", counter.name()),
        samples: Samples::Counter(counter, unit),
    }
}

impl Family {
    pub fn push_samples(&self, text: &mut String, row: &Row) {
        let mut push = |more_labels: &str, value: u64| {
            push_sample(
                text,
                self.name,
                &row.labels,
                more_labels,
                itoa::Buffer::new().format(value),
            );
        };
        let reading = |counter| row.counters.as_ref()?.get(counter);
        match &self.samples {
            Samples::Counter(counter, unit) => {
                reading(*counter)
                    .into_iter()
                    .for_each(|reading| push("", reading.value.wrapping_mul(*unit)));
            }
            Samples::Gauge(value) => value(row).into_iter().for_each(|value| push("", value)),
            Samples::LinkInfo => push(&row.link_labels, 1),
            Samples::Saturated(counters) => {
                for &(counter, name) in counters {
                    if reading(counter).is_some_and(|reading| reading.is_saturated()) {
                        push(&format!(r#",counter="{name}""#), 1);
                    }
                }
            }
            Samples::Failure => {
                row.failure
                    .into_iter()
                    .for_each(|failure| push(&format!(r#",reason="{}""#, reason(failure)), 1));
            }
        }
    }
}

fn reason(failure: Failure) -> &'static str {
    match failure {
        Failure::Timeout => "timeout",
        Failure::Refused => "refused",
        Failure::NoLid => "no_lid",
        Failure::Deadline => "deadline",
        Failure::LidChanged => "lid_changed",
        Failure::LocalPortDown => "local_port_down",
        Failure::DeviceGone => "device_gone",
        Failure::Error => "error",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_counter_has_one_metric() {
        for counter in Counter::ALL {
            assert_eq!(
                TRAFFIC.iter().chain(ERRORS).filter(|(listed, _)| listed == counter).count(),
                1,
                "{counter:?}"
            );
        }
    }
}
