//! Asks the fabric for the address of the local port, of the subnet manager, or of the port with a
//! given GUID or GID.
//!
//! A `timeout_ms` here is the program's own argument, which [`resolve::timeout_ms`] has yet to
//! check. It applies to each query, and not to the whole look-up.

use crate::address::{DrPath, Gid, PortId, is_unicast, or_permissive};
use crate::error::Result;
use crate::port::Port;
use crate::proto::class::sa::{self, Path};
use crate::proto::class::{Data, NODE_INFO, Operation, PORT_INFO};
use crate::proto::resolve::{self, LocalPort, Lookup};
use crate::transport::Transport;
use crate::wire::method;

impl<T: Transport> Port<T> {
    pub fn find_local_port(&self) -> Result<LocalPort> {
        // Both queries share one address, so that a redirect of the first also applies to the
        // second, as in the C library.
        let mut local = PortId::LOCAL;
        let node_info = self.get(&mut local, NODE_INFO, 0)?;
        Ok(LocalPort::parse(&node_info, &self.get(&mut local, PORT_INFO, 0)?))
    }

    /// Sets `sm` to the subnet manager's address. After a failure `sm` is all zeros.
    pub fn find_subnet_manager(&self, sm: &mut PortId, timeout_ms: i32) -> Result<()> {
        *sm = PortId::LOCAL;
        *sm = resolve::subnet_manager(&self.ask_local(PORT_INFO, timeout_ms)?)?;
        Ok(())
    }

    /// Asks the fabric what `lookup` names, and writes the answer into `found`.
    ///
    /// A look-up by GUID or GID asks the subnet administrator at `sm`. If `sm` has no unicast LID,
    /// it is looked up and filled in first.
    pub fn look_up(
        &self,
        lookup: Lookup,
        found: &mut PortId,
        sm: &mut PortId,
        timeout_ms: i32,
    ) -> Result<()> {
        match lookup {
            Lookup::SourceLid(path) => {
                let source_lid = or_permissive(self.find_local_port()?.lid);
                found.path = DrPath { source_lid, ..path };
            }
            Lookup::Gid(gid) => {
                self.complete_sm(sm, timeout_ms)?;
                self.find_path(found, &gid, &gid, sm, timeout_ms)?;
            }
            Lookup::Guid(guid) => {
                self.complete_sm(sm, timeout_ms)?;
                let source = resolve::source_gid(&self.ask_local(NODE_INFO, timeout_ms)?);
                let destination = resolve::destination_gid(&found.gid, guid);
                found.gid = destination;
                found.sl = self.find_path(found, &source, &destination, sm, timeout_ms)?.sl;
            }
        }
        Ok(())
    }

    fn complete_sm(&self, sm: &mut PortId, timeout_ms: i32) -> Result<()> {
        if is_unicast(sm.lid.into()) { Ok(()) } else { self.find_subnet_manager(sm, timeout_ms) }
    }

    /// Asks for the path from `source` to `destination`, and sets the LID of `found` to the
    /// destination's, or to -1 if the query fails.
    fn find_path(
        &self,
        found: &mut PortId,
        source: &Gid,
        destination: &Gid,
        sm: &mut PortId,
        timeout_ms: i32,
    ) -> Result<Path> {
        let timeout_ms = resolve::timeout_ms(timeout_ms, self.settings.timeout_ms(0));
        let path = self.query_path(sm, source, destination, timeout_ms, &mut [0; sa::DATA_SIZE]);
        found.lid = path.as_ref().map_or(-1, |path| path.lid.into());
        path
    }

    fn ask_local(&self, attribute: u32, timeout_ms: i32) -> Result<Data> {
        self.get(
            &mut { PortId::LOCAL },
            attribute,
            resolve::timeout_ms(timeout_ms, self.settings.timeout_ms(0)),
        )
    }

    fn get(&self, to: &mut PortId, attribute: u32, timeout_ms: i32) -> Result<Data> {
        self.smp(to, Operation::new(method::GET, attribute, 0, timeout_ms as u32), &[])
    }
}
