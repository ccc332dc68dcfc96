//! Tests of what each management class puts into a request, and of what it reads from a reply.

use crate::address::{DEFAULT_QKEY, DrPath, PortId};
use crate::error::Error;
use crate::proto::class::headers::Headers;
use crate::proto::class::vendor::{self, VendorClass};
use crate::proto::class::{self, Data, Operation, attributes, performance, sa, status};
use crate::proto::resolve::{self, LocalPort, Lookup, Notation};
use crate::proto::sa_table::{SubnetManager, TableQuery};
use crate::wire::{Class, Mad, Request, method};

const GET: Operation = Operation { method: 1, attribute: 0x15, modifier: 3, timeout_ms: 70 };

fn get(class: Class) -> Request {
    Request { timeout_ms: 70, ..Request::new(class, method::GET, 0x15, 3) }
}

/// Returns an address that a redirect has moved to QP 5.
fn redirected() -> PortId {
    PortId { qp: 5, sl: 2, ..PortId::at(9) }
}

/// Returns 64 bytes that each hold their own offset, so that a value shows where it was read from.
fn counting() -> [u8; 64] {
    std::array::from_fn(|at| at as u8)
}

#[test]
fn an_smp_goes_to_qp_0_by_lid_or_by_route() {
    for (mut to, class) in [(redirected(), Class::SMP), (PortId::LOCAL, Class::DIRECTED_SMP)] {
        assert_eq!(class::smp(&mut to, GET, 7), Request { key: 7, ..get(class) });
        assert_eq!((to.qp, to.sl), (0, 0));
    }
}

#[test]
fn only_performance_management_stays_with_a_redirects_qp() {
    let (mut to, mut data) = ([redirected(); 5], [0; 8]);
    let query = sa::Query { operation: GET, mask: 6, tid: 8 };
    let requests = [
        Some(performance::request(&mut to[0], GET, 4, &mut data)),
        Some(class::congestion(&mut to[1], GET, 7)),
        query.request(&mut to[2]),
        vendor::baseboard(&mut to[3], GET, 7),
        VendorClass::new(0x30).unwrap().request(&mut to[4], GET, 0x1405),
    ];
    let expected = [
        get(Class::PERFORMANCE),
        Request { key: 7, ..get(Class::CONGESTION) },
        Request { mask: 6, tid: 8, ..get(Class::SA) },
        Request { key: 7, ..get(Class::BASEBOARD) },
        Request { oui: 0x1405, ..get(Class(0x30)) },
    ];
    assert_eq!((requests, data[1]), (expected.map(Some), 4));
    assert_eq!(to.map(|to| (to.qp, to.qkey)), [5, 1, 1, 1, 1].map(|qp| (qp, DEFAULT_QKEY)));
    assert_eq!(query.request(&mut { PortId::LOCAL }), None);
    assert_eq!([-1, 0].map(|lid| performance::can_reach(&PortId { lid, ..to[0] })), [false, true]);
}

#[test]
fn a_reset_selects_counters_in_both_masks() {
    let selected = |attribute, mask| {
        let mut data = [0; 192];
        performance::select_counters(&mut data, attribute, mask);
        [data[2], data[3], data[7], data[18]]
    };
    assert_eq!(selected(performance::PORT_COUNTERS, 0x01_0203), [2, 3, 0, 1]);
    assert_eq!(selected(performance::PORT_COUNTERS_EXTENDED, 0x01_0203), [2, 3, 1, 0]);
    assert_eq!(selected(performance::PORT_COUNTERS, 0), [0xff, 0xff, 0, 0xff]);
}

#[test]
fn vendors_have_two_ranges_and_only_some_methods_wait() {
    let sizes = [0x08, 0x09, 0x0f, 0x2f, 0x4f, 0x130].map(|it| VendorClass::new(it).ok());
    let sizes = sizes.map(|class| class.map(VendorClass::data_size));
    assert_eq!(sizes, [None, Some(232), Some(232), None, Some(216), None]);
    let timeout = |method| vendor::baseboard(&mut redirected(), Operation { method, ..GET }, 0);
    assert_eq!([1, 2, 3, 5].map(|method| timeout(method).unwrap().timeout_ms), [70, 70, 0, 70]);
    assert_eq!([0x11, 0x13].map(class::congestion_data_size), [192, 224]);
    assert_eq!((&Data::copy_of(&[1, 2])[..], Data::zeros(300).len()), (&[1, 2][..], 256));
}

#[test]
fn sa_queries_name_their_components() {
    let mut data = [0xee; 200];
    let path = sa::Query::path(&[1; 16], &[2; 16], 70, &mut data);
    assert_eq!((path.operation.attribute, path.mask, path.operation.timeout_ms), (0x35, 0xc, 70));
    assert_eq!([7, 8, 24, 63, 64].map(|at| data[at]), [0, 2, 1, 0, 0xee]);
    let node = sa::Query::node(0xab, &mut data);
    assert_eq!((node.operation.attribute, node.mask, data[31], data[107]), (0x11, 0x100, 0xab, 0));
    let path = sa::Path::parse(&counting());
    assert_eq!((path.lid, path.sl, sa::record_size(&counting())), (0x2829, 5, 0x2c2d));

    let (request, data) =
        TableQuery { attribute: 0x11, mask: 6, record: &[9], sm_key: 7 }.request().unwrap();
    assert_eq!((request.method, request.attribute, request.data_offset), (0x12, 0x11, 36));
    assert_eq!((data.len(), data[7], data[19], data[20]), (21, 7, 6, 9));
}

#[test]
fn port_info_names_the_subnet_manager_or_none() {
    let mut info = counting();
    let sm = SubnetManager::from_port_info(&info).unwrap();
    let to = resolve::subnet_manager(&info).unwrap();
    assert_eq!([sm.address(), to], [PortId { sl: 4, ..PortId::at(0x1213) }; 2]);
    assert_eq!(sm.gid(), [8, 9, 10, 11, 12, 13, 14, 15, 2, 0, 0, 0, 0, 0, 0, 2]);
    for lid in [0u16, 0xc000, 0xffff] {
        info[18..20].copy_from_slice(&lid.to_be_bytes());
        assert_eq!(SubnetManager::from_port_info(&info), None);
        assert_eq!(resolve::subnet_manager(&info), Err(Error::NoSubnetManager));
    }
}

#[test]
fn gids_are_made_of_a_prefix_and_a_guid() {
    let (local, gid) = (LocalPort::parse(&counting(), &counting()), u128::from_be_bytes);
    assert_eq!((local.lid, local.sm_sl, local.number), (0x1011, 4, 36));
    assert_eq!(gid(local.gid), 0x08090a0b_0c0d0e0f_14151617_18191a1b);
    assert_eq!(gid(resolve::source_gid(&counting())), 0xfe800000_00000000_14151617_18191a1b);
    assert_eq!(resolve::destination_gid(&local.gid, None), local.gid);
    assert_eq!(gid(resolve::destination_gid(&[0; 16], Some(5))), 0xfe80 << 112 | 5);
}

#[test]
fn each_notation_says_what_is_left_to_look_up() {
    let read = |number, text: &str| {
        let mut to = PortId::LOCAL;
        let lookup = Notation::with_number(number).unwrap().read(text.as_bytes(), &mut to);
        lookup.map(|lookup| (lookup, to.lid, to.path.hop_count))
    };
    assert_eq!(read(0, "0xbfff"), Ok((None, 0xbfff, 0)));
    assert_eq!(read(1, "0,1,2"), Ok((None, 0, 2)));
    assert_eq!(read(2, "0x12"), Ok((Some(Lookup::Guid(Some(18))), 0, 0)));
    assert_eq!(read(4, "::1"), Ok((Some(Lookup::Gid(1u128.to_be_bytes())), 0, 0)));
    assert_eq!([read(0, "0xc000"), read(2, "0")], [Err(Error::Invalid); 2]);
    assert_eq!(Notation::with_number(5), None);
}

#[test]
fn a_programs_own_packet_gets_its_oui_and_rmpp_header_after_the_data() {
    let segment = Some(super::data(0, 2, 0));
    let built = |class, rmpp| {
        let request = Request { oui: 0x1405, tid: 7, ..get(class) };
        let (headers, mut mad) =
            (Headers::new(request, Some(&DrPath::LOCAL), rmpp).unwrap(), Mad::ZERO);
        headers.emit_before_data(&mut mad.0).unwrap();
        headers.emit_after_data(&mut mad.0);
        assert!(mad.class() == class && mad.tid() == 7);
        (mad[31], mad[39])
    };
    assert_eq!(built(Class::SA, None), (0, 0));
    assert_eq!(built(Class::SA, segment), (2, 0));
    assert_eq!(built(Class(0x30), None), (0, 5));
    assert_eq!(built(Class::DIRECTED_SMP, segment), (0, 0));
    assert!(Headers::new(get(Class::DIRECTED_SMP), None, None).is_err());
}

#[test]
fn an_attribute_is_known_by_its_class_and_number() {
    let first = |class, attribute| {
        attributes::fields(class, attribute).next().map(|field| field.label().to_str().unwrap())
    };
    let classes =
        [Class::SMP, Class::DIRECTED_SMP, Class::PERFORMANCE, Class::CONGESTION, Class::SA];
    let expected = ["LinearFdbCap", "LinearFdbCap", "PortSelect", "CC_Key"].map(Some);
    assert_eq!(classes.map(|class| first(class, 0x12))[..], [&expected[..], &[None]].concat());
    assert_eq!(classes.map(|class| first(class, 1).is_some()), [false, false, true, true, true]);
    assert_eq!(attributes::fields(Class::SMP, 0x10).count(), 1);
    let found = attributes::find(Class::SMP, 0x15, b" smlid\n").map(|field| field.label());
    assert_eq!(found, Some(c"SMLid"));
}

#[test]
fn a_status_has_the_words_of_its_lowest_cause() {
    for (class, status, words) in [
        (Class::DIRECTED_SMP, 0x8000, "success"),
        (Class::SMP, 0x8000, "specific"),
        (Class::SA, 0x030f, "busy"),
        (Class::SA, 0x000e, "redirected"),
        (Class::SA, 0x0304, "version"),
        (Class::SA, 0x0008, "unsupported method"),
        (Class::DIRECTED_SMP, 0x800c, "unsupported attribute"),
        (Class::SA, 0x001c, "invalid value"),
        (Class::SA, 0x0300, "no records"),
        (Class::SA, 0x0900, "unknown"),
        (Class::SA, 0x0010, "unknown"),
    ] {
        let text = status::text(Some(class), status).to_str().unwrap();
        assert!(text.contains(words), "{status:#x} is {text}");
    }
}
