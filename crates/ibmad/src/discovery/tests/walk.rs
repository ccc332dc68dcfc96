//! The walk by directed routes.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::model::{ADAPTER, ALL_TRIES, Model, ROUND_TRIP, SWITCH, WINDOW};
use super::{assert_ports_are_the_models, cables, places};
use crate::discovery::MOST_PORTS;
use crate::{Fabric, ProblemKind};

fn kinds(fabric: &Fabric) -> Vec<ProblemKind> {
    fabric.problems().iter().map(|problem| problem.kind).collect()
}

fn random_models(count: u64) -> impl Iterator<Item = (u64, Rng, Model)> {
    (0..count).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        (seed, rng, model)
    })
}

/// Makes a host and a row of switches, each of which has the previous node at port 1.
fn chain(switches: usize, port_count: u8) -> Model {
    let mut model = Model::default();
    model.add(ADAPTER, 1);
    for previous in 0..switches {
        let switch = model.add(SWITCH, port_count);
        model.connect(previous, switch);
    }
    model
}

#[test]
fn any_fabric_is_found_whole_by_crossing_each_link_once() {
    for (seed, _, mut model) in random_models(500) {
        let (fabric, traffic) = model.walk_while(5 * ROUND_TRIP, |_, _, _| {}).unwrap();
        assert_eq!((cables(&fabric), kinds(&fabric)), (model.reachable().0, vec![]), "seed {seed}");
        assert_ports_are_the_models(&fabric, &model);
        assert!(traffic.crossings.values().all(|&times| times == 1), "seed {seed}");
        assert!(traffic.most_at_one_node <= 5, "seed {seed}");
    }
}

#[test]
fn a_fat_tree_keeps_the_window_full() {
    let (fabric, traffic) = Model::fat_tree().walk();
    // A host takes 3 requests and a switch 53. Each link beyond the 611 that find a node takes one.
    assert_eq!((fabric.links().count(), traffic.requests), (1152, 576 * 3 + 36 * 53 + 1152 - 611));
    let least = ROUND_TRIP * (traffic.requests / WINDOW) as u32;
    assert!(traffic.time < least.mul_f32(1.03), "{:?} and not {least:?}", traffic.time);
    assert!(traffic.most_at_one_node <= 5);
}

#[test]
fn hung_hosts_cost_their_timeouts_together_wherever_they_are() {
    for distance in [1, 3, 24, 71, 81] {
        let mut model = Model::fat_tree();
        (0..8).for_each(|index| model.nodes[3 + index * distance].is_hung = true);
        let (fabric, traffic) = model.walk();
        assert_eq!(places(&fabric, ProblemKind::SilentPeer), model.reachable().1);
        assert!(traffic.time < ALL_TRIES + Duration::from_millis(900), "{:?}", traffic.time);
    }
}

#[test]
fn replies_that_are_too_slow_for_a_quick_probe_lose_nothing() {
    for (seed, _, mut model) in random_models(100) {
        let (fabric, _) = model.walk_while(400 * ROUND_TRIP, |_, _, _| {}).unwrap();
        assert_eq!((cables(&fabric), kinds(&fabric)), (model.reachable().0, vec![]), "seed {seed}");
    }
}

#[test]
fn each_port_with_a_hung_node_behind_it_is_named() {
    for (seed, mut rng, mut model) in random_models(500) {
        model.nodes[1..].iter_mut().for_each(|node| node.is_hung = rng.u8(..6) == 0);
        let ((fabric, _), (reachable, silent)) = (model.walk(), model.reachable());
        assert_eq!(cables(&fabric), reachable, "seed {seed}");
        assert_eq!(places(&fabric, ProblemKind::SilentPeer), silent, "seed {seed}");
        assert_eq!(
            (fabric.problems().len(), fabric.is_complete()),
            (silent.len(), silent.is_empty())
        );
    }
}

#[test]
fn two_hosts_back_to_back_are_one_link() {
    let mut model = chain(0, 0);
    let other = model.add(ADAPTER, 2);
    model.plug((0, 1), (other, 2));
    let (fabric, _) = model.walk();
    assert_eq!((cables(&fabric), kinds(&fabric)), (model.all_cables(), vec![]));
}

#[test]
fn a_local_port_without_a_cable_is_no_healthy_fabric() {
    let (fabric, _) = chain(0, 0).walk();
    assert_eq!((fabric.nodes().len(), kinds(&fabric)), (1, vec![ProblemKind::LocalPortDown]));
    let text = "\"node\" 0x0000000000001000 port 1: the local port has no link";
    assert_eq!(fabric.problems()[0].to_string(), text);
}

#[test]
fn a_cable_between_two_ports_of_one_switch_is_a_link() {
    let mut model = chain(2, 8);
    model.plug((1, 3), (1, 8));
    model.plug((2, 4), (2, 5));
    let (fabric, _) = model.walk();
    assert_eq!((cables(&fabric), kinds(&fabric)), (model.all_cables(), vec![]));
}

#[test]
fn what_no_route_can_reach_is_reported() {
    assert!(chain(63, 2).walk().0.is_complete());
    let (fabric, _) = chain(64, 2).walk();
    assert_eq!((fabric.links().count(), kinds(&fabric)), (63, vec![ProblemKind::TooFar]));
}

#[test]
fn the_second_adapter_with_a_guid_is_reported_and_the_first_keeps_its_link() {
    let mut model = Model::fat_tree();
    model.nodes[500].guid = model.nodes[7].guid;
    let (fabric, _) = model.walk();
    let (leaf, port) = model.peer((500, 1)).unwrap();
    assert_eq!(
        places(&fabric, ProblemKind::DuplicateGuid),
        [(model.nodes[leaf].guid, port)].into()
    );
    model.unplug((500, 1));
    assert_eq!(cables(&fabric), model.all_cables());
}

#[test]
fn two_switches_with_one_guid_are_reported_and_their_links_are_not_mixed() {
    let (first_spine, first_leaf) = (576, 588);
    for (a, b) in [(0, 1), (0, 12), (0, 20), (12, 13), (13, 14), (20, 35)] {
        let mut model = Model::fat_tree();
        let (original, copy) = (first_spine + a, first_spine + b);
        model.nodes[copy].guid = model.nodes[original].guid;
        let (fabric, _) = model.walk();
        assert!(!places(&fabric, ProblemKind::DuplicateGuid).is_empty(), "{a} and {b}");
        // The walk keeps the one that it meets first, and the local host's leaf comes before all.
        let left_out = if copy == first_leaf { original } else { copy };
        model.ports(left_out).for_each(|at| model.unplug(at));
        assert_eq!(cables(&fabric), model.reachable().0, "{a} and {b}");
    }
}

#[test]
fn a_duplicate_guid_is_reported_unless_all_answers_fit_a_fabric_without_it() {
    let mut reported = 0;
    for (seed, mut rng, mut model) in random_models(3000) {
        let [original, copy] = [(); 2].map(|()| rng.usize(..model.nodes.len()));
        model.nodes[copy].guid = model.nodes[original].guid;
        let (fabric, traffic) = model.walk();
        assert!(cables(&fabric).is_subset(&model.all_cables()), "seed {seed}");
        // Two switches can pass for one if they are only ever entered at different ports.
        let crossed: BTreeSet<_> = traffic.crossings.into_keys().collect();
        let are_switches = [original, copy].map(|node| model.nodes[node].kind) == [SWITCH; 2];
        let expected = if are_switches { crossed } else { model.reachable().0 };
        assert!(!fabric.is_complete() || cables(&fabric) == expected, "seed {seed}");
        reported += usize::from(!fabric.is_complete());
    }
    assert!(reported > 1500);
}

#[test]
fn a_fabric_that_changes_gives_only_links_that_it_has_had() {
    let mut reported = 0;
    for (seed, mut rng, before) in random_models(2000) {
        let mut after = before.clone();
        let ports = (0..after.nodes.len()).flat_map(|node| after.ports(node));
        let plugged: Vec<_> = ports.filter(|&at| after.peer(at).is_some()).collect();
        let [a, b] = [(); 2].map(|()| *rng.choice(&plugged).unwrap());
        let [behind_a, behind_b] = [a, b].map(|at| after.peer(at).unwrap());
        after.unplug(a);
        if rng.bool() && after.peer(b).is_some() {
            after.plug(a, behind_b);
            after.plug(b, behind_a);
        }
        let when = rng.usize(..before.walk().1.requests);
        let change = |model: &mut Model, number, _: &mut _| {
            if number == when {
                model.clone_from(&after);
            }
        };
        let (fabric, _) = before.clone().walk_while(ROUND_TRIP, change).unwrap();
        let found = cables(&fabric);
        assert!(found.is_subset(&(&before.all_cables() | &after.all_cables())), "seed {seed}");
        let lasting: BTreeSet<_> = &before.reachable().0 & &after.reachable().0;
        assert!(!fabric.is_complete() || found.is_superset(&lasting), "seed {seed}");
        reported += usize::from(!fabric.is_complete());
    }
    assert!(reported > 200);
}

#[test]
fn a_switch_that_dies_costs_a_few_timeouts_and_not_one_for_each_port_or_host() {
    let mut model = chain(2, 254);
    for _ in 0..250 {
        let host = model.add(ADAPTER, 1);
        model.connect(2, host);
    }
    for when in (0..model.walk().1.requests - 1).step_by(37).skip(1) {
        let die = |model: &mut Model, number, _: &mut _| model.nodes[1].is_hung |= number == when;
        let (fabric, traffic) = model.clone().walk_while(Duration::ZERO, die).unwrap();
        assert!(!fabric.is_complete());
        assert!(traffic.time < 6 * ALL_TRIES, "{:?} when it dies at request {when}", traffic.time);
    }
}

#[test]
fn a_port_without_an_answer_has_no_guessed_speed() {
    let model = chain(1, 4);
    let lose_port0 = |model: &mut Model, _, answer: &mut Option<_>| {
        answer.take_if(|data| *data == model.port_info((1, 0)));
    };
    let (fabric, _) = model.clone().walk_while(Duration::ZERO, lose_port0).unwrap();
    assert_eq!(places(&fabric, ProblemKind::Unanswered), [(model.nodes[1].guid, 0)].into());
    assert_eq!(fabric.nodes()[1].ports[1].rate(), None);
    assert_eq!(fabric.links().next().unwrap().rate().unwrap().to_string(), "4X HDR");
}

#[test]
fn a_node_that_invents_neighbours_ends_the_walk_at_its_limit() {
    let mut model = chain(1, 254);
    (1..=126).for_each(|pair| model.plug((1, 2 * pair), (1, 2 * pair + 1)));
    let invent = |_: &mut Model, number: usize, answer: &mut Option<[u8; 64]>| {
        let is_new_switch = |data: &&mut [u8; 64]| data[2] == SWITCH;
        if let Some(data) = answer.as_mut().filter(is_new_switch) {
            data[12..20].copy_from_slice(&(number as u64).to_be_bytes());
        }
    };
    let (fabric, _) = model.walk_while(Duration::ZERO, invent).unwrap();
    assert!(!fabric.is_complete() && fabric.ports().count() <= MOST_PORTS + 255);
}

#[test]
fn spoiled_and_lost_replies_never_break_the_result() {
    for (_, mut rng, mut model) in random_models(1000) {
        let spoil =
            |_: &mut Model, _, answer: &mut Option<[u8; 64]>| match (rng.u8(..40), &mut *answer) {
                (0, _) => *answer = None,
                (1, Some(data)) => rng.fill(data),
                (2 | 3, Some(data)) => {
                    data[*rng.choice(&[2, 3, 18, 32, 36]).unwrap()] = rng.u8(..4).wrapping_sub(1)
                }
                _ => {}
            };
        let Ok((fabric, _)) = model.walk_while(ROUND_TRIP, spoil) else { continue };
        for end in fabric.ports() {
            let back = fabric.peer(end).map(|peer| fabric.peer(peer).unwrap());
            assert!(back.is_none_or(|back| std::ptr::eq(back.port, end.port)));
        }
    }
}
