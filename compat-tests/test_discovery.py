"""The ibmad crate's discovery, against iblinkinfo and against OpenSM's tables."""

import itertools
import random
import re
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

from beds.fabric import simulated_fabric
from beds.kernels import debian_12
from beds.libraries import ROOT, distribution, run
from beds.rust import Found, rust_example

sys.path.append(str(ROOT / "benches"))
from fake_fabric import SPEEDS, FakeFabric, FatTree, Topology  # noqa: E402

#: iblinkinfo's words for the speeds.
GIGABITS = ["2.5", "5.0", "10.0", "10.0 Gbps (FDR10)", "14.0625", "25.78125", "53.125", "106.25", "212.5"]
SPEED_NAMES = {text if "(" in text else f"{text} Gbps": name for text, name in zip(GIGABITS, SPEEDS, strict=True)}
SPEED_NAMES["FDR10 (Found link at QDR but expected speed is FDR10)"] = "FDR10"
LINE = re.compile(
    r'(?P<guid>0x\w+) " *(?P<node>\w+)" +(?P<lid>\d+) +(?P<port>\d+)\[ *\] ==\( *(?:(?P<width>\d+X) +(?P<speed>.*?) +)?'
    r'(?P<state>\w+)/ *\w+\)==> +(?:0x\w+ +\d+ +(?P<peer_port>\d+))?\[ *\] "(?P<peer>\w*)" \((?P<remark>.*)\)'
)


def iblinkinfo_ports(listing):
    """Each port's GUID, LID, state, rate, best rate if that is better, and peer."""
    ports = {}
    for line in listing.splitlines():
        it = LINE.fullmatch(line)
        assert it, line
        rate = best = peer = "-"
        if it["peer"]:
            width, speed = it["width"], SPEED_NAMES[it["speed"]]
            rate, peer = f"{width} {speed}", f"{it['peer']}:{it['peer_port']}"
            for better in filter(None, map(str.strip, it["remark"].split("Could be"))):
                width, speed = (better, speed) if better.endswith("X") else (width, SPEED_NAMES[better])
                best = f"{width} {speed}"
        lid, state = it["lid"] if it["lid"] != "0" else "-", it["state"].replace("Initialize", "Init")
        ports[f"{it['node']}:{it['port']}"] = (it["guid"], lid, state, rate, best, peer)
    return ports


def assert_equals_iblinkinfo(found, listing):
    ours = {name: (it.guid, it.lid, it.state, it.rate, it.best, it.peer) for name, it in found.ports.items()}
    assert {name: port for name, port in ours.items() if not name.endswith(":0")} == iblinkinfo_ports(listing)
    assert (found.source, found.problems) == ("Walk", [])


def random_topology(rng):
    """In ibsim's format: switches of up to 254 ports in rings and with parallel cables, routers, and dual adapters."""
    switches = {f"Switch{number}": size for number, size in enumerate([254, *rng.choices([24, 36], k=7)])}
    others = {f"Host{number}": rng.randint(1, 2) for number in range(1, 25)} | {"Router1": 2, "Router2": 1}
    free = {name: rng.sample(range(1, size + 1), size) for name, size in switches.items()}
    free |= {name: list(range(size, 0, -1)) for name, size in others.items()}
    cables = {name: [] for name in free}

    def connect(a, b):
        rate = rng.choice(["1x", "2x", "4x", "4x", "8x", "12x"]) + rng.choice(SPEEDS[: SPEEDS.index("NDR")])
        # ibsim ignores the rate that is given for a router's port.
        rate = "4xSDR" if "Router" in a else rate
        ends = (a, free[a].pop()), (b, free[b].pop())
        for (name, port), (peer, peer_port) in (ends, ends[::-1]):
            own_lid = "" if name in switches else "lid 0 lmc 0 "
            cables[name].append(f'[{port}] "{peer}"[{peer_port}] # {own_lid}"{peer}" lid 0 {rate}')

    names = list(switches)
    for index in range(1, len(names)):
        connect(names[index], rng.choice(names[:index]))
    for _ in range(8):
        connect(*rng.sample(names, 2))
    for name, size in others.items():
        for _ in range(rng.randint(1, size)):
            connect(name, rng.choice(names))

    text = "rtguid=0x300000\n"
    for name, size in (switches | others).items():
        if name in switches:
            head = f'devid=0xc738\nSwitch {size} "{name}" # "{name}" {rng.choice(["base", "enhanced"])} port 0 lid 0 lmc 0'
        else:
            head = f'devid=0x1003\n{"Rt" if "Router" in name else "Hca"} {size} "{name}"'
        text += "\n".join(["", "vendid=0x2c9", head, *cables[name], ""])
    return text


def on_ibsim(fabric, *arguments, host=1):
    return fabric.run(distribution(), rust_example("crate_user"), *arguments, host=host).stdout


@pytest.mark.parametrize("seed, opensm", [(1, "none"), (2, "none"), (3, "none"), (4, ""), (5, "--lmc 2")])
def test_a_generated_fabric_equals_iblinkinfos(seed, opensm, tmp_path, reference):
    topology = random_topology(random.Random(seed))
    (tmp_path / "net").write_text(topology)
    with simulated_fabric(topology=tmp_path / "net", opensm=opensm) as fabric:
        found = Found.parse(on_ibsim(fabric, "fabric", "any", host=seed))
        assert_equals_iblinkinfo(found, fabric.run(reference, reference.tools / "iblinkinfo", "-l", host=seed).stdout)
    assert sum(port.peer != "-" for port in found.ports.values()) == topology.count("\n[")
    assert found.local == f'"Host{seed}" port 1' and found.ports["Router1:1"].kind == "router"
    with_counters = {name for name, port in found.ports.items() if name.endswith(":0") and port.has_counters == "true"}
    assert with_counters == {f"{name}:0" for name in re.findall(r'"(\w+)" enhanced', topology)}


def test_two_hosts_back_to_back(tmp_path):
    (tmp_path / "net").write_text('Hca 1 "Host1"\n[1] "Host2"[2]\n\nHca 2 "Host2"\n[2] "Host1"[1]\n')
    with simulated_fabric(topology=tmp_path / "net", opensm="none") as fabric:
        found = Found.parse(on_ibsim(fabric, "fabric", "any"))
        assert_equals_iblinkinfo(found, fabric.run(distribution(), "/usr/sbin/iblinkinfo", "-l", host=1).stdout)
    assert {name: port.peer for name, port in found.ports.items()} == {"Host1:1": "Host2:2", "Host2:2": "Host1:1"}


@dataclass(frozen=True, kw_only=True)
class EverySpeed(FakeFabric):
    """ibsim has nothing above HDR. Each speed is here with each better one at one end and at both."""

    fastest: str = "XDR"

    def build(self):
        fabric, speeds = Topology(), SPEEDS[: SPEEDS.index(self.fastest) + 1]
        local, switch = fabric.add(1, is_switch=False)[0], fabric.add(1, is_switch=True)[0]
        fabric.connect(local, switch)
        lanes = itertools.cycle([4, 4, 2, 4, 1])
        for speed, better in itertools.combinations_with_replacement(speeds, 2):
            for best in sorted({(speed, better), (better, better)}):
                fabric.connect(switch, fabric.add(1, is_switch=False)[0], next(lanes), speed, best)
        return fabric


def on_fake(fabric, *arguments, **settings):
    return run(rust_example("crate_user"), *arguments, env=fabric.environment() | settings).stdout


def test_every_speed_equals_iblinkinfos(reference):
    fabric = EverySpeed(fastest="NDR" if reference is distribution() else "XDR")
    found = Found.parse(on_fake(fabric, "fabric", "walk"))
    assert_equals_iblinkinfo(found, fabric.run(reference, reference.tools / "iblinkinfo", "-l").stdout)
    assert {port.rate.split()[1] for port in found.ports.values()} >= {"SDR", "FDR10", fabric.fastest}


def test_dead_and_duplicate_nodes_are_named_and_our_own_pulled_cable_too():
    with simulated_fabric(3, 3, opensm="none") as fabric:
        guid = re.search(r"^Guid:\.+(\w+)", fabric.run(distribution(), "smpquery", "-D", "ni", "0").stdout, re.M)[1]
        for command in ('Error "Host5"[1] 100', 'Error "Leaf3" 100', f'Guid "Host3" {guid}'):
            fabric.console(command)
        found = Found.parse(on_ibsim(fabric, "fabric", "any"))
        silent = [f"SilentPeer {port}" for port in ("Leaf2:2", "Spine1:3", "Spine2:3")]
        assert found.problems == ["DuplicateGuid Leaf1:3", *silent]
        assert {name[:5] for name in found.ports if "Host" in name} == {"Host1", "Host2", "Host4", "Host6"}
        fabric.console('Unlink "Host1"')
        assert Found.parse(on_ibsim(fabric, "fabric", "any")).problems == ["LocalPortDown Host1:1"]


def test_a_deadline_or_a_flag_ends_it_with_what_it_has():
    fabric = FatTree(hosts=48, hung=2)
    found = Found.parse(on_fake(fabric, "fabric", "for-2-s", TIMEOUT_MS="3600000"))
    assert found.problems == ["SilentPeer switch48:24", "SilentPeer switch49:24", "Stopped -:-"]
    assert sum(port.peer != "-" for port in found.ports.values()) == fabric.linked_ports - 4
    assert Found.parse(on_fake(fabric, "fabric", "stopped")) == Found("Walk", "-", {}, ["Stopped -:-"])


def test_single_ports_are_read_again():
    with simulated_fabric(2, 2, opensm="none") as fabric:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with fabric.background(distribution(), rust_example("crate_user"), "refresh", "walk", host=1, **pipes) as user:

            def changes_after(*commands):
                for command in commands:
                    fabric.console(command)
                print(file=user.stdin, flush=True)
                return set(itertools.takewhile("ready".__ne__, map(str.strip, user.stdout)))

            assert user.stdout.readline() == "ready\n" and changes_after() == set()
            assert changes_after('Unlink "Host4"', 'Baselid "Host2"[1] 77') == {
                '"Leaf2" port 2|-|-', '"Host4" port 1|Timeout', '"Host2" port 1|4X SDR|77',
            }
            assert '"Host4" port 1|Changed' in changes_after('Unlink "Host3"', 'Link "Host3"[1] "Leaf2"[2]')
            user.stdin.close()
            user.wait()


@pytest.fixture(scope="module")
def net(subnet_on):
    return subnet_on(debian_12())


def in_guest(net, *arguments, **settings):
    return Found.parse(net.guest.run(None, rust_example("crate_user"), *arguments, env={"DEVICE": "vib0", **settings}).stdout)


def test_the_sas_tables_equal_the_walk(net):
    with net.recording("vib0") as walk_packets:
        walked = in_guest(net, "fabric", "walk", TIMEOUT_MS="30000")
    with net.recording("vib0") as sa_packets:
        from_sa = in_guest(net, "fabric", "sa", TIMEOUT_MS="30000")
    assert len(walked.ports) == 5 * 5 + 12 and walked.problems == []
    assert from_sa == replace(walked, source="Sa")
    # The kernel asks the SA for its ClassPortInfo soon after a port has become active.
    assert {(packet.mgmt_class, packet.method) for packet in walk_packets if packet.attribute != 0x01} == {(0x81, 0x01)}
    assert {packet.mgmt_class for packet in sa_packets} == {0x03}


def test_it_asks_the_sa_when_no_smp_is_answered(net):
    with net.blocking("vib0", 0x81):
        found = in_guest(net, "fabric", "any")
    assert (found.source, len(found.ports), found.problems) == ("Sa", 5 * 5 + 12, [])
