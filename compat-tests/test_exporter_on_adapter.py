"""Where the exporter must still work, through a real kernel's MAD layer on the virtual adapter."""

import contextlib

import pytest

from beds.check import GET, M_KEY
from beds.exporter import Watcher, exporter
from beds.kernels import debian_12
from beds.libraries import OURS, PROGRAMS, ROOT, distribution, shared_object
from beds.metrics import parse
from beds.subnet import PKEYS, opensm, subnet

BY_LID, SA, PERFORMANCE, DIRECTED = 0x01, 0x03, 0x04, 0x81
GET_TABLE = 0x12
#: One spine, and two leaves with three hosts each.
PORTS = 2 + 2 * 4 + 6
#: The names sort after those of the guest's other subnets, so that none of these becomes the default adapter.
HOSTS = {"yib0": 2, "yib1": 3, "yvf0": 4, "yib2": 1}
PULLED = {("YHost6", 1), ("YLeaf2", 3)}


def service_levels(guest, to_hosts, to_switches):
    """The options that make OpenSM give these SLs. ibsim numbers its switches from 0x200000."""
    policy = guest.new_file()
    rules = f"default : {to_hosts}\nany, target-port-guid 0x200000-0x2000ff : {to_switches}"
    policy.write_text(f"qos-ulps\n{rules}\nend-qos-ulps\n")
    return ["--qos", "--qos_policy_file", policy]


@pytest.fixture(scope="module")
def net(subnet_on):
    """A subnet of this file's own, since its last test replaces the subnet manager."""
    guest = subnet_on(debian_12()).guest
    with subnet(guest, 2, 3, HOSTS, "Y", service_levels(guest, 3, 5)) as running:
        yield running


@pytest.fixture(scope="module")
def topology(net):
    saved = net.guest.new_file()
    net.guest.run(distribution(), "ibnetdiscover", "-C", "yib0", "-t", 30000, "--cache", saved)
    return saved


@contextlib.contextmanager
def watching(net, device, *arguments, **options):
    """The exporter gets no libibmad at all, unless a preload needs the library's environment."""
    file = net.guest.new_file()
    command = [exporter(), "-C", device, "-i", 2, "-o", file, *arguments]
    with net.guest.background(OURS if options else None, *command, **options) as process:
        yield Watcher(file, lambda: process.output, lambda: process.has_ended)


def sent_in_a_round(net, watcher, adapter="yib0"):
    with net.recording(adapter) as packets:
        watcher.after("sweep_timestamp_seconds")
    return packets


def assert_sees_a_pulled_cable(net, watcher):
    net.console('Unlink "YHost6"[1]')
    watcher.until(lambda seen: seen.down == PULLED and list(seen.failed) == [("YHost6", 1)])
    net.console('ReLink "YHost6"[1]')
    watcher.healthy(PORTS)


def test_it_reads_all_but_a_dead_agent_and_only_reads(net):
    (key := net.guest.new_file()).write_text(f"{M_KEY}\r\n")
    with (
        net.dead_agent(net.lids()["YHost5"], PERFORMANCE),
        net.recording("yib0") as packets,
        watching(net, "yib0", "--m-key-file", key) as watcher,
    ):
        watcher.until(lambda seen: len(seen.ports) == PORTS and seen.failed == {("YHost5", 1): "timeout"} and not seen.down)
        watcher.after("sweep_timestamp_seconds")
    # The kernel acknowledges the segments of the SA's tables with the request's method.
    reads = {(BY_LID, GET), (DIRECTED, GET), (PERFORMANCE, GET), (SA, GET), (SA, GET_TABLE)}
    assert {(one.mgmt_class, one.method) for one in packets} == reads
    assert {f"0x{one.mad[24:32].hex()}" for one in packets if one.qp == 0} == {M_KEY}


def test_it_sends_smps_through_a_device_of_their_own(net):
    names = {"SMI_DEVICE": "yib1", "GSI_DEVICE": "yib0"}
    with watching(net, "yib0", preload=[shared_object(PROGRAMS / "split_adapter.c")], env=names) as watcher:
        watcher.healthy(PORTS)
        assert {one.qp for one in sent_in_a_round(net, watcher, "yib1")} == {0}
        assert {one.qp for one in sent_in_a_round(net, watcher, "yib0")} == {1}


def test_smps_by_lid_go_unanswered(net):
    """That begins while the exporter runs. test_exporter_events.py has a fabric where it is so from the start."""
    with watching(net, "yib0") as watcher:
        watcher.healthy(PORTS)
        watcher.after("sweep_timestamp_seconds")
        with net.blocking("yib0", BY_LID):
            watcher.after("sweep_timestamp_seconds")
            watcher.until(lambda seen: not seen.failed and not seen.own["sweep_unverified_ports"])
            assert BY_LID not in {one.mgmt_class for one in sent_in_a_round(net, watcher)}
            assert_sees_a_pulled_cable(net, watcher)


def test_all_smps_go_unanswered(net, topology):
    with net.blocking("yib0", BY_LID), net.blocking("yib0", DIRECTED):
        with watching(net, "yib0") as watcher:
            watcher.healthy(PORTS)
            watcher.after("sweep_timestamp_seconds")
            watcher.until(lambda seen: seen.own["discovery_complete"] and not seen.failed and not seen.own["sweep_unverified_ports"])
            assert "the topology is the SA's" in watcher.log()
        with net.blocking("yib0", SA), watching(net, "yib0", "-l", topology) as watcher:
            seen = watcher.healthy(PORTS)
            assert seen.own["discovery_complete"] == 0 and seen.own["sweep_unverified_ports"] >= PORTS - 1
            assert "may be mistaken for each other" in watcher.log()


def test_a_virtual_function_has_no_smps_and_requires_a_grh(net):
    with watching(net, "yvf0", "--rediscover", 0) as watcher:
        assert watcher.healthy(PORTS).peer("YLeaf2", 3) == ("YHost6", 1)
        assert {(one.qp, one.has_grh) for one in sent_in_a_round(net, watcher, "yvf0")} == {(1, True)}
        assert_sees_a_pulled_cable(net, watcher)


def test_management_is_on_another_partition(net):
    with net.only_partition("yib0", PKEYS[1]):
        done = net.guest.run(None, exporter(), "-C", "yib0")
        assert len(parse(done.stdout).failed) == PORTS and "give its index with -Y" in done.stderr
        with watching(net, "yib0", "-Y", 1, "--rediscover", 1) as watcher:
            watcher.healthy(PORTS)
            sent = {(one.mgmt_class, one.pkey) for one in sent_in_a_round(net, watcher) if one.qp == 1}
    assert sent == {(SA, PKEYS[1]), (PERFORMANCE, PKEYS[1])}


def test_the_python_example_reads_every_port(net):
    command = ["/usr/bin/python3", "-IS", ROOT / "examples/sweep.py", "-C", "yib0", "-P", 1]
    lines = net.guest.run(OURS, *command).stdout.splitlines()
    assert len(set(lines)) == PORTS and all("PortRcvData=" in line for line in lines)


def test_the_adapter_is_reset(net):
    with watching(net, "yib1") as watcher:
        watcher.healthy(PORTS)
        net.unplug("yib1")
        gone = watcher.until(lambda seen: list(seen.failed.values()) == ["device_gone"] * PORTS)
        assert gone.own["local_port_up"] == 0 and "the device is gone" in watcher.log()
        net.replug("yib1")
        assert watcher.healthy(PORTS).own["local_port_up"] == 1


def test_it_asks_on_the_sls_of_whichever_manager_last_answered(net):
    def assert_asks_on(to_hosts, to_switches):
        expected = {(lid, to_hosts if "Host" in name else to_switches) for name, lid in lids.items()}
        assert {(one.lid, one.sl) for one in sent_in_a_round(net, watcher) if one.mgmt_class == PERFORMANCE} == expected

    lids = net.lids()
    with watching(net, "yib0", "--rediscover", 1) as watcher, watching(net, "yvf0", "--rediscover", 1) as from_sa:
        watcher.healthy(PORTS)
        assert_asks_on(3, 5)
        from_sa.healthy(PORTS)
        net.manager.kill()
        watcher.until(lambda _: "the SA gives no paths" in watcher.log())
        assert_asks_on(3, 5)
        from_sa.until(lambda seen: not seen.own["discovery_complete"] and not seen.failed and not seen.down)
        with opensm(net, "yib1", *service_levels(net.guest, 2, 6)) as successor:
            successor.wait_for("SUBNET UP")
            from_sa.until(lambda seen: seen.own["discovery_complete"] and not seen.failed)
            watcher.after("discovery_timestamp_seconds")
            assert_asks_on(2, 6)
