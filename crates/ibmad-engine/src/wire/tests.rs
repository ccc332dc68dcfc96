use super::rmpp::{Header, flag, kind};
use super::*;
use crate::address::{DEFAULT_QKEY, DrPath, PortId};
use crate::error::Error;

fn classes(has: fn(Class) -> bool) -> Vec<u8> {
    (0..=u8::MAX).filter(|&number| has(Class(number))).collect()
}

fn route(class: Class, to: PortId) -> Route {
    let mut route = Route::default();
    route.aim(class, &to).unwrap();
    route
}

fn far_port() -> PortId {
    PortId { grh_present: 1, gid: [6; 16], qp: 5, qkey: 4, sl: 3, pkey_index: 2, ..PortId::at(9) }
}

#[test]
fn classes_have_the_kernels_ranges_and_versions() {
    let vendors: Vec<u8> = (0x30..=0x4f).collect();
    assert_eq!(classes(Class::is_smp), [1, 0x81]);
    assert_eq!(classes(Class::has_rmpp), [&[3, 6][..], &vendors].concat());
    let below = [1, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 15, 0x21];
    assert_eq!(classes(Class::can_be_registered), [&below[..], &vendors, &[0x81]].concat());
    assert_eq!(classes(|class| class.version() == 2), [3, 0x21]);
    assert_eq!(classes(|class| class.version() == 1).len(), 254);
    assert_eq!([255, 256].map(Class::try_from), [Ok(Class(255)), Err(Error::Invalid)]);
}

#[test]
fn each_class_has_its_data_area_in_both_sizes() {
    for (class, infiniband, omni_path) in [
        (0x01, 64..128, 32),
        (0x81, 64..128, 176),
        (0x03, 56..256, 56),
        (0x04, 64..256, 24),
        (0x09, 24..256, 24),
        (0x21, 64..256, 64),
        (0x30, 40..256, 40),
        (0x32, 40..256, 56),
    ] {
        let area = |version| Mad::starting_with(&[version, class]).data_area();
        assert_eq!((area(1), area(0x80)), (infiniband, omni_path..2048), "class {class:#x}");
    }
    let areas = [Class::CONGESTION, Class::PERFORMANCE].map(|class| class.data_area(0x13));
    assert_eq!(areas, [32..256, 64..256]);
}

#[test]
fn responses_are_told_as_the_kernel_tells_them() {
    let is_response = |class, method, modifier| {
        let mut mad = Mad::starting_with(&[1, class, 1, method]);
        mad[23] = modifier;
        mad.is_response()
    };
    let mads = [(4, 0x81, 0), (4, 7, 0), (5, 3, 1), (5, 3, 2), (4, 3, 1)];
    assert_eq!(mads.map(|it| is_response(it.0, it.1, it.2)), [true, true, true, false, false]);
    assert_eq!([1, 2, 5, 0x12, 0x81].map(method::answering), [0x81, 0x81, 7, 0x92, 0x81]);
    assert_eq!(
        [1, 0x12, 0x93, 0x14, 0x15].map(method::is_for_table),
        [false, true, true, true, false]
    );
}

#[test]
fn a_response_echoes_no_key_and_a_directed_one_turns_back() {
    let response = |class| {
        let mut mad = Mad([3; MAD_SIZE]);
        mad[1] = class;
        response::from_request(&mut mad, BaseVersion::InfiniBand, 0x0c);
        ([0, 2, 3, 4, 5, 6, 31].map(|at| mad[at]), mad.status())
    };
    assert_eq!(response(0x03), ([1, 2, 0x83, 0, 0x0c, 3, 0], 0x0c));
    assert_eq!(response(0x09), ([1, 1, 0x83, 0, 0x0c, 3, 3], 0x0c));
    assert_eq!(response(0x81), ([1, 1, 0x83, 0x80, 0x0c, 4, 0], 0x0c));

    let (mut path, mut mads) = (DrPath::LOCAL, [Mad::ZERO, Mad::ZERO]);
    path.parse(b"0,1,7", 0, 0).unwrap();
    let request = Request { status: 0x800c, ..Request::new(Class::DIRECTED_SMP, 0x81, 0x15, 0) };
    request.emit(&mut mads[0].0, &path, &[]).unwrap();
    response::set_return_path(&mut mads[1], &path).unwrap();
    assert_eq!(mads[0][4..8], [0x80, 0x0c, 3, 2]);
    assert!(mads.iter().all(|mad| mad[130] == 0 && mad[192..195] == [0, 1, 7]));
}

#[test]
fn a_request_has_a_mask_or_an_oui_as_its_class_has() {
    let emitted = |class| {
        let (request, mut mad) = (Request::new(class, method::GET, 1, 0), Mad::ZERO);
        Request { status: 4, mask: 6, oui: 7, ..request }
            .emit(&mut mad.0, &DrPath::LOCAL, &[])
            .unwrap();
        (mad[5], mad[55], mad[39], mad.oui())
    };
    assert_eq!([Class::SA, Class(0x32)].map(emitted), [(4, 6, 0, 0), (4, 0, 7, 7)]);
}

#[test]
fn an_smp_has_no_service_level_partition_or_grh() {
    assert_eq!(route(Class::SA, far_port()).port_id(), far_port());
    assert_eq!(route(Class::SA, far_port()).hop_limit, 255);
    assert_eq!(route(Class::SMP, far_port()).port_id(), PortId { qp: 5, ..PortId::at(9) });
    let from_here = PortId { path: DrPath { source_lid: 0xffff, ..DrPath::LOCAL }, ..far_port() };
    let directed =
        [far_port(), from_here, PortId::LOCAL].map(|to| route(Class::DIRECTED_SMP, to).port_id());
    assert_eq!(directed, [9, 0xffff, 0xffff].map(PortId::at));
    let aimed =
        [0xffff, 0x10000].map(|lid| Route::default().aim(Class::SA, &PortId { lid, ..far_port() }));
    assert_eq!(aimed, [Ok(()), Err(Error::Invalid)]);
}

#[test]
fn the_way_back_has_its_classes_qp_and_a_peer_is_known_by_gid_first() {
    let back = |class, qp, qkey| {
        let to = route(Class::SA, PortId { qp, qkey, ..far_port() }).reversed(class).port_id();
        (to.qp, to.qkey)
    };
    assert_eq!([back(Class::SA, 0, 0), back(Class::SA, 1, 4)], [(1, DEFAULT_QKEY), (1, 4)]);
    assert_eq!([back(Class::SA, 5, 0), back(Class::SMP, 5, 0)], [(5, 0), (0, 0)]);

    let far = far_port();
    let others =
        [PortId { lid: 8, ..far }, PortId { gid: [7; 16], ..far }, PortId::at(9), PortId::at(8)];
    let is_peer = others.map(|to| route(Class::SA, to).has_peer_of(&route(Class::SA, far)));
    assert_eq!(is_peer, [true, false, true, false]);
}

#[test]
fn a_redirect_moves_lid_qp_qkey_and_service_level() {
    let mut info: [u8; 40] = std::array::from_fn(|at| at as u8);
    let (redirect, mut to, mut moved) =
        (Redirect::parse(&info).unwrap(), PortId::LOCAL, Route::default());
    redirect.apply(&mut to);
    moved.redirect(&redirect);
    let expected = PortId { qp: 0x21_2223, qkey: 0x2425_2627, sl: 1, ..PortId::at(0x1c1d) };
    assert_eq!([to, moved.port_id()], [expected; 2]);
    info[28..30].fill(0);
    assert_eq!(Redirect::parse(&info), None);
}

#[test]
fn a_server_takes_its_methods_in_its_oui_and_base_version() {
    let served = Served::new([1, 0x14, 0x7f, 1].into_iter(), 0, BaseVersion::InfiniBand);
    assert!((0..=255).filter(|&method| served.has_method(method)).eq([1, 0x14, 0x7f]));
    let takes = |at: usize, byte| {
        let mut request = Mad::starting_with(&[1, 0x30, 1, 1]);
        request[at] = byte;
        served.takes(&request)
    };
    assert_eq!(
        [takes(3, 0x14), takes(3, 2), takes(0, 0x80), takes(39, 5)],
        [true, false, false, false]
    );
}

#[test]
fn only_an_infiniband_mad_is_filled_up_and_none_may_be_too_long() {
    let data = |version, class, len: usize| {
        let mut packet =
            Packet::new(Agent::NONE, Route::default(), Mad::starting_with(&[version, class]));
        (packet.len, packet.long) = (len, vec![0; len]);
        (packet.copy_data(0).ok().map(|data| data.len()), packet.is_several_mads())
    };
    assert_eq!([data(1, 3, 24), data(1, 1, 256)], [(Some(200), false), (Some(64), false)]);
    let omni_path = [55, 56, 256, 2048, 2049].map(|len| data(0x80, 3, len));
    assert_eq!(omni_path.map(|it| it.0), [None, Some(0), Some(200), Some(1992), None]);
    assert_eq!(omni_path.map(|it| it.1), [false, false, false, false, true]);
    let is_notice = [0, libc::ENOMEM, libc::ETIMEDOUT].map(|status| {
        Packet { header: UmadHeader { status, ..UmadHeader::default() }, ..Packet::empty() }
            .is_timeout_notice()
    });
    assert_eq!((is_notice, Packet::empty().header.agent.0), ([false, false, true], -1));
}

#[test]
fn a_segment_is_a_part_unless_it_is_the_first_and_the_last() {
    let data = |flags, number| Header::new(kind::DATA, flags, number, 0);
    let part = data(flag::FIRST, 1);
    assert!(part.is_part() && data(flag::LAST, 2).is_part());
    let others = [Header { version: 0, ..part }, Header { kind: kind::ACK, ..part }, data(0, 1)];
    assert!(!others.iter().any(Header::is_part) && !data(flag::FIRST | flag::LAST, 1).is_part());
}
