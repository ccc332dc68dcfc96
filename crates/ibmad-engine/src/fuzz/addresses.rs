//! Checks that any text is either refused, or gives an address that can be sent and that parses
//! back to the same address after it has been printed.

use std::net::Ipv6Addr;

use crate::address::{DrPath, PortId, parse_gid};
use crate::proto::resolve::{Lookup, Notation};
use crate::wire::{BaseVersion, Class, Mad, Request, method};

pub fn check(text: &[u8]) {
    let mut path = DrPath::LOCAL;
    assert_eq!(path.parse(text, 0, 0).is_ok(), path.hops().is_ok());
    for notation in (0..).map_while(Notation::with_number) {
        let mut address = PortId::LOCAL;
        let Ok(lookup) = notation.read(text, &mut address) else { continue };
        if matches!(notation, Notation::Lid | Notation::LidThenRoute) {
            assert!((1..0xc000).contains(&address.lid));
        }
        match lookup {
            None if notation == Notation::Route => check_route(&address.path),
            None => {}
            Some(Lookup::SourceLid(path)) => check_route(&path),
            Some(Lookup::Guid(guid)) => assert_ne!(guid, Some(0)),
            Some(Lookup::Gid(gid)) => {
                assert_eq!(parse_gid(Ipv6Addr::from(gid).to_string().as_bytes()), Ok(gid));
            }
        }
    }
}

fn check_route(path: &DrPath) {
    let (printed, mut again) = (path.to_string(), DrPath::LOCAL);
    let hops = printed.rsplit(' ').next().unwrap().as_bytes();
    again.parse(hops, path.source_lid.into(), path.destination_lid.into()).unwrap();
    assert_eq!(&again, path);
    for base_version in [BaseVersion::InfiniBand, BaseVersion::OmniPath] {
        let (get, mut mad) = (Request::new(Class::DIRECTED_SMP, method::GET, 0x11, 0), Mad::ZERO);
        Request { base_version, ..get }.emit(&mut mad.0, path, &[]).unwrap();
        assert_eq!(mad.directed_path().as_ref(), Some(path));
    }
}
