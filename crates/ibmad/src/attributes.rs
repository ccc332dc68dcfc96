//! The attributes of subnet management that tools commonly read.

use std::fmt::{self, Display};

use ibmad_engine::field::*;
use ibmad_engine::proto::class::link::{Capabilities, LinkFields};
use ibmad_engine::wire::Class;

use crate::address::unicast;
use crate::{Error, ErrorKind, LinkRate, Result};

/// An attribute that a Get reads. A program may implement it for those that this crate lacks.
///
/// ```
/// use ibmad::{Attribute, Error, ErrorKind, Result};
///
/// struct LedInfo(bool);
///
/// impl Attribute for LedInfo {
///     const CLASS: u8 = 0x01;
///     const ID: u16 = 0x31;
///
///     fn parse(data: &[u8]) -> Result<Self> {
///         let first = data.first().ok_or_else(|| Error::new(ErrorKind::Malformed, "no LedInfo"))?;
///         Ok(Self(first & 0x80 != 0))
///     }
/// }
/// assert!(LedInfo::parse(&[0x80]).is_ok_and(|led| led.0));
/// ```
pub trait Attribute: Sized {
    /// The management class. Subnet management is 0x01, also by a directed route.
    const CLASS: u8;
    /// The attribute's ID in that class.
    const ID: u16;

    /// Reads the attribute from the start of `data`, and fails if that is too short.
    fn parse(data: &[u8]) -> Result<Self>;
}

/// Returns the data up to the end of the field `last`, so that reading earlier fields cannot panic.
pub(crate) fn up_to<'a>(data: &'a [u8], last: Field, name: &str) -> Result<&'a [u8]> {
    first_bytes(data, last.span().end, name)
}

pub(crate) fn first_bytes<'a>(data: &'a [u8], size: usize, name: &str) -> Result<&'a [u8]> {
    data.get(..size).ok_or_else(|| {
        let message = format!("{name} needs {size} bytes, but there are {}", data.len());
        Error::new(ErrorKind::Malformed, message)
    })
}

/// What a node is. Its text is `ca`, `switch`, `router` or `unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeKind {
    /// A channel adapter, such as a host's.
    Adapter,
    /// A switch.
    Switch,
    /// A router to other subnets.
    Router,
    /// A NodeType that has no name here.
    Other(u8),
}

impl Display for NodeKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Adapter => "ca",
            Self::Switch => "switch",
            Self::Router => "router",
            Self::Other(_) => "unknown",
        })
    }
}

/// The NodeInfo attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeInfo {
    /// What the node is.
    pub kind: NodeKind,
    /// The number of ports, which leaves out a switch's port 0.
    pub port_count: u8,
    /// The GUID that the nodes of one chassis or adapter card share.
    pub system_guid: u64,
    /// The node's GUID.
    pub guid: u64,
    /// The GUID of the port that answered. A switch has one for all its ports.
    pub port_guid: u64,
    /// The vendor's number for the model.
    pub device_id: u16,
    /// The vendor's OUI.
    pub vendor_id: u32,
    /// The number of the port at which the request arrived.
    pub local_port: u8,
}

impl Attribute for NodeInfo {
    const CLASS: u8 = Class::SMP.0;
    const ID: u16 = 0x11;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = up_to(data, IB_NODE_VENDORID_F, "NodeInfo")?;
        Ok(Self {
            kind: match IB_NODE_TYPE_F.get(data) as u8 {
                1 => NodeKind::Adapter,
                2 => NodeKind::Switch,
                3 => NodeKind::Router,
                other => NodeKind::Other(other),
            },
            port_count: IB_NODE_NPORTS_F.get(data) as u8,
            system_guid: IB_NODE_SYSTEM_GUID_F.get64(data),
            guid: IB_NODE_GUID_F.get64(data),
            port_guid: IB_NODE_PORT_GUID_F.get64(data),
            device_id: IB_NODE_DEVID_F.get(data) as u16,
            vendor_id: IB_NODE_VENDORID_F.get(data),
            local_port: IB_NODE_LOCAL_PORT_F.get(data) as u8,
        })
    }
}

/// The NodeDescription attribute, up to its first NUL.
///
/// U+FFFD stands for bytes that are not UTF-8. A host chooses its own description, which may hold
/// control characters, so escape it for a terminal, as `{:?}` does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeDescription(pub String);

impl Attribute for NodeDescription {
    const CLASS: u8 = Class::SMP.0;
    const ID: u16 = 0x10;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = up_to(data, IB_NODE_DESC_F, "NodeDescription")?;
        let text = data.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(Self(String::from_utf8_lossy(text).into_owned()))
    }
}

/// The SwitchInfo attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SwitchInfo {
    /// Whether port 0 works like an adapter's port. Only then does it have counters.
    pub has_enhanced_port0: bool,
    /// The highest LID in the linear forwarding table.
    pub highest_lid: u16,
}

impl Attribute for SwitchInfo {
    const CLASS: u8 = Class::SMP.0;
    const ID: u16 = 0x12;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = up_to(data, IB_SW_ENHANCED_PORT0_F, "SwitchInfo")?;
        Ok(Self {
            has_enhanced_port0: IB_SW_ENHANCED_PORT0_F.get(data) != 0,
            highest_lid: IB_SW_LINEAR_FDB_TOP_F.get(data) as u16,
        })
    }
}

/// A port's logical state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PortState {
    /// There is no link.
    Down,
    /// The link is up and carries SMPs, but no subnet manager has set it up.
    Init,
    /// A subnet manager is about to make the link active.
    Armed,
    /// The link carries all traffic.
    Active,
    /// A value that has no name here.
    Other(u8),
}

impl PortState {
    pub(crate) fn from_code(code: u32) -> Self {
        match code {
            1 => Self::Down,
            2 => Self::Init,
            3 => Self::Armed,
            4 => Self::Active,
            other => Self::Other(other as u8),
        }
    }
}

/// A port's physical state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PhysicalState {
    /// The port waits for its peer to begin.
    Sleep,
    /// The port looks for a peer, as it does without a cable.
    Polling,
    /// The port has been switched off.
    Disabled,
    /// The two ends are agreeing on a width and a speed.
    Training,
    /// The link is up.
    LinkUp,
    /// The link is recovering from errors.
    ErrorRecovery,
    /// The port is in a test mode.
    PhyTest,
    /// A value that has no name here.
    Other(u8),
}

impl PhysicalState {
    pub(crate) fn from_code(code: u32) -> Self {
        match code {
            1 => Self::Sleep,
            2 => Self::Polling,
            3 => Self::Disabled,
            4 => Self::Training,
            5 => Self::LinkUp,
            6 => Self::ErrorRecovery,
            7 => Self::PhyTest,
            other => Self::Other(other as u8),
        }
    }
}

impl Display for PortState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

impl Display for PhysicalState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// The PortInfo attribute. The request's [modifier](crate::Request::modifier) chooses the port.
///
/// A switch has its LID, subnet prefix, subnet manager and capability masks only in port 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortInfo {
    /// The port's first LID, or none if no subnet manager has given it one.
    pub lid: Option<u16>,
    /// The port has 2 to the power of this many LIDs.
    pub lmc: u8,
    /// The upper half of the port's GIDs.
    pub subnet_prefix: u64,
    /// The LID of the master subnet manager, if the port knows one.
    pub sm_lid: Option<u16>,
    /// The service level of the path to that subnet manager.
    pub sm_sl: u8,
    /// The number of the port at which the request arrived.
    pub local_port: u8,
    /// The logical state.
    pub state: PortState,
    /// The physical state.
    pub physical_state: PhysicalState,
    /// The CapabilityMask field.
    pub capability_mask: u32,
    /// The CapabilityMask2 field.
    pub capability_mask2: u16,
    pub(crate) link: LinkFields,
}

impl PortInfo {
    /// Returns the link's width and speed, or none if it is down or they are not known here.
    ///
    /// For a port of a switch, pass the PortInfo of port 0, which says which speed fields are
    /// valid. One that [`Attribute::parse`] has read shows FDR10 as QDR, but one from discovery
    /// does not.
    pub fn rate(&self, switch_port0: Option<&Self>) -> Option<LinkRate> {
        LinkRate::from_engine(self.link.active(switch_port0.unwrap_or(self).capabilities())?)
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities::new(self.capability_mask, self.capability_mask2)
    }
}

impl Attribute for PortInfo {
    const CLASS: u8 = Class::SMP.0;
    const ID: u16 = 0x15;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = up_to(data, IB_PORT_LINK_SPEED_EXT_ENABLED_F, "PortInfo")?;
        Ok(Self {
            lid: unicast(IB_PORT_LID_F.get(data) as u16),
            lmc: IB_PORT_LMC_F.get(data) as u8,
            subnet_prefix: IB_PORT_GID_PREFIX_F.get64(data),
            sm_lid: unicast(IB_PORT_SMLID_F.get(data) as u16),
            sm_sl: IB_PORT_SMSL_F.get(data) as u8,
            local_port: IB_PORT_LOCAL_PORT_F.get(data) as u8,
            state: PortState::from_code(IB_PORT_STATE_F.get(data)),
            physical_state: PhysicalState::from_code(IB_PORT_PHYS_STATE_F.get(data)),
            capability_mask: IB_PORT_CAPMASK_F.get(data),
            capability_mask2: IB_PORT_CAPMASK2_F.get(data) as u16,
            link: LinkFields::parse(data),
        })
    }
}
