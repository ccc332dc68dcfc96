//! The file that `ibnetdiscover --cache` writes: a header, the nodes and then the ports, all
//! little-endian.
//!
//! A node lists its ports by port GUID and number, and a port names its peer in the same way. If a
//! PortInfo timed out during the discovery, a port is listed but has no record. What the other
//! records say of it is then used.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ibmad::{Attribute, NodeDescription, NodeKind, PortInfo};

use crate::topology::{Node, Port, PortId, Topology};

const MAGIC: [u8; 4] = 0x8fe7_832b_u32.to_le_bytes();
const VERSION: u32 = 1;
/// The size of SwitchInfo, NodeInfo, NodeDescription and PortInfo, which are stored as they came.
const ATTRIBUTE: usize = 64;

/// A port GUID and a port number.
type Key = (u64, u8);

pub(super) fn is_cache(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

pub fn parse(bytes: &[u8]) -> Result<Topology> {
    let mut reader = Reader { rest: bytes };
    read_cache(&mut reader).with_context(|| format!("byte {}", bytes.len() - reader.rest.len()))
}

fn read_cache(reader: &mut Reader<'_>) -> Result<Topology> {
    ensure!(reader.bytes()? == MAGIC, "it is not a cache of ibnetdiscover");
    let version = reader.u32()?;
    ensure!(
        version == VERSION,
        "the cache has version {version}, and only version {VERSION} is known"
    );
    let (node_count, port_count) = (reader.u32()?, reader.u32()?);
    let _first_node_and_hops: [u8; 12] = reader.bytes()?;

    let mut topology = Topology::default();
    let mut indexes = HashMap::<Key, usize>::new();
    for _ in 0..node_count {
        let (node, switch_lid, keys) = read_node(reader)?;
        for (port_guid, number) in keys.into_iter().filter(|&(_, number)| number != 0) {
            indexes.entry((port_guid, number)).or_insert_with(|| {
                topology.ports.push(Port::listed(
                    PortId { guid: node.guid, number },
                    port_guid,
                    switch_lid,
                ));
                topology.ports.len() - 1
            });
        }
        topology.nodes.push(node);
    }
    ensure!(!topology.nodes.is_empty(), "the cache has no nodes");

    let records = (0..port_count).map(|_| read_port(reader)).collect::<Result<Vec<_>>>()?;
    let switch_infos: HashMap<u64, &PortInfo> = records
        .iter()
        .filter(|record| record.key.1 == 0)
        .map(|record| (record.key.0, &record.info))
        .collect();
    for record in &records {
        let Some(&index) = indexes.get(&record.key) else { continue };
        let port = &mut topology.ports[index];
        port.lid = port.lid.or(Port::listed(port.id, port.port_guid, record.lid).lid);
        let rate = record.info.rate(switch_infos.get(&record.key.0).copied());
        let Some(&peer) = record.peer.and_then(|key| indexes.get(&key)) else { continue };
        for (near, far) in [(index, peer), (peer, index)] {
            topology.ports[near].peer = Some(topology.ports[far].id);
            topology.ports[near].rate = topology.ports[near].rate.or(rate);
        }
    }
    Ok(topology)
}

/// Returns the node, its LID if it is a switch, and the list of its ports.
fn read_node(reader: &mut Reader<'_>) -> Result<(Node, u16, Vec<Key>)> {
    let switch_lid = reader.u16()?;
    let _lmc_port0_and_switch_info: [u8; 2 + ATTRIBUTE] = reader.bytes()?;
    let guid = reader.u64()?;
    let kind = match reader.u8()? {
        1 => NodeKind::Adapter,
        2 => NodeKind::Switch,
        3 => NodeKind::Router,
        other => NodeKind::Other(other),
    };
    let _port_count_and_node_info: [u8; 1 + ATTRIBUTE] = reader.bytes()?;
    let NodeDescription(description) = NodeDescription::parse(&reader.bytes::<ATTRIBUTE>()?)?;
    let keys = (0..reader.u8()?).map(|_| reader.key()).collect::<Result<_>>()?;
    Ok((
        Node { guid, kind, description },
        if kind == NodeKind::Switch { switch_lid } else { 0 },
        keys,
    ))
}

struct PortRecord {
    key: Key,
    lid: u16,
    info: PortInfo,
    peer: Option<Key>,
}

fn read_port(reader: &mut Reader<'_>) -> Result<PortRecord> {
    let key = reader.key()?;
    let _number_on_chassis = reader.u8()?;
    let lid = reader.u16()?;
    let _lmc = reader.u8()?;
    let info = PortInfo::parse(&reader.bytes::<ATTRIBUTE>()?)?;
    let _node_guid = reader.u64()?;
    let (has_peer, peer) = (reader.u8()? != 0, reader.key()?);
    Ok(PortRecord { key, lid, info, peer: has_peer.then_some(peer) })
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl Reader<'_> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some((bytes, rest)) = self.rest.split_first_chunk() else {
            bail!(
                "the cache is cut short; it must be a whole file from \"ibnetdiscover --cache FILE\""
            );
        };
        self.rest = rest;
        Ok(*bytes)
    }

    fn u8(&mut self) -> Result<u8> {
        self.bytes().map(u8::from_le_bytes)
    }

    fn u16(&mut self) -> Result<u16> {
        self.bytes().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn key(&mut self) -> Result<Key> {
        Ok((self.u64()?, self.u8()?))
    }
}
