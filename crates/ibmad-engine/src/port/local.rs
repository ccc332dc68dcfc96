//! How a port learns its own link layer, P_Key table and subnet manager, and keeps what it has
//! learnt.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::Port;
use super::call::BlockingCall;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::proto::class::{self, NODE_INFO, Operation, PORT_INFO};
use crate::proto::demux::WantedTid;
use crate::proto::local::{DefaultPkey, LinkLayer, management_pkey_index};
use crate::proto::sa_table::SubnetManager;
use crate::proto::transaction::{Policy, Transaction};
use crate::time::Time;
use crate::transport::Transport;
use crate::wire::{Agent, Class, Packet, method};

/// This cache needs no lock. Threads that find a value missing at the same time each ask for it,
/// and store the same answer.
#[derive(Default)]
pub struct LocalCache {
    /// This holds a [`LinkLayer`], or 0 until that is known.
    link_layer: AtomicU8,
    default_pkey_index: AtomicU32,
    pkey_expiry: AtomicU64,
}

impl<T: Transport> Port<T> {
    pub fn link_layer(&self) -> Result<LinkLayer> {
        if let Some(known) = self.known_link_layer() {
            return Ok(known);
        }
        self.find_link_layer().inspect(|&found| self.local.link_layer.store(found as u8, Relaxed))
    }

    /// Returns the link layer if it has been looked up already. On an Omni-Path port,
    /// [`Self::default_pkey_index`] looks it up.
    pub(super) fn known_link_layer(&self) -> Option<LinkLayer> {
        let known = self.local.link_layer.load(Relaxed);
        LinkLayer::ALL.into_iter().find(|&layer| layer as u8 == known)
    }

    fn find_link_layer(&self) -> Result<LinkLayer> {
        let attributes = self.transport().attributes().unwrap_or_default();
        if attributes.is_ethernet {
            return Ok(LinkLayer::Ethernet);
        }
        // A port without subnet management is a virtual function, and Omni-Path has no virtual
        // functions.
        let Ok(agent) = self.any_agent(Class::DIRECTED_SMP) else {
            return Ok(LinkLayer::InfiniBand);
        };
        let pkey_index = management_pkey_index(&attributes).unwrap_or(0);
        let reply = self.ask_self(agent, NODE_INFO, pkey_index)?;
        Ok(LinkLayer::from_node_info(&reply.mad[Class::DIRECTED_SMP.data_offset()..]))
    }

    pub(super) fn require_omni_path(&self, class: Class) -> Result<()> {
        let is_usable = class.can_be_registered() && self.link_layer()? == LinkLayer::OmniPath;
        if is_usable { Ok(()) } else { Err(Error::Invalid) }
    }

    /// Returns the index that [`DefaultPkey`] describes.
    pub(super) fn default_pkey_index(&self) -> u16 {
        let expiry = Time(self.local.pkey_expiry.load(Relaxed));
        if expiry != Time::NEVER && expiry <= self.transport().recently() {
            self.read_pkey_table();
        }
        self.local.default_pkey_index.load(Relaxed) as u16
    }

    #[cold]
    fn read_pkey_table(&self) {
        let attributes = self.transport().attributes().unwrap_or_default();
        let chosen =
            DefaultPkey::choose(self.transport().recently(), &attributes, || self.link_layer());
        self.local.default_pkey_index.store(chosen.index.into(), Relaxed);
        self.local.pkey_expiry.store(chosen.expiry.0, Relaxed);
    }

    /// Returns the current subnet manager. The port's own agent is asked only where the kernel
    /// knows none, as under ibsim.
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

    /// Gets an attribute from the port's own agent, by a directed route of no hops. The program did
    /// not ask for this, so a failure prints no warning.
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
        let mut call = BlockingCall {
            transaction,
            to: &mut to,
            packet: &mut reply,
            listener: |_| {},
            set_tries: None,
        };
        self.run(&mut call, WantedTid::Fresh, &mut 0).map(|()| reply)
    }
}
