//! Uses the public interface of the `ibmad` crate, for `test_crate.py` and `test_discovery.py`.
//!
//! The first argument names a scenario, which prints its findings or panics. The environment may
//! set DEVICE, TIMEOUT_MS, M_KEY and PKEY_INDEX.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{env, io, panic, thread};

use ibmad::*;

const GET: u8 = 0x01;
const GET_TABLE: u8 = 0x12;

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    env::var(name).ok()?.parse().ok()
}

fn open(device: Option<String>) -> Result<Port> {
    let mut options = PortOptions::default();
    options.device = device;
    options.timeout = setting("TIMEOUT_MS").map_or(options.timeout, Duration::from_millis);
    options.m_key = setting("M_KEY").unwrap_or(0);
    options.pkey_index = setting("PKEY_INDEX").unwrap_or(0);
    Port::open(&options)
}

fn discover(port: &Port, source: &str) -> Result<Fabric> {
    let mut options = DiscoveryOptions::default();
    match source {
        "walk" => options.source = Some(Source::Walk),
        "sa" => options.source = Some(Source::Sa),
        "stopped" => options.stop = Some(Arc::new(AtomicBool::new(true))),
        "for-2-s" => options.deadline = Some(Instant::now() + Duration::from_secs(2)),
        _ => assert_eq!(source, "any"),
    }
    port.discover_with(&options)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Prints a line for each port and for each problem, with `|` between the values.
fn print_fabric(fabric: &Fabric) {
    println!("source|{:?}|{}", fabric.source(), or_dash(fabric.local()));
    for end @ End { node, port } in fabric.ports() {
        let peer = fabric.peer(end);
        let best =
            peer.and_then(|it| port.best_rate(it.port).filter(|_| port.is_degraded(it.port)));
        let values = [
            node.description.clone(),
            port.number.to_string(),
            node.kind.to_string(),
            format!("{:#018x}", port.guid),
            or_dash(port.lid),
            or_dash(port.info.map(|info| info.state)),
            or_dash(port.rate()),
            or_dash(best),
            or_dash(peer.map(|it| format!("{}:{}", it.node.description, it.port.number))),
            end.has_counters().to_string(),
        ];
        println!("port|{}", values.join("|"));
    }
    for problem in fabric.problems() {
        let node = fabric.nodes().iter().find(|node| node.guid == problem.guid);
        let name = or_dash(node.map(|node| &node.description));
        println!("problem|{:?}|{name}|{}", problem.kind, or_dash(problem.port));
    }
}

/// Prints each linked port's sent data, read on the path that the SA gives.
fn print_counters(port: &Port) -> Result<()> {
    let paths = port.table(&Query::paths_from(port.status()?.gid))?;
    for end in port.discover()?.ports().filter(|end| end.has_counters() && end.port.is_up()) {
        let path = paths.iter().find(|path| Some(path.destination.lid) == end.port.lid);
        assert_eq!(path.map(|path| path.destination), end.port.path());
        let counters = port.counters(path.unwrap().destination, end.port.number)?;
        let [data, errors] =
            [Counter::XmitData, Counter::SymbolErrors].map(|it| counters.get(it).unwrap());
        println!("{end}|{}|{}|{}|{}", data.value, data.bits, errors.value, errors.is_saturated());
    }
    Ok(())
}

/// Reads all ports again after each line of input, and prints those that have changed or failed.
fn refresh(port: &Port, source: &str) -> Result<()> {
    let fabric = discover(port, source)?;
    let mut ports: Vec<_> = fabric.ports().map(|end| end.port.clone()).collect();
    println!("ready");
    for _ in io::stdin().lines() {
        let results = port.refresh(&mut ports, None);
        for ((before, now), result) in fabric.ports().zip(&ports).zip(results) {
            match result {
                Ok(()) if (now.rate(), now.lid) == (before.port.rate(), before.port.lid) => {}
                Ok(()) => println!("{before}|{}|{}", or_dash(now.rate()), or_dash(now.lid)),
                Err(error) => println!("{before}|{:?}", error.kind()),
            }
        }
        println!("ready");
    }
    Ok(())
}

/// Needs the fake fabric, in which LID 2 answers and LID `hung` does not.
fn queue_rules(port: &Port, hung: Path) -> Result<()> {
    let (live, mut options) = (Path::new(2), QueueOptions::default());
    let kind = |outcome: Result<Reply>| outcome.err().map(|error| error.kind());
    let mut queue = port.queue()?;
    queue.submit(Request::get::<CounterCapabilities>(hung).timeout(Duration::from_secs(600)), 0);
    queue.submit(Request::get::<CounterCapabilities>(live), 1);
    queue.submit(Request::get::<NodeInfo>(live), 2);
    queue.submit(Request::new(live, 0x04, GET, 0x77), 3);
    queue.submit(Request::get::<CounterCapabilities>(Route::local()), 4);
    let mut ended: Vec<_> =
        queue.by_ref().take(4).map(|(tag, outcome)| (tag, kind(outcome))).collect();
    ended.sort_by_key(|&(tag, _)| tag);
    assert_eq!(
        ended,
        [(1, None), (2, None), (3, Some(ErrorKind::Refused)), (4, Some(ErrorKind::Invalid))]
    );
    assert!(queue.next_before(Instant::now() + Duration::from_millis(30)).is_none());
    assert_eq!((queue.pending(), queue.cancel()), (1, 1));
    assert_eq!(
        queue.map(|(_, outcome)| kind(outcome)).collect::<Vec<_>>(),
        [Some(ErrorKind::Cancelled)]
    );

    (options.timeout, options.tries, options.per_destination) =
        (Some(Duration::from_millis(20)), Some(2), 1);
    let mut queue = port.queue_with(&options)?;
    (0..3).for_each(|_| queue.submit(Request::get::<CounterCapabilities>(hung), ()));
    queue.for_each(|((), outcome)| println!("{}", outcome.unwrap_err()));
    assert_eq!((port.statistics().retries, port.statistics().timeouts), (1, 1));
    println!("{}", port.call(Request::new(live, 0x04, GET, 0x77).modifier(3)).unwrap_err());
    options.window = 0;
    assert_eq!(port.queue_with::<()>(&options).unwrap_err().kind(), ErrorKind::Invalid);
    Ok(())
}

/// Threads share a port, and half of them panic with requests in flight.
fn panics(port: &Port) {
    panic::set_hook(Box::new(|_| {}));
    let sweep = |stop_at: u16| {
        let mut queue = port.queue().unwrap();
        (1..=200).for_each(|lid| queue.submit(Request::get::<PortInfo>(Path::new(lid)), lid));
        let check = |(lid, outcome): (u16, Result<Reply>)| {
            assert_ne!(lid, stop_at);
            outcome.unwrap().parse::<PortInfo>().unwrap().lid == Some(lid)
        };
        queue.map(check).filter(|&is_right| is_right).count()
    };
    let counts = thread::scope(|scope| {
        let threads = [50, 0, 100, 0].map(|stop_at| scope.spawn(move || sweep(stop_at)));
        threads.map(|thread| thread.join().ok())
    });
    println!("{counts:?} {:?} {}", panic::catch_unwind(|| sweep(1)).ok(), sweep(0));
}

/// Serves a vendor class on `other`, and asks it from `port`.
fn serve(port: &Port, other: &Port) -> Result<()> {
    const CLASS: u8 = 0x33;
    const OUI: u32 = 0x001405;
    let server = other.serve(CLASS, OUI, &[(GET_TABLE, 0x10), (GET, 0x11), (GET, 0x12)])?;
    let (own_lid, to) = (port.status()?.lid, Path::new(other.status()?.lid.unwrap()));
    let ask = |method, attribute| Request::new(to, CLASS, method, attribute).oui(OUI);
    let long: Vec<u8> = (0..20_000u32).map(|index| (index % 251) as u8).collect();
    thread::scope(|scope| {
        let client = scope.spawn(|| {
            assert_eq!(port.call(ask(GET_TABLE, 0x10).modifier(7).data(*b"abc"))?.data(), long);
            assert_eq!(port.call(ask(GET, 0x11)).unwrap_err().status(), Some(0x0100));
            assert_eq!(port.call(ask(GET, 0x12))?.data()[..5], *b"again");
            assert!(port.call(ask(GET, 0x13)).unwrap_err().is_unsupported());
            Ok(())
        });
        let mut has_dropped_one = false;
        while !client.is_finished() {
            let Some(request) = server.receive(Duration::from_millis(50))? else { continue };
            assert_eq!(Some(request.sender().lid), own_lid);
            match request.attribute() {
                0x10 => {
                    assert_eq!((request.modifier(), &request.data()[..3]), (7, &b"abc"[..]));
                    request.answer(&long)?
                }
                0x11 => request.refuse(0x0100)?,
                _ if has_dropped_one => request.answer(b"again")?,
                _ => has_dropped_one = true,
            }
        }
        client.join().unwrap()
    })
}

/// Tries every kind of call after a line of input, which says that the adapter is gone.
fn lose_device(port: &Port) -> Result<()> {
    let sa = port.subnet_manager()?;
    println!("ready");
    io::stdin().lines().next();
    let errors = [
        port.get::<NodeInfo>(&Route::local().into()).err(),
        port.counters(sa, 1).err(),
        port.table(&Query::<NodeRecord>::all()).err(),
        port.discover().err(),
        port.status().err(),
    ];
    println!("{:?}", errors.map(|error| error.map(|error| error.kind())));
    Ok(())
}

fn run(arguments: &[&str]) -> Result<()> {
    let port = open(setting("DEVICE"))?;
    match *arguments {
        ["name"] => println!("{} {} {}", port.device(), port.number(), port.can_send_smps()),
        ["fabric", source] => print_fabric(&discover(&port, source)?),
        ["description", to] => println!("{}", port.get::<NodeDescription>(&to.parse()?)?.0),
        ["counters"] => print_counters(&port)?,
        ["refresh", source] => refresh(&port, source)?,
        ["queue", hung] => queue_rules(&port, Path::new(hung.parse().unwrap()))?,
        ["panics"] => panics(&port),
        ["serve", other] => serve(&port, &open(Some(other.into()))?)?,
        ["lose-device"] => lose_device(&port)?,
        _ => panic!("no scenario is called {arguments:?}"),
    }
    Ok(())
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => println!("passed"),
        Err(error) => println!("{:?}: {error}", error.kind()),
    }
}
