//! What the exporter reports about itself.

use std::time::{Duration, SystemTime};

use super::{escape, push_heading, push_sample};

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub device: String,
    pub local_port: u8,
    pub is_local_port_active: bool,
    /// Our own link is down or the adapter is gone, so no link is known to be up.
    pub is_cut_off: bool,
    pub sweep_duration: Duration,
    pub sweep_end: Option<SystemTime>,
    /// This is `None` if sweeps have no deadline.
    pub cancelled_requests: Option<usize>,
    pub unverified_ports: usize,
    /// When the latest discovery ended, and how long it took.
    pub discovery: Option<(SystemTime, Duration)>,
    pub is_discovery_complete: bool,
    pub retries: u64,
    pub timeouts: u64,
}

impl Health {
    pub(super) fn text(&self) -> String {
        let seconds = |duration: Duration| format!("{:.6}", duration.as_secs_f64());
        let timestamp = |time: SystemTime| {
            seconds(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
        };
        let flag = |is_set: bool| Some(u8::from(is_set).to_string());
        let samples = [
            (
                "sweep_duration_seconds",
                "Time taken to read all counters.",
                Some(seconds(self.sweep_duration)),
            ),
            (
                "sweep_cancelled_requests",
                "Requests that were unfinished at the deadline.",
                self.cancelled_requests.map(|count| count.to_string()),
            ),
            (
                "sweep_unverified_ports",
                "Ports whose LID was trusted, because neither an SMP nor the SA could confirm it.",
                Some(self.unverified_ports.to_string()),
            ),
            (
                "sweep_timestamp_seconds",
                "When the latest sweep ended.",
                self.sweep_end.map(timestamp),
            ),
            (
                "discovery_timestamp_seconds",
                "When the latest discovery ended.",
                self.discovery.map(|(end, _)| timestamp(end)),
            ),
            (
                "discovery_duration_seconds",
                "Time taken by the latest discovery.",
                self.discovery.map(|(_, took)| seconds(took)),
            ),
            (
                "discovery_complete",
                "1 if the latest discovery saw all that is connected.",
                flag(self.is_discovery_complete),
            ),
            (
                "local_port_up",
                "1 if the exporter's own port is active.",
                flag(self.is_local_port_active),
            ),
            (
                "exporter_retries_total",
                "Requests that were sent again.",
                Some(self.retries.to_string()),
            ),
            (
                "exporter_timeouts_total",
                "Timeouts that the exporter's port has counted.",
                Some(self.timeouts.to_string()),
            ),
        ];
        let labels =
            format!(r#"device="{}",local_port="{}""#, escape(&self.device), self.local_port);
        let mut text = String::new();
        for (name, help, value) in samples {
            if let Some(value) = value {
                push_heading(&mut text, name, help);
                push_sample(&mut text, name, &labels, "", &value);
            }
        }
        push_heading(
            &mut text,
            "exporter_build_info",
            "Always 1. The label has the exporter's version.",
        );
        push_sample(
            &mut text,
            "exporter_build_info",
            &labels,
            concat!(",version=\"", env!("CARGO_PKG_VERSION"), "\""),
            "1",
        );
        text
    }
}
