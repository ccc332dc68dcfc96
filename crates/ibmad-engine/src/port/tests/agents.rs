//! The agents that a port registers, for the program and for itself.

use super::*;
use crate::memory::{Arc, try_arc};
use crate::port::Server;
use crate::proto::server::{Selection, Selector};
use crate::wire::{BaseVersion, Served};

fn server_for(class: Class, oui: u32) -> Registration {
    let served = Served::new([method::GET].into_iter(), oui, BaseVersion::InfiniBand);
    Registration { serves: Some(served), ..Registration::client(class, 0) }
}

fn open_server(port: &Arc<Port<Device>>, class: u8) -> Server<Device> {
    let gets = [Selector { method: method::GET.into(), attribute: 0 }];
    let selection = Selection::new(BaseVersion::InfiniBand, Class(class), 0, &gets).unwrap();
    Server::open(port.clone(), selection).unwrap()
}

fn registered_classes(port: &Port<Device>) -> Vec<u8> {
    port.transport().agents.lock().iter().flatten().map(|agent| agent.class.0).collect()
}

#[test]
fn a_class_has_the_agent_that_was_registered_last() {
    let port = open();
    let agents = [(Class::SA, 0), (CLASS, 0), (Class::SA, 1)]
        .map(|(class, rmpp_version)| port.register(&Registration::client(class, rmpp_version)));
    assert_eq!(agents, [0, 1, 2].map(|number| Ok(Agent(number))));
    let classes = [0, 1, 2, Agent::NONE.0].map(|number| port.class_of(Agent(number)));
    assert_eq!(classes, [None, Some(CLASS), Some(Class::SA), None]);
    assert_eq!([Class::SA, CLASS].map(|class| port.reassembles(class)), [true, false]);
}

#[test]
fn a_server_is_refused_for_a_class_that_has_an_agent_and_any_agent_for_class_0() {
    let port = open();
    assert!(port.register(&server_for(CLASS, 0)).is_ok());
    assert_eq!(port.register(&server_for(CLASS, 0)), Err(Error::Invalid));
    assert_eq!(port.register(&Registration::client(Class(0), 0)), Err(Error::Invalid));
    assert_eq!(registered_classes(port), [CLASS.0]);
}

#[test]
fn the_programs_server_gets_its_requests_whatever_oui_it_gave_for_a_class_without_one() {
    let port = try_arc(new_port()).unwrap();
    let sets = [Selector { method: method::SET.into(), attribute: 0 }];
    let selection = Selection::new(BaseVersion::InfiniBand, CLASS, 0, &sets).unwrap();
    let _of_sets = Server::open(port.clone(), selection).unwrap();
    port.register(&server_for(CLASS, 0x1405)).unwrap();
    port.make_readable(packet(method::GET, 6, 256));
    assert_eq!(port.next(1), Ok((method::GET, 6, false)));
}

#[test]
fn a_closed_server_gives_its_agent_back() {
    let port = try_arc(new_port()).unwrap();
    let server = open_server(&port, 0x0a);
    assert_eq!(registered_classes(&port), [0x0a]);
    server.close();
    assert_eq!(registered_classes(&port), []);
}

#[test]
fn under_ibsim_the_last_four_closed_servers_leave_a_placeholder_and_so_do_classes_in_use() {
    let port = try_arc(new_port()).unwrap();
    port.transport().is_simulator.store(true, Relaxed);
    port.register(&Registration::client(Class(9), 0)).unwrap();
    port.own_agent(Class(10)).unwrap();
    for class in [9, 10, 11, 12, 13, 14, 15, 15] {
        open_server(&port, class).close();
    }
    assert_eq!(registered_classes(&port), [9, 10, 9, 10, 12, 13, 14, 15]);
}
