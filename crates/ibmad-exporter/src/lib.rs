//! A Prometheus exporter for the links and port counters of an InfiniBand fabric. docs/exporter.md
//! is its manual.
//!
//! `files` and `fabric` tell the `inventory` which ports exist and how they are. After each sweep,
//! `metrics` takes a snapshot of the inventory, which `output` prints, writes to a file or hands to
//! `http`.

mod fabric;
pub mod files;
mod http;
mod inventory;
mod metrics;
mod monitor;
mod number;
mod options;
mod output;
mod topology;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use monitor::Monitor;
use options::Options;
use output::Output;

pub fn main() -> ExitCode {
    match run(&Options::from_command_line()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> anyhow::Result<()> {
    // A single sweep to standard output has nothing to clean up.
    if options.interval.is_some() || options.output_file.is_some() {
        output::exit_on_signal(options.interval.is_some())?;
    }
    let mut monitor = Monitor::start(options)?;
    let mut output = Output::open(options)?;
    let mut due = Instant::now();
    loop {
        output.publish(monitor.next_snapshot()?)?;
        let Some(interval) = options.interval else { return Ok(()) };
        // Sweeps that were missed are not made up for.
        let now = Instant::now();
        while due <= now {
            due += interval;
        }
        std::thread::sleep(due - now);
    }
}

/// Unlike `eprintln!`, this does not end the program when standard error is a closed pipe.
fn log(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "ibmad-exporter: {message}");
}
