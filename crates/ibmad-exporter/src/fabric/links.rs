//! Reads the state and rate of a few links again, between discoveries.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ibmad::{ErrorKind, NodePort, Port};

use crate::inventory::{Failure, Inventory, KnownPort, Routes};
use crate::topology::{LinkState, PortId};

/// The switches' ends get this long, and then the adapters'. With the default interval, that is the
/// time between a sweep's deadline and the next sweep.
const TIME_FOR_EACH_END: Duration = Duration::from_millis(1500);
/// A port takes several requests in turn. With too many ports at once, none would be done in time.
const BATCH: usize = 256;
/// One look after a flap is not enough where the SA is asked, which learns of it only in the
/// manager's next sweep.
const WATCH_AFTER_FLAP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Findings {
    /// A link or a LID has changed, so the subnet manager may have chosen other paths.
    pub has_changed: bool,
    /// There is something that only a discovery can name, such as another node at the end of a
    /// cable.
    pub needs_discovery: bool,
}

/// Looks at both ends of each link that is down or inactive, that may have flapped, or that has a
/// port which failed.
pub fn look_again(port: &Port, inventory: &mut Inventory) -> Findings {
    let suspects = inventory.ports.values().filter(|known| is_suspect(known));
    let ends: BTreeSet<PortId> =
        suspects.flat_map(|known| [Some(known.port.id), known.port.peer]).flatten().collect();
    // An SMP reaches an adapter only through its link. So the switch is asked first whether that
    // link is up.
    let (near, far): (Vec<_>, Vec<_>) = ends
        .into_iter()
        .partition(|&id| inventory.is_switch(id.guid) || Some(id) == inventory.local);
    let mut findings = Findings::default();
    for ends in [near, far].into_iter().filter(|ends| !ends.is_empty()) {
        let deadline = Instant::now() + TIME_FOR_EACH_END;
        // The ports for which no time is left stay as they are, and are suspects again after the
        // next sweep.
        for batch in
            reachable(inventory, ends).chunks_mut(BATCH).take_while(|_| Instant::now() < deadline)
        {
            let outcomes = port.refresh(batch.iter_mut().map(|(_, port)| port), Some(deadline));
            for ((id, fresh), outcome) in batch.iter().zip(outcomes) {
                match outcome {
                    Ok(()) => record(inventory, *id, fresh.clone(), &mut findings),
                    Err(error) => {
                        findings.needs_discovery |= error.kind() == ErrorKind::Changed;
                        inventory.ports.get_mut(id).expect("it was reachable").lose_sight();
                    }
                }
            }
        }
    }
    findings
}

fn is_suspect(known: &KnownPort) -> bool {
    // A sweep that ran out of time says nothing about a link, and more requests would not help it.
    let has_failed = known.failure.is_some_and(|failure| failure != Failure::Deadline);
    let is_in_doubt = known.port.state != LinkState::Up && known.port.discovered.is_some();
    let has_flapped = known.last_flap.is_some_and(|time| time.elapsed() < WATCH_AFTER_FLAP);
    has_failed || has_flapped || is_in_doubt || known.port.is_inactive()
}

/// Returns those of the ports that can be asked, each with its route of the moment. Links that are
/// known to be down come last. Otherwise the nearest come first, because a cable that has just been
/// pulled leaves everything behind it to time out.
fn reachable(inventory: &mut Inventory, ends: Vec<PortId>) -> Vec<(PortId, NodePort)> {
    let routes = Routes::new(inventory);
    let mut ports = Vec::new();
    for id in ends {
        let Some(known) = inventory.ports.get(&id) else { continue };
        match (known.port.discovered.clone(), routes.to(inventory, known)) {
            (Some(mut port), Some(route)) => {
                // A port that came from the SA has no route, and is read from the SA again.
                port.route = port.route.and(Some(route));
                ports.push((id, port));
            }
            _ => inventory.ports.get_mut(&id).expect("it was just found").lose_sight(),
        }
    }
    ports.sort_by_key(|(_, port)| {
        (!port.is_up(), port.route.as_ref().map(|route| route.hops().len()))
    });
    ports
}

fn record(inventory: &mut Inventory, id: PortId, fresh: NodePort, findings: &mut Findings) {
    let known = &inventory.ports[&id];
    let (state, rate, lid) = (LinkState::of(&fresh), fresh.rate(), fresh.lid);
    let has_come_up = known.port.state == LinkState::Down && state == LinkState::Up;
    let has_gone_down = known.port.state == LinkState::Up && state == LinkState::Down;
    findings.has_changed |= has_come_up || has_gone_down || lid != known.port.lid;
    // The route to an adapter crosses its cable, and so proves who is there. The route to a switch
    // need not.
    let is_to_known_adapter = inventory.peer_of(known).is_some_and(|peer| {
        peer.port.discovered.is_some() && !inventory.is_switch(peer.port.id.guid)
    });
    findings.needs_discovery |= has_come_up && inventory.is_switch(id.guid) && !is_to_known_adapter;
    // If the link was down before the sweep and after it, an adapter that answered has been plugged
    // in elsewhere.
    let has_stayed_down = known.port.state == LinkState::Down && state == LinkState::Down;
    findings.needs_discovery |= has_stayed_down
        && is_to_known_adapter
        && inventory.peer_of(known).is_some_and(|peer| peer.counters.is_some());

    if lid != known.port.lid {
        inventory.set_lid(id.guid, fresh.guid, lid);
    }
    let known = inventory.ports.get_mut(&id).expect("it was reachable");
    known.port.state = state;
    known.port.rate = rate.or(known.port.rate);
    known.port.discovered = Some(fresh);
    known.last_seen = Instant::now();
    // Both ends of a link run at one rate, and the other end may not answer.
    if let Some(peer) = known.port.peer.and_then(|peer| inventory.ports.get_mut(&peer)) {
        peer.port.rate = rate.or(peer.port.rate);
        if has_come_up && peer.port.state == LinkState::Down {
            peer.port.state = LinkState::Unknown;
        }
    }
}
