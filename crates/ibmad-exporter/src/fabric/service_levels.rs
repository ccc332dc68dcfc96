//! The service level of the path to each port. With LASH or torus routing, a packet on another SL
//! than the one that the SA gives can cause a credit deadlock.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use ibmad::{Error, ErrorKind, PathRecord, Port, PortStatus, Query, Request, Result};

use super::next_before;
use crate::inventory::Inventory;

/// One try must cover the whole table, which the SA first has to compute.
const TABLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Asks the SA for all paths. A port for which it gives none keeps the SL that it had.
pub fn learn_service_levels(
    port: &Port,
    status: &PortStatus,
    inventory: &mut Inventory,
    deadline: Option<Instant>,
) -> Result<()> {
    let (sa, mut queue) = (port.subnet_manager()?, port.queue()?);
    let own_lid = status.lid.unwrap_or(0);
    let path_to = |lid| Request::record(sa, &Query::path(own_lid, lid));
    let mut ask = |request| -> Result<Vec<PathRecord>> {
        queue.submit(request, ());
        let outcome = next_before(&mut queue, deadline).map(|((), outcome)| outcome);
        outcome
            .unwrap_or_else(|| {
                Err(Error::new(ErrorKind::Timeout, "it has not answered by the deadline"))
            })?
            .records()
    };

    // This short query shows a dead SA without the long timeout of a table. If only the subnet
    // manager's process has died, its host's kernel refuses the query as unsupported.
    match ask(path_to(own_lid)) {
        Err(error) if error.kind() != ErrorKind::Refused || error.is_unsupported() => {
            return Err(error);
        }
        _ => {}
    }
    let paths = match ask(Request::table(sa, &Query::paths_from(status.gid)).timeout(TABLE_TIMEOUT))
    {
        // An SA may refuse so large a table, and ibsim cannot carry one.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Refused | ErrorKind::Malformed | ErrorKind::TooLarge
            ) =>
        {
            // The ports whose SL is unknown go first, so that a deadline does not always cut off
            // the same ones.
            let lids: BTreeSet<_> = inventory
                .ports
                .values()
                .filter_map(|known| Some((known.sl.is_some(), known.port.lid?)))
                .collect();
            lids.into_iter().for_each(|(_, lid)| queue.submit(path_to(lid), ()));
            // The SA refuses the query for a port that it no longer has.
            let outcomes = std::iter::from_fn(|| next_before(&mut queue, deadline));
            outcomes.filter_map(|((), outcome)| outcome.ok()?.records().ok()).flatten().collect()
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
