//! The service level of the path to each port. With LASH or torus routing, a packet on another SL than the
//! one that the SA gives can cause a credit deadlock.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use ibmad::{ErrorKind, PathRecord, Port, PortStatus, Query, Request};

use super::next_before;
use crate::inventory::Inventory;

/// Asks the SA for all paths. A port for which it gives none keeps the SL that it had.
pub fn learn_service_levels(
    port: &Port,
    status: &PortStatus,
    inventory: &mut Inventory,
    deadline: Option<Instant>,
) -> ibmad::Result<()> {
    let paths = match port.table(&Query::paths_from(status.gid)) {
        // An SA may refuse so large a table, and ibsim cannot carry one.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Refused | ErrorKind::Malformed | ErrorKind::TooLarge
            ) =>
        {
            ask_one_by_one(port, status, inventory, deadline)?
        }
        table => table?,
    };
    let levels: HashMap<u16, u8> =
        paths.iter().map(|path| (path.destination.lid, path.destination.sl)).collect();
    for known in inventory.ports.values_mut() {
        known.sl = known.port.lid.and_then(|lid| levels.get(&lid).copied()).or(known.sl);
    }
    Ok(())
}

fn ask_one_by_one(
    port: &Port,
    status: &PortStatus,
    inventory: &Inventory,
    deadline: Option<Instant>,
) -> ibmad::Result<Vec<PathRecord>> {
    let (sa, mut queue) = (port.subnet_manager()?, port.queue()?);
    // The ports whose SL is unknown go first, so that a deadline does not always cut off the same ones.
    let lids: BTreeSet<_> = inventory
        .ports
        .values()
        .filter_map(|known| Some((known.sl.is_some(), known.port.lid?)))
        .collect();
    for (_, lid) in lids {
        queue.submit(Request::record(sa, &Query::path(status.lid.unwrap_or(0), lid)), ());
    }
    let mut paths = Vec::new();
    while let Some(((), outcome)) = next_before(&mut queue, deadline) {
        // The SA refuses the query for a port that it no longer has.
        paths.extend(outcome.and_then(|reply| reply.records::<PathRecord>()).unwrap_or_default());
    }
    Ok(paths)
}
