//! Prints one line for each link of the fabric: both ends, the width and the speed.
//!
//!     cargo run -p ibmad --example links

use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let fabric = match ibmad::Port::open_default().and_then(|port| port.discover()) {
        Ok(fabric) => fabric,
        Err(error) => {
            eprintln!("links: {error}");
            return ExitCode::FAILURE;
        }
    };
    let mut out = io::stdout().lock();
    // A write fails when the reader has had enough, as `head` does.
    let written = fabric.links().try_for_each(|link| writeln!(out, "{link}"));
    for problem in fabric.problems() {
        eprintln!("links: {problem}");
    }
    if written.is_ok() && fabric.is_complete() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
