use super::*;

const HOUR: Duration = Duration::from_secs(60 * 60);

/// Nodes with a GUID from 100 up are switches. Node 1 is the local one.
type Cable = [(u64, u8); 2];
const OWN: Cable = [(1, 1), (100, 1)];
const HOST: Cable = [(2, 1), (100, 2)];

fn id((guid, number): (u64, u8)) -> PortId {
    PortId { guid, number }
}

fn topology(cables: &[Cable], down: &[(u64, u8)]) -> Topology {
    let port = |end: (u64, u8), peer, state| Port {
        peer,
        state,
        ..Port::listed(id(end), end.0, end.0 as u16)
    };
    let up = cables
        .iter()
        .flat_map(|&[a, b]| [(a, b), (b, a)])
        .map(|(a, b)| port(a, Some(id(b)), LinkState::Up));
    let ports: Vec<Port> =
        up.chain(down.iter().map(|&end| port(end, None, LinkState::Down))).collect();
    let kind = |guid| if guid >= 100 { NodeKind::Switch } else { NodeKind::Adapter };
    let nodes = ports.iter().map(|port| Node {
        guid: port.id.guid,
        kind: kind(port.id.guid),
        description: String::new(),
    });
    Topology { nodes: nodes.collect(), ports, local: Some(id(OWN[0])) }
}

fn discovered(cables: &[Cable], now: Instant) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.merge_discovery(topology(cables, &[(100, 9)]), now);
    inventory
}

/// Lists the ports whose link is up, or those whose link is not.
fn ports(inventory: &Inventory, up: bool) -> Vec<(u64, u8)> {
    let chosen = inventory.ports.values().filter(|known| inventory.is_link_up(known) == up);
    chosen.map(|known| (known.port.id.guid, known.port.id.number)).collect()
}

#[test]
fn a_missing_port_and_its_peer_stay_for_a_day() {
    let start = Instant::now();
    let mut inventory = discovered(&[OWN, HOST], start);
    for (hours, down) in [(1, &HOST[..]), (23, &HOST), (24, &[])] {
        inventory.merge_discovery(topology(&[OWN], &[HOST[1], (100, 9)]), start + hours * HOUR);
        inventory.forget_missing(start + hours * HOUR);
        assert_eq!(
            (ports(&inventory, true), ports(&inventory, false)),
            (OWN.into(), down.into()),
            "{hours} hours"
        );
    }
    assert_eq!(inventory.nodes.len(), 2);
}

#[test]
fn past_the_limit_the_port_that_has_been_missing_longest_is_forgotten_first() {
    let (start, other) = (Instant::now(), [(3, 1), (100, 3)]);
    let mut inventory = discovered(&[OWN, HOST, other], start);
    inventory.merge_discovery(topology(&[OWN, HOST], &[other[1]]), start + HOUR);
    inventory.merge_discovery(topology(&[OWN], &[HOST[1], other[1]]), start + 2 * HOUR);
    for (most, down) in [(6, &[HOST[0], other[0], HOST[1], other[1]][..]), (5, &HOST)] {
        inventory.forget_oldest(start + 2 * HOUR, most);
        assert_eq!((ports(&inventory, true), ports(&inventory, false)), (OWN.into(), down.into()));
    }
}

#[test]
fn a_port_in_the_file_stays_for_ever() {
    let start = Instant::now();
    let mut inventory = Inventory::from_file(topology(&[OWN, HOST], &[]), start);
    inventory.merge_discovery(topology(&[OWN], &[HOST[1]]), start + 100 * HOUR);
    inventory.forget_missing(start + 100 * HOUR);
    assert_eq!(ports(&inventory, false), HOST);
    assert_eq!(inventory.ports[&id(HOST[1])].port.peer, Some(id(HOST[0])));
}

#[test]
fn a_port_in_the_file_outlasts_a_peer_that_the_file_lacks() {
    let (start, replaced) = (Instant::now(), [(3, 1), HOST[1]]);
    let mut inventory = Inventory::from_file(topology(&[OWN, HOST], &[]), start);
    inventory.merge_discovery(topology(&[OWN, replaced], &[]), start);
    inventory.merge_discovery(topology(&[OWN], &[HOST[1]]), start + 100 * HOUR);
    inventory.forget_missing(start + 100 * HOUR);
    assert_eq!(ports(&inventory, false), [HOST[1]]);
    assert_eq!(inventory.ports[&id(HOST[1])].port.peer, Some(id(replaced[0])));
    assert!(inventory.nodes.contains_key(&3), "the last peer keeps its name");
}

#[test]
fn a_node_that_gives_no_description_keeps_its_name() {
    let mut inventory = Inventory::default();
    for (given, expected) in [("", ""), ("old", "old"), ("", "old"), ("new", "new")] {
        let mut found = topology(&[OWN], &[]);
        found.nodes.iter_mut().for_each(|node| node.description = given.into());
        inventory.merge_discovery(found, Instant::now());
        assert_eq!(inventory.nodes[&100].description, expected);
    }
}

#[test]
fn a_port_is_forgotten_when_another_takes_its_place() {
    let now = Instant::now();
    let (replaced, moved) = ([(3, 1), HOST[1]], [HOST[0], (100, 3)]);
    for (cable, down) in [(replaced, &[][..]), (moved, &[HOST[1]])] {
        let mut inventory = discovered(&[OWN, HOST], now);
        inventory.merge_discovery(topology(&[OWN, cable], down), now);
        assert_eq!(
            (ports(&inventory, true), ports(&inventory, false)),
            (vec![OWN[0], cable[0], OWN[1], cable[1]], vec![])
        );
    }
}

#[test]
fn hosts_that_swap_cables_both_stay() {
    let now = Instant::now();
    let mut inventory = discovered(&[OWN, HOST, [(3, 1), (100, 3)]], now);
    inventory.merge_discovery(topology(&[OWN, [(2, 1), (100, 3)], [(3, 1), (100, 2)]], &[]), now);
    assert_eq!(ports(&inventory, true).len(), 6);
    assert_eq!(inventory.ports[&id((2, 1))].port.peer, Some(id((100, 3))));
}

#[test]
fn routes_avoid_a_link_that_is_down() {
    let cables =
        [OWN, [(100, 2), (101, 1)], [(100, 3), (102, 1)], [(102, 2), (101, 2)], [(101, 7), (2, 1)]];
    let mut inventory = discovered(&cables, Instant::now());
    for (pulled, expected) in
        [(None, Some("0,1,2,7")), (Some((100, 2)), Some("0,1,3,2,7")), (Some((102, 2)), None)]
    {
        if let Some(end) = pulled {
            inventory.ports.get_mut(&id(end)).unwrap().port.state = LinkState::Down;
        }
        let route = Routes::new(&inventory).to(&inventory, &inventory.ports[&id((2, 1))]);
        assert_eq!(route.map(|route| route.to_string()).as_deref(), expected);
    }
}
