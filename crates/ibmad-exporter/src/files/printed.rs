//! The text that `ibnetdiscover` prints. Each node has a heading, and then a line for each port
//! with a link:
//!
//! ```text
//! switchguid=0x200002(200002)
//! Switch  4 "S-0000000000200002"  # "Leaf1" base port 0 lid 4 lmc 0
//! [2]  "H-0000000000100002"[1](100003)  # "Host2" lid 5 4xEDR
//!
//! Ca  1 "H-0000000000100002"  # "Host2"
//! [1](100003)  "S-0000000000200002"[2]  # lid 5 lmc 0 "Leaf1" lid 4 4xEDR
//! ```

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use ibmad::{LinkRate, NodeKind};

use super::{for_each_line, quoted};
use crate::number;
use crate::topology::{Node, Port, PortId, Topology};

/// A NodeDescription has 64 bytes, but `ibnetdiscover --node-name-map` prints longer names.
const MAX_DESCRIPTION_BYTES: usize = 256;

pub fn parse(bytes: &[u8]) -> Result<Topology> {
    let mut parser = Parser::default();
    for_each_line(bytes, |number, line| parser.line(number, line))?;
    ensure!(
        !parser.topology.nodes.is_empty(),
        "it has no nodes; it must be the output or the cache of ibnetdiscover"
    );
    for port in &parser.topology.ports {
        let (line, peer) = (parser.lines[&port.id], port.peer.expect("each line names a peer"));
        let cause = "has no heading of its own; is the file cut short?";
        ensure!(
            parser.guids.contains(&peer.guid),
            "line {line}: the peer {:#018x} {cause}",
            peer.guid
        );
    }
    Ok(parser.topology)
}

#[derive(Default)]
struct Parser {
    topology: Topology,
    guids: HashSet<u64>,
    /// The line on which each port stands.
    lines: HashMap<PortId, usize>,
    /// The node GUID and the port GUID in the latest `switchguid=` line.
    switch_guids: Option<(u64, u64)>,
    /// The LID in the latest heading of a switch.
    switch_lid: u16,
}

impl Parser {
    fn line(&mut self, number: usize, line: &str) -> Result<()> {
        // A description stands after the first #, and may itself contain any character.
        let (facts, comment) = line.split_once('#').unwrap_or((line, ""));
        let facts = facts.to_ascii_lowercase();
        let separates = |c: char| c.is_whitespace() || c == '"';
        let words: Vec<&str> = facts.split(separates).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["switch", _, name] => self.heading(NodeKind::Switch, name, comment),
            ["ca" | "hca", _, name] => self.heading(NodeKind::Adapter, name, comment),
            ["rt", _, name] => self.heading(NodeKind::Router, name, comment),
            _ if facts.starts_with('[') => self.port(number, &words.concat(), comment),
            // `ibnetdiscover --grouping` prints these titles.
            ["non-chassis", "nodes"] | ["chassis" | "hostname:", ..] => Ok(()),
            // The tool's warnings are in the file if standard error was saved too.
            [first, ..] if first == "ibwarn:" || first.contains(".c:") => Ok(()),
            _ => match words.concat().split_once('=') {
                Some(("switchguid", guids)) => {
                    let (node, port) = guids.split_once('(').unwrap_or((guids, guids));
                    self.switch_guids =
                        Some((hex_guid(node)?, hex_guid(port.trim_end_matches(')'))?));
                    Ok(())
                }
                Some(("vendid" | "devid" | "sysimgguid" | "caguid" | "rtguid", _)) => Ok(()),
                _ => bail!("{} is not a line that ibnetdiscover prints", quoted(line)),
            },
        }
    }

    fn heading(&mut self, kind: NodeKind, name: &str, comment: &str) -> Result<()> {
        let guid = node_guid(name)?;
        let (_, description, after) =
            around_quotes(comment).context("no description in quotes follows the #")?;
        ensure!(
            description.len() <= MAX_DESCRIPTION_BYTES,
            "the description is longer than {MAX_DESCRIPTION_BYTES} bytes"
        );
        ensure!(self.guids.insert(guid), "the node {guid:#018x} is listed twice");
        if kind == NodeKind::Switch {
            self.switch_lid = lid(after)?;
        }
        self.topology.nodes.push(Node { guid, kind, description: description.into() });
        Ok(())
    }

    /// `facts` has no spaces or quotes, as in `[1](100003)s-0000000000200002[2]`.
    fn port(&mut self, line: usize, facts: &str, comment: &str) -> Result<()> {
        let node = self.topology.nodes.last().context("a port stands before the first node")?;
        let (number, port_guid, rest) = port_and_guid(facts)?;
        let (peer, rest) = rest.split_at(rest.find('[').context("the port has no peer")?);
        let peer = PortId { guid: node_guid(peer)?, number: port_and_guid(rest)?.0 };
        let (before, _, after) = around_quotes(comment).unwrap_or((comment, "", comment));

        let id = PortId { guid: node.guid, number };
        let port = if node.kind == NodeKind::Switch {
            let guids = self.switch_guids.filter(|&(guid, _)| guid == node.guid);
            Port::listed(id, guids.map_or(node.guid, |(_, port_guid)| port_guid), self.switch_lid)
        } else {
            Port::listed(
                id,
                port_guid.context("no port GUID in parentheses follows the port's number")?,
                lid(before)?,
            )
        };
        ensure!(self.lines.insert(id, line).is_none(), "port {number} is listed twice");
        self.topology.ports.push(Port {
            peer: Some(peer),
            rate: after.split_whitespace().find_map(rate),
            ..port
        });
        Ok(())
    }
}

/// Splits a text at its first and its last double quote.
fn around_quotes(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('"')?;
    let (inside, after) = rest.rsplit_once('"')?;
    Some((before, inside, after))
}

/// Reads `[NUMBER]`, which `[ext NUMBER]` and `(GUID)` may follow. It also returns the rest of the
/// text.
fn port_and_guid(text: &str) -> Result<(u8, Option<u64>, &str)> {
    let enclosed = |text, open, close| str::strip_prefix(text, open)?.split_once(close);
    let (digits, rest) = enclosed(text, "[", ']').context("a [ has no ]")?;
    let number = digits.parse().ok().filter(|number| (1..=254).contains(number));
    let number =
        number.with_context(|| format!("{} is not a port number from 1 to 254", quoted(digits)))?;
    let rest = enclosed(rest, "[ext", ']').map_or(rest, |(_, rest)| rest);
    match enclosed(rest, "(", ')') {
        Some((guid, rest)) => Ok((number, Some(hex_guid(guid)?), rest)),
        None => Ok((number, None, rest)),
    }
}

fn node_guid(name: &str) -> Result<u64> {
    match name.split_once('-') {
        Some(("s" | "h" | "r", digits)) => hex_guid(digits),
        _ => bail!("{} is not a node's GUID, such as \"S-0002c90300001234\"", quoted(name)),
    }
}

fn hex_guid(text: &str) -> Result<u64> {
    let guid = u64::from_str_radix(number::after_hex_prefix(text).unwrap_or(text), 16);
    guid.ok().with_context(|| format!("{} is not a GUID", quoted(text)))
}

/// Reads the number after the first word `lid`.
fn lid(text: &str) -> Result<u16> {
    let word = text.split_whitespace().skip_while(|word| !word.eq_ignore_ascii_case("lid")).nth(1);
    let word = word.context("no LID follows the #")?;
    number::parse(word)
        .and_then(|lid| lid.try_into().ok())
        .with_context(|| format!("{} is not a LID", quoted(word)))
}

/// Reads a word such as `4xEDR`. The tool prints question marks for a rate that it could not read.
fn rate(word: &str) -> Option<LinkRate> {
    let (width, speed) = word.split_at(word.find(['x', 'X'])? + 1);
    Some(LinkRate { width: width.parse().ok()?, speed: speed.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "#\n# Topology file\n\nvendid=0x2c9\nswitchguid=0xab(ac)\n\
        Switch\t36 \"S-00000000000000ab\"\t\t# \"a \"leaf\" # lid 9\" enhanced port 0 lid 4 lmc 0\n\
        [2][ext 5]\t\"H-00000000000000cd\"[1](ce) \t\t# \"host\" lid 5 4xXDR\n\
        [3]\t\"R-00000000000000ef\"[2](f0) \t\t# \"router 1xSDR\" lid 65535 ?????\n\n\
        Ca\t2 \"H-00000000000000cd\"\t\t# \"host\"\n\
        [1](ce) \t\"S-00000000000000ab\"[2][ext 5]\t\t# lid 5 lmc 0 \"a \"leaf\" # lid 9\" lid 4 12xFDR10 s=1 w=2\n\n\
        Rt\t2 \"R-00000000000000ef\"\t\t# \"router 1xSDR\"\n\
        [2](f0) \t\"S-00000000000000ab\"[3]\t\t# lid 65535 lmc 0 \"leaf\" lid 4 ?????\n";

    fn summary(text: &str) -> Vec<String> {
        let topology = parse(text.as_bytes()).unwrap();
        let nodes = topology
            .nodes
            .iter()
            .map(|node| format!("{:x} {} {}", node.guid, node.kind, node.description));
        let ports = topology.ports.iter().map(|Port { id, port_guid, lid, peer, rate, .. }| {
            let (peer, rate) = (peer.unwrap(), rate.map_or("?".into(), |rate| rate.to_string()));
            format!(
                "{:x}[{}] {port_guid:x} {lid:?} {:x}[{}] {rate}",
                id.guid, id.number, peer.guid, peer.number
            )
        });
        nodes.chain(ports).collect()
    }

    #[test]
    fn it_reads_each_kind_of_node() {
        let expected = [
            "ab switch a \"leaf\" # lid 9",
            "cd ca host",
            "ef router router 1xSDR",
            "ab[2] ac Some(4) cd[1] 4X XDR",
            "ab[3] ac Some(4) ef[2] ?",
            "cd[1] ce Some(5) ab[2] 12X FDR10",
            "ef[2] f0 None ab[3] ?",
        ];
        assert_eq!(summary(CLEAN), expected);
    }

    #[test]
    fn a_file_as_people_save_it_equals_the_clean_one() {
        for text in [
            format!("\u{feff}{}", CLEAN.replace('\n', " \r\n  ")),
            CLEAN.replace('\t', "    "),
            CLEAN
                .replace("ab", "AB")
                .replace("Switch", "SWITCH")
                .replace("lid 5", "LID 0x5")
                .replace("4xXDR", "4Xxdr"),
            CLEAN.replace("\"H-00000000000000cd\"", "H-00000000000000cd"),
            format!(
                "ibwarn: [7] timeout\nsrc/query_smp.c:186; umad (DR path)\nNon-Chassis Nodes\n{CLEAN}"
            ),
        ] {
            assert_eq!(summary(&text), summary(CLEAN), "{text}");
        }
    }

    #[test]
    fn an_error_names_the_line_and_the_cause() {
        for (text, cause) in [
            (CLEAN.replace("[3]\t", "[300]\t"), "line 8: \"300\" is not a port number"),
            (CLEAN.replace("[3]\t", "[2]\t"), "line 8: port 2 is listed twice"),
            (CLEAN.replace("# lid 5", "# lid five"), "line 11: \"five\" is not a LID"),
            (CLEAN.replace("[1](ce) \t\"S", "[1] \"S"), "line 11: no port GUID"),
            (CLEAN.replace("vendid=", "vendor "), "line 4: \"vendor 0x2c9\" is not a line"),
            (
                CLEAN[..CLEAN.find("Rt").unwrap()].into(),
                "line 8: the peer 0x00000000000000ef has no heading",
            ),
            (CLEAN.repeat(2), "line 20: the node 0x00000000000000ab is listed twice"),
            ("# Nothing\n".into(), "it has no nodes"),
        ] {
            let message = format!("{:#}", parse(text.as_bytes()).unwrap_err());
            assert!(message.starts_with(cause), "{message}");
        }
    }
}
