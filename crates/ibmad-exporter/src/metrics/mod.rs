//! The metrics of one sweep, and Prometheus's text format.
//!
//! The text for 32,000 ports has about 100 MB, so it is never held whole. A snapshot keeps each
//! port's values and its labels, escaped once, and the text is made from them piece by piece.
//!
//! The format is written here because no crate fits. `prometheus` 0.14 rounds counters to floats,
//! and for that text it takes more CPU time than a whole sweep with its output does here.
//! `prometheus-client` writes OpenMetrics, which node_exporter's textfile collector does not read.

mod families;
mod health;

use std::io::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use ibmad::{Counters, LinkRate};

use families::Family;
pub use health::Health;

use crate::files::NameMap;
use crate::inventory::{Failure, Inventory, KnownPort};
use crate::topology::LinkState;

/// A piece of the text ends with the first port that takes it past this size.
const CHUNK_BYTES: usize = 64 << 10;

/// Which metrics are exported. Whether each port failed, and the exporter's own health, always are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Groups {
    traffic: bool,
    errors: bool,
    links: bool,
}

impl FromStr for Groups {
    type Err = String;

    fn from_str(list: &str) -> Result<Groups, String> {
        let mut groups = Groups::default();
        let mut names = list
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|name| !name.is_empty())
            .peekable();
        names.peek().ok_or("it names none of traffic, errors and links")?;
        for name in names {
            match name.to_ascii_lowercase().as_str() {
                "traffic" => groups.traffic = true,
                "errors" => groups.errors = true,
                "links" => groups.links = true,
                _ => return Err(format!("{name:?} is none of traffic, errors and links")),
            }
        }
        Ok(groups)
    }
}

/// What one sweep found out about one port.
struct Row {
    /// The labels of each of the port's series, as they stand between the braces.
    labels: String,
    /// The further labels of `link_info`.
    link_labels: String,
    counters: Option<Counters>,
    failure: Option<Failure>,
    is_up: bool,
    is_inactive: bool,
    is_degraded: bool,
    rate: Option<LinkRate>,
}

impl Row {
    fn new(known: &KnownPort, inventory: &Inventory, names: &NameMap, is_cut_off: bool) -> Row {
        let port = &known.port;
        let name = |guid| {
            let description = inventory.nodes.get(&guid).map(|node| &node.description);
            escape(names.get(&guid).or(description).map_or("", String::as_str))
        };
        let (guid, number, lid) = (port.id.guid, port.id.number, port.lid.unwrap_or(0));
        let peer = match port.peer {
            Some(peer) => {
                format!(
                    r#"peer_guid="{:#018x}",peer_port="{}",peer_node="{}""#,
                    peer.guid,
                    peer.number,
                    name(peer.guid)
                )
            }
            None => r#"peer_guid="",peer_port="",peer_node="""#.into(),
        };
        let kind =
            inventory.nodes.get(&guid).map_or("unknown".into(), |node| node.kind.to_string());
        let rate = match port.rate {
            Some(LinkRate { width, speed }) => format!(r#"width="{width}",speed="{speed}""#),
            None => r#"width="unknown",speed="unknown""#.into(),
        };
        let is_up = !is_cut_off && inventory.is_link_up(known);
        let ends = port
            .discovered
            .as_ref()
            .zip(inventory.peer_of(known).and_then(|peer| peer.port.discovered.as_ref()));
        Row {
            labels: format!(
                r#"guid="{guid:#018x}",port="{number}",lid="{lid}",node="{}""#,
                name(guid)
            ),
            link_labels: format!(r#",{peer},node_type="{kind}",{rate}"#),
            counters: known.counters.clone(),
            failure: known.failure,
            is_up,
            is_inactive: is_up && port.is_inactive(),
            is_degraded: is_up
                && ends.is_some_and(|(own, peer)| {
                    // A port that no longer answers may have had another rate when it last did.
                    if port.state == LinkState::Up {
                        own.is_degraded(peer)
                    } else {
                        peer.is_degraded(own)
                    }
                }),
            rate: port.rate,
        }
    }
}

pub struct Snapshot {
    health: Health,
    families: Vec<Family>,
    rows: Vec<Row>,
}

impl Snapshot {
    pub fn new(inventory: &Inventory, names: &NameMap, health: Health, groups: Groups) -> Snapshot {
        let rows = inventory
            .ports
            .values()
            .map(|known| Row::new(known, inventory, names, health.is_cut_off))
            .collect();
        Snapshot { health, families: families::chosen(groups), rows }
    }

    /// Makes the text in pieces, each only when it is asked for.
    pub fn chunks(self: &Arc<Snapshot>) -> impl Iterator<Item = String> + Send + use<> {
        let snapshot = self.clone();
        let (mut family_index, mut row_index) = (0, 0);
        let next_piece = move || {
            let family = snapshot.families.get(family_index)?;
            let mut text = String::with_capacity(CHUNK_BYTES + 4096);
            if row_index == 0 {
                push_heading(&mut text, family.name, &family.help);
            }
            while row_index < snapshot.rows.len() && text.len() < CHUNK_BYTES {
                family.push_samples(&mut text, &snapshot.rows[row_index]);
                row_index += 1;
            }
            if row_index == snapshot.rows.len() {
                (family_index, row_index) = (family_index + 1, 0);
            }
            Some(text)
        };
        std::iter::once(self.health.text()).chain(std::iter::from_fn(next_piece))
    }

    pub fn write_to(self: &Arc<Snapshot>, out: &mut impl Write) -> io::Result<()> {
        self.chunks().try_for_each(|chunk| out.write_all(chunk.as_bytes()))
    }
}

/// By Prometheus's convention, the name of a counter and of nothing else ends in `_total`.
fn push_heading(text: &mut String, name: &str, help: &str) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    text.extend([
        "# HELP infiniband_",
        name,
        " ",
        help,
        "\n# TYPE infiniband_",
        name,
        " ",
        kind,
        "\n",
    ]);
}

fn push_sample(text: &mut String, name: &str, labels: &str, more_labels: &str, value: &str) {
    text.extend(["infiniband_", name, "{", labels, more_labels, "} ", value, "\n"]);
}

/// Makes a label's value of any text. A node chooses its own description, and one bad byte would
/// fail the whole scrape.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("\\n"),
            '"' | '\\' => escaped.extend(['\\', character]),
            '\u{2028}' | '\u{2029}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ if character.is_control() => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
