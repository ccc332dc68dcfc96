//! Discovery on fabrics in memory.

mod from_sa;
mod model;
mod walk;

use std::collections::BTreeSet;

use crate::{Fabric, ProblemKind};
use model::{Cable, Model};

fn cables(fabric: &Fabric) -> BTreeSet<Cable> {
    let ends = |link: crate::Link| link.ends.map(|end| (end.node.guid, end.port.number));
    let cables: BTreeSet<_> = fabric.links().map(ends).collect();
    assert_eq!(cables.len(), fabric.links().count());
    cables
}

/// Returns the node GUID and the port of each problem of this kind.
fn places(fabric: &Fabric, kind: ProblemKind) -> BTreeSet<(u64, u8)> {
    let problems = fabric.problems().iter().filter(|problem| problem.kind == kind);
    problems.map(|problem| (problem.guid, problem.port.unwrap_or(0))).collect()
}

fn assert_ports_are_the_models(fabric: &Fabric, model: &Model) {
    for end in fabric.ports() {
        let index = model.nodes.iter().position(|node| node.guid == end.node.guid).unwrap();
        let at = (index, end.port.number);
        assert_eq!(end.node.description, "node");
        assert_eq!(end.port.lid, model.lid(at));
        assert_eq!(end.has_counters(), at.1 != 0 || model.nodes[index].has_enhanced_port0);
        let rate = (at.1 == 0 || model.peer(at).is_some()).then_some("4X HDR".into());
        assert_eq!(end.port.rate().map(|rate| rate.to_string()), rate);
    }
    assert_eq!(fabric.local().unwrap().node.guid, model.nodes[0].guid);
}
