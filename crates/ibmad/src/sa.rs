//! Queries of the subnet administrator (SA), and the records that tools commonly read.
//!
//! The layouts and the component masks are those of OpenSM's `ib_types.h`.

use std::marker::PhantomData;
use std::net::Ipv6Addr;
use std::time::Duration;

use ibmad_engine::field::*;
use ibmad_engine::wire::{Class, method};

use crate::attributes::{first_bytes, up_to};
use crate::{
    Attribute, ErrorKind, NodeDescription, NodeInfo, Path, Port, PortInfo, Reply, Request, Result,
    SwitchInfo,
};

const CLASS_PORT_INFO: u16 = 0x01;
/// The kernel puts a table together, and its timer does not restart as the segments arrive. The
/// PortInfoRecords of the largest subnet are about 100,000 segments.
const LEAST_TABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// A record that wraps an attribute begins with a LID and two more bytes.
const RECORD_ID_SIZE: usize = 4;

/// A kind of SA record. A program may implement it for those that this crate lacks.
pub trait Record: Sized {
    /// The record's attribute ID.
    const ID: u16;

    /// Reads one record from the start of `data`, and fails if that is too short.
    fn parse(data: &[u8]) -> Result<Self>;
}

/// Selects records of the SA.
#[derive(Clone, Debug)]
pub struct Query<R> {
    pub(crate) mask: u64,
    pub(crate) record: Vec<u8>,
    kind: PhantomData<fn() -> R>,
}

impl<R: Record> Query<R> {
    /// Selects all records.
    pub fn all() -> Self {
        Self::matching(0, [])
    }

    /// Selects the records that equal `record` in the components that the mask's bits name.
    pub fn matching(mask: u64, record: impl Into<Vec<u8>>) -> Self {
        Self { mask, record: record.into(), kind: PhantomData }
    }
}

impl Port {
    /// Fetches the records that match a query from the current subnet manager.
    ///
    /// It first checks that the SA answers, and follows a subnet manager that takes over meanwhile.
    /// Each try for the table then gets at least 10 seconds. ibsim cuts tables off after one MAD,
    /// which gives [`ErrorKind::Malformed`].
    ///
    /// ```no_run
    /// use ibmad::{NodeRecord, Port, Query};
    ///
    /// for node in Port::open_default()?.table(&Query::<NodeRecord>::all())? {
    ///     println!("{} {:?}", node.lid, node.description);
    /// }
    /// # Ok::<(), ibmad::Error>(())
    /// ```
    pub fn table<R: Record>(&self, query: &Query<R>) -> Result<Vec<R>> {
        self.table_by(query, |request| self.call(request))
    }

    /// Does the work of [`Self::table`], and makes each request through `call`.
    pub(crate) fn table_by<R: Record>(
        &self,
        query: &Query<R>,
        call: impl Fn(Request) -> Result<Reply>,
    ) -> Result<Vec<R>> {
        let timeout = self.options().timeout.max(LEAST_TABLE_TIMEOUT);
        let fetch = |sa: Path| {
            // Without this short request, a dead SA would cost the long timeout of the table.
            match call(Request::new(sa, Class::SA.0, method::GET, CLASS_PORT_INFO)) {
                Err(error) if error.kind() != ErrorKind::Refused => Err(error),
                // Linux gives this answer itself when no SA runs on the port
                // (`generate_unmatched_resp` in its `mad.c`).
                Err(error) if error.is_unsupported() => call(Request::table(sa, query)),
                _ => call(Request::table(sa, query).timeout(timeout)),
            }
        };
        let asked = self.subnet_manager()?;
        let reply = match fetch(asked) {
            Err(error) if error.kind() == ErrorKind::Timeout => {
                fetch(self.subnet_manager().ok().filter(|&now| now != asked).ok_or(error)?)
            }
            outcome => outcome,
        };
        reply?.records()
    }
}

fn u16_at(data: &[u8], offset: usize) -> u16 {
    u16::from_be_bytes([data[offset], data[offset + 1]])
}

/// A NodeRecord. A switch has one, and another node has one for each port.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeRecord {
    /// The port's first LID.
    pub lid: u16,
    /// The node, as seen through that port.
    pub info: NodeInfo,
    /// The node's description, as a [`NodeDescription`] holds it.
    pub description: String,
}

impl Record for NodeRecord {
    const ID: u16 = 0x11;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = up_to(data, IB_SA_NR_NODEDESC_F, "NodeRecord")?;
        Ok(Self {
            lid: u16_at(data, 0),
            info: NodeInfo::parse(&data[RECORD_ID_SIZE..])?,
            description: NodeDescription::parse(&data[IB_SA_NR_NODEDESC_F.span()])?.0,
        })
    }
}

impl Query<NodeRecord> {
    /// Selects the record of the port with this GUID.
    pub fn port_guid(guid: u64) -> Self {
        let mut record = vec![0; IB_SA_NR_PORT_GUID_F.span().end];
        IB_SA_NR_PORT_GUID_F.set64(&mut record, guid);
        Self::matching(1 << 8, record)
    }
}

/// A PortInfoRecord.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortInfoRecord {
    /// The port's first LID or, on a switch, that of port 0.
    pub lid: u16,
    /// The port's number.
    pub port: u8,
    /// The PortInfo, as the subnet manager last read it.
    pub info: PortInfo,
}

impl Record for PortInfoRecord {
    const ID: u16 = 0x12;

    fn parse(data: &[u8]) -> Result<Self> {
        let id = first_bytes(data, RECORD_ID_SIZE, "PortInfoRecord")?;
        Ok(Self { lid: u16_at(id, 0), port: id[2], info: PortInfo::parse(&data[id.len()..])? })
    }
}

impl Query<PortInfoRecord> {
    /// Selects the record of one port of the node at a LID.
    pub fn port(lid: u16, port: u8) -> Self {
        let [high, low] = lid.to_be_bytes();
        Self::matching(0b11, [high, low, port])
    }
}

/// A SwitchInfoRecord.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SwitchInfoRecord {
    /// The switch's first LID.
    pub lid: u16,
    /// The SwitchInfo, as the subnet manager last read it.
    pub info: SwitchInfo,
}

impl Record for SwitchInfoRecord {
    const ID: u16 = 0x14;

    fn parse(data: &[u8]) -> Result<Self> {
        let id = first_bytes(data, RECORD_ID_SIZE, "SwitchInfoRecord")?;
        Ok(Self { lid: u16_at(id, 0), info: SwitchInfo::parse(&data[id.len()..])? })
    }
}

/// A LinkRecord. A link has one for each direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkRecord {
    /// The LID of the sending port or, on a switch, that of port 0.
    pub from_lid: u16,
    /// The number of the sending port.
    pub from_port: u8,
    /// The LID of the receiving port or, on a switch, that of port 0.
    pub to_lid: u16,
    /// The number of the receiving port.
    pub to_port: u8,
}

impl Record for LinkRecord {
    const ID: u16 = 0x20;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = first_bytes(data, 6, "LinkRecord")?;
        let (from_lid, to_lid) = (u16_at(data, 0), u16_at(data, 4));
        Ok(Self { from_lid, from_port: data[2], to_lid, to_port: data[3] })
    }
}

/// A PathRecord.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathRecord {
    /// The destination's LID and GID, with the service level to reach it on.
    pub destination: Path,
    /// The LID at which the path begins.
    pub source_lid: u16,
    /// The partition of the path.
    pub pkey: u16,
}

impl Record for PathRecord {
    const ID: u16 = 0x35;

    fn parse(data: &[u8]) -> Result<Self> {
        const PKEY_OFFSET: usize = 50;
        let data = up_to(data, IB_SA_PR_SL_F, "PathRecord")?;
        Ok(Self {
            destination: Path {
                lid: IB_SA_PR_DLID_F.get(data) as u16,
                sl: IB_SA_PR_SL_F.get(data) as u8,
                gid: Some(IB_SA_PR_DGID_F.array::<16>(data).into()),
            },
            source_lid: IB_SA_PR_SLID_F.get(data) as u16,
            pkey: u16_at(data, PKEY_OFFSET),
        })
    }
}

impl Query<PathRecord> {
    /// Selects one path from the port with this GID to each port that it can reach.
    pub fn paths_from(source: Ipv6Addr) -> Self {
        const BY_SOURCE_GID: u64 = 1 << 3;
        let mut query = Self::one_reversible_path(BY_SOURCE_GID);
        IB_SA_PR_SGID_F.set_array(&mut query.record, &source.octets());
        query
    }

    /// Selects one path between two LIDs.
    pub fn path(source_lid: u16, destination_lid: u16) -> Self {
        const BY_BOTH_LIDS: u64 = 1 << 4 | 1 << 5;
        let mut query = Self::one_reversible_path(BY_BOTH_LIDS);
        IB_SA_PR_SLID_F.set(&mut query.record, source_lid.into());
        IB_SA_PR_DLID_F.set(&mut query.record, destination_lid.into());
        query
    }

    /// A reply comes back on the service level of its request, so the path must work both ways.
    fn one_reversible_path(mask: u64) -> Self {
        const BY_REVERSIBLE_AND_COUNT: u64 = 1 << 11 | 1 << 12;
        const REVERSIBLE: u8 = 0x80;
        let mut record = vec![0; IB_SA_PR_SL_F.span().end];
        record[IB_SA_PR_NPATH_F.span().start] = REVERSIBLE | 1;
        Self::matching(mask | BY_REVERSIBLE_AND_COUNT, record)
    }
}
