//! What a port knows of itself: its kind of link, its management partition and its subnet manager.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::Port;
use super::call::BlockingCall;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::field::IB_NODE_BASE_VERS_F;
use crate::proto::class::{self, NODE_INFO, Operation, PORT_INFO};
use crate::proto::demux::WantedTid;
use crate::proto::sa_table::SubnetManager;
use crate::proto::transaction::{Policy, Transaction};
use crate::time::{Micros, SECOND, Time};
use crate::transport::Transport;
use crate::wire::{Agent, BaseVersion, Class, Packet, method};

/// How long a reading of the P_Key table serves. It takes a file for each entry.
const PKEY_LIFETIME: Micros = 10 * SECOND;

/// `enum madx_link`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    InfiniBand = 1,
    Ethernet = 2,
    OmniPath = 3,
}

/// Threads that find it empty at once each ask, and store the same.
#[derive(Default)]
pub struct LocalCache {
    link: AtomicU8,
    default_pkey_index: AtomicU32,
    pkey_expiry: AtomicU64,
}

impl<T: Transport> Port<T> {
    pub fn link(&self) -> Result<Link> {
        let known = self.local.link.load(Relaxed);
        let mut links = [Link::InfiniBand, Link::Ethernet, Link::OmniPath].into_iter();
        links.find(|&link| link as u8 == known).map_or_else(
            || self.find_link().inspect(|&link| self.local.link.store(link as u8, Relaxed)),
            Ok,
        )
    }

    /// The kernel calls an Omni-Path link InfiniBand. Its NodeInfo tells them apart (`port_is_opa`
    /// in libopamgt).
    fn find_link(&self) -> Result<Link> {
        let attributes = self.transport().attributes().unwrap_or_default();
        if attributes.is_ethernet {
            return Ok(Link::Ethernet);
        }
        // A port without subnet management is a virtual function, and Omni-Path has none.
        let Ok(agent) = self.any_agent(Class::DIRECTED_SMP) else { return Ok(Link::InfiniBand) };
        let pkey_index = attributes.full_pkey_index.or(attributes.limited_pkey_index);
        let reply = self.ask_self(agent, NODE_INFO, pkey_index.unwrap_or(0))?;
        let version = IB_NODE_BASE_VERS_F.get(&reply.mad[Class::DIRECTED_SMP.data_offset()..]);
        Ok(if version == BaseVersion::OmniPath as u32 { Link::OmniPath } else { Link::InfiniBand })
    }

    pub(super) fn require_omni_path(&self, class: Class) -> Result<()> {
        let is_usable = class.can_be_registered() && self.link()? == Link::OmniPath;
        if is_usable { Ok(()) } else { Err(Error::Invalid) }
    }

    /// For a request of `madx.h` whose address names none: that of the management partition on
    /// Omni-Path, where it is not the first, and 0 elsewhere.
    pub(super) fn default_pkey_index(&self) -> u16 {
        let expiry = Time(self.local.pkey_expiry.load(Relaxed));
        if expiry != Time::NEVER && expiry <= self.transport().recently() {
            self.read_pkey_table();
        }
        self.local.default_pkey_index.load(Relaxed) as u16
    }

    /// Where the link makes no difference it is not asked for, and so never on most InfiniBand ports.
    pub(super) fn read_pkey_table(&self) -> Option<u16> {
        let index = self.transport().attributes().and_then(|port| port.full_pkey_index);
        let link = index.filter(|&index| index != 0).map(|_| self.link());
        let is_final =
            index == Some(0) || matches!(link, Some(Ok(Link::InfiniBand | Link::Ethernet)));
        let default = index.filter(|_| link == Some(Ok(Link::OmniPath))).unwrap_or(0);
        let expiry =
            if is_final { Time::NEVER } else { self.transport().recently() + PKEY_LIFETIME };
        self.local.default_pkey_index.store(default.into(), Relaxed);
        self.local.pkey_expiry.store(expiry.0, Relaxed);
        index
    }

    /// The one of the moment. The port itself is asked only where the kernel knows none, as under ibsim.
    pub(super) fn subnet_manager(&self) -> Result<SubnetManager> {
        let attributes = self.transport().attributes();
        let known =
            attributes.and_then(|it| SubnetManager::new(it.sm_lid, it.sm_sl, it.subnet_prefix));
        let agent = self.agent(Class::DIRECTED_SMP);
        if known.is_some() || agent == Agent::NONE {
            return known.ok_or(Error::Unreachable);
        }
        let reply = self.ask_self(agent, PORT_INFO, self.default_pkey_index())?;
        let info = &reply.mad[Class::DIRECTED_SMP.data_offset()..];
        SubnetManager::from_port_info(info).ok_or(Error::Unreachable)
    }

    /// A Get by a directed route of no hops, which warns of nothing.
    fn ask_self(&self, agent: Agent, attribute: u32, pkey_index: u16) -> Result<Packet> {
        let (mut to, mut reply) = (PortId::LOCAL, Packet::empty());
        let request = class::smp(
            &mut to,
            Operation::new(method::GET, attribute, 0, 0),
            self.settings.m_key(),
        );
        let retry = self.settings.retry(0, 0)?;
        let transaction = &mut Transaction::new(request.class, 0, Policy::RPC, retry);
        let packet = transaction.request_mut();
        self.compose(packet, &request, &to, None, &[])?;
        (packet.header.agent, packet.header.route.pkey_index) = (agent, pkey_index);
        let mut call =
            BlockingCall { transaction, to: &mut to, packet: &mut reply, listener: |_| {} };
        self.run(&mut call, WantedTid::Fresh, &mut 0).map(|()| reply)
    }
}
