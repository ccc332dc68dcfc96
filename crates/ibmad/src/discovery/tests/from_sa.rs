//! Building a fabric from the SA's tables.

use fastrand::Rng;

use super::model::{Model, SWITCH};
use super::{assert_ports_are_the_models, cables, places};
use crate::discovery::from_sa::Tables;
use crate::{Fabric, ProblemKind, Record};

fn record<R: Record>(lid: u16, port: u8, parts: &[&[u8]]) -> R {
    R::parse(&[&lid.to_be_bytes(), &[port][..], &parts.concat()].concat()).unwrap()
}

/// Returns the tables as OpenSM gives them: a node that is no switch shows only its linked ports.
fn tables(model: &Model) -> Tables {
    let mut tables = Tables { nodes: vec![], ports: vec![], switches: vec![], links: vec![] };
    for (index, node) in model.nodes.iter().enumerate() {
        let is_switch = node.kind == SWITCH;
        let ports = is_switch.then_some((index, 0)).into_iter().chain(model.ports(index));
        for at in ports.filter(|&at| is_switch || model.peer(at).is_some()) {
            let Some(lid) = model.lid(at) else { continue };
            if at.1 == 0 || !is_switch {
                tables.nodes.push(record(
                    lid,
                    0,
                    &[&[0], &model.node_info(at)[..40], b"node", &[0; 60]],
                ));
            }
            if at.1 == 0 {
                tables.switches.push(record(lid, 0, &[&[0], &model.switch_info(index)]));
            }
            tables.ports.push(record(lid, at.1, &[&[0], &model.port_info(at)]));
            if let Some((to, to_lid)) = model.peer(at).and_then(|to| Some((to, model.lid(to)?))) {
                tables.links.push(record(lid, at.1, &[&[to.1], &to_lid.to_be_bytes()]));
            }
        }
    }
    tables
}

fn fabric_of(tables: Tables, model: &Model) -> Fabric {
    tables.into_fabric(model.nodes[0].guid + u64::from(model.nodes[0].kind != SWITCH))
}

#[test]
fn the_tables_give_the_same_fabric_in_any_order() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut model = Model::random(&mut rng);
        model.nodes.iter_mut().for_each(|node| node.has_lid = true);
        let mut tables = tables(&model);
        rng.shuffle(&mut tables.nodes);
        rng.shuffle(&mut tables.ports);
        rng.shuffle(&mut tables.links);
        let fabric = fabric_of(tables, &model);
        assert!(fabric.is_complete(), "seed {seed}: {}", fabric.problems()[0]);
        assert_eq!(cables(&fabric), model.all_cables(), "seed {seed}");
        assert_ports_are_the_models(&fabric, &model);
    }
}

#[test]
fn a_host_that_the_sa_does_not_show_leaves_its_switch_port_reported() {
    let mut model = Model::fat_tree();
    model.nodes[30].has_lid = false;
    let (fabric, (leaf, port)) = (fabric_of(tables(&model), &model), model.peer((30, 1)).unwrap());
    assert_eq!(places(&fabric, ProblemKind::SilentPeer), [(model.nodes[leaf].guid, port)].into());
    assert_eq!((fabric.problems().len(), fabric.links().count()), (1, 1151));
}

#[test]
fn a_duplicate_guid_or_lid_gives_a_report_and_no_false_link() {
    let model = Model::fat_tree();
    let spoilers: [fn(&mut Tables); 2] =
        [|it| it.nodes[9].info = it.nodes[5].info, |it| it.nodes[9].lid = it.nodes[5].lid];
    for (spoil, kind) in
        spoilers.into_iter().zip([ProblemKind::DuplicateGuid, ProblemKind::Unanswered])
    {
        let mut tables = tables(&model);
        spoil(&mut tables);
        let fabric = fabric_of(tables, &model);
        assert!(places(&fabric, kind).iter().any(|place| place.0 == model.nodes[5].guid));
        assert!(cables(&fabric).is_subset(&model.all_cables()));
    }
}

#[test]
fn tables_from_before_and_after_a_change_are_not_complete() {
    let (before, mut after) = (Model::fat_tree(), Model::fat_tree());
    after.unplug((30, 1));
    for (old, new) in [(&before, &after), (&after, &before)] {
        let fabric = fabric_of(Tables { links: tables(new).links, ..tables(old) }, old);
        assert!(!fabric.is_complete());
        assert_eq!(cables(&fabric), after.all_cables());
    }
    assert!(!fabric_of(tables(&Model::default()), &before).is_complete());
}
