//! Directed routes over the links that are up now. The routes that discovery took may cross a cable
//! that has been pulled since.

use std::collections::{HashMap, VecDeque};

use ibmad::Route;

use super::{Inventory, KnownPort, ports_of};
use crate::topology::{LinkState, PortId};

pub struct Routes {
    switches: HashMap<u64, Route>,
}

impl Routes {
    /// Finds a shortest route to each switch.
    pub fn new(inventory: &Inventory) -> Routes {
        let mut routes = Routes { switches: HashMap::new() };
        let mut reached = VecDeque::new();
        if let Some(local) = inventory.local {
            if inventory.is_switch(local.guid) {
                routes.switches.insert(local.guid, Route::local());
            }
            reached.push_back(local.guid);
        }
        while let Some(guid) = reached.pop_front() {
            for (&id, known) in inventory.ports.range(ports_of(guid)) {
                let Some(peer) = known.port.peer else { continue };
                if inventory.is_switch(peer.guid) && !routes.switches.contains_key(&peer.guid) {
                    if let Some(route) = routes.through(inventory, id) {
                        routes.switches.insert(peer.guid, route);
                        reached.push_back(peer.guid);
                    }
                }
            }
        }
        routes
    }

    /// Returns the route by which a port's node answers for that port.
    pub fn to(&self, inventory: &Inventory, known: &KnownPort) -> Option<Route> {
        let id = known.port.id;
        if inventory.is_switch(id.guid) {
            self.switches.get(&id.guid).cloned()
        } else if Some(id) == inventory.local {
            Some(Route::local())
        } else {
            self.through(inventory, known.port.peer?)
        }
    }

    /// Returns the route that leaves by a port. Of the adapters, only our own passes an SMP on.
    fn through(&self, inventory: &Inventory, exit: PortId) -> Option<Route> {
        if inventory.ports.get(&exit)?.port.state != LinkState::Up {
            None
        } else if Some(exit) == inventory.local {
            Route::local().through(exit.number)
        } else {
            self.switches.get(&exit.guid)?.through(exit.number)
        }
    }
}
