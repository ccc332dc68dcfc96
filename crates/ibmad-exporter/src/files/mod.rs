//! The files that an operator gives to the exporter.

mod cache;
mod name_map;
mod printed;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

pub use cache::parse as parse_cache;
pub use name_map::{NameMap, parse as parse_name_map};
pub use printed::parse as parse_printed;

use crate::number;
use crate::topology::Topology;

/// A subnet has at most 49,151 LIDs. Its text needs about 50 MB, and its name map about 5 MB.
const MAX_TOPOLOGY_BYTES: u64 = 128 << 20;
const MAX_NAME_MAP_BYTES: u64 = 16 << 20;
const MAX_KEY_BYTES: u64 = 4 << 10;

/// Reads a cache of `ibnetdiscover`, or its text output.
pub fn read_topology(path: &Path) -> Result<Topology> {
    let parse = |bytes: &[u8]| {
        if cache::is_cache(bytes) { parse_cache(bytes) } else { parse_printed(bytes) }
    };
    read(path, "topology", MAX_TOPOLOGY_BYTES, parse)
}

pub fn read_name_map(path: &Path) -> Result<NameMap> {
    read(path, "node name map", MAX_NAME_MAP_BYTES, parse_name_map)
}

pub fn read_m_key(path: &Path) -> Result<u64> {
    read(path, "M_Key file", MAX_KEY_BYTES, parse_m_key)
}

pub fn parse_m_key(bytes: &[u8]) -> Result<u64> {
    // The message does not quote the file, which may hold a mistyped secret.
    number::parse(&text_of(bytes)).context("it must hold one number, decimal or with 0x")
}

fn read<T>(path: &Path, what: &str, limit: u64, parse: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
    let read_and_parse = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= limit, "it is larger than the limit of {limit} bytes");
        parse(&bytes)
    };
    read_and_parse().with_context(|| format!("cannot read the {what} {}", path.display()))
}

/// Returns the text without a byte order mark, and with `\n` at the end of each line.
fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// Calls `parse` with the number and text of each line that is neither blank nor a comment. An
/// error names its line.
fn for_each_line(bytes: &[u8], mut parse: impl FnMut(usize, &str) -> Result<()>) -> Result<()> {
    for (number, line) in (1..).zip(text_of(bytes).lines().map(str::trim)) {
        if line.contains('\0') {
            return Err(anyhow!("line {number}: it has a null byte; save the file as UTF-8 text"));
        }
        if !line.is_empty() && !line.starts_with('#') {
            parse(number, line).with_context(|| format!("line {number}"))?;
        }
    }
    Ok(())
}

/// Quotes the start of a text for a message, with control characters escaped.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}
