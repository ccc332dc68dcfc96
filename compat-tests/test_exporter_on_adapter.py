"""The exporter and the Python example through a real kernel's MAD layer, on the virtual adapter."""

import pytest

from beds.check import GET, M_KEY
from beds.kernels import debian_12
from beds.libraries import OURS, PROGRAMS, ROOT, distribution, example, shared_object
from beds.metrics import failed, parse
from beds.subnet import subnet

PORTS = 4 + 4 * 4 + 12


@pytest.fixture(scope="module")
def net(subnet_on):
    return subnet_on(debian_12())


@pytest.fixture(scope="module")
def topology(net):
    saved = net.guest.new_file()
    net.guest.run(distribution(), "ibnetdiscover", "-C", "vib0", "--cache", saved)
    return saved


def export(net, topology, *arguments, **options):
    return net.guest.run(OURS, example("sweep"), "-C", "vib0", "-l", topology, *arguments, **options)


def test_it_reads_all_but_a_dead_agent_and_only_reads(net, topology):
    with net.dead_agent(net.lids()["Host4"], 0x04), net.recording("vib0") as packets:
        ports, _ = parse(export(net, topology, "-t", 500, "-y", M_KEY).stdout)
    assert len(ports) == PORTS and failed(ports) == [("Host4", 1)]
    assert {(one.mgmt_class, one.method) for one in packets} == {(0x01, GET), (0x04, GET)}
    assert {f"0x{one.mad[24:32].hex()}" for one in packets if one.qp == 0} == {M_KEY}


def test_it_sends_smps_through_a_device_of_their_own(net, topology):
    with net.recording("vib1") as packets:
        ports, _ = parse(export(net, topology, preload=[shared_object(PROGRAMS / "split_adapter.c")]).stdout)
    assert len(ports) == PORTS and failed(ports) == []
    assert {(one.mgmt_class, one.attribute) for one in packets if one.method == GET} == {(0x01, 0x11)}


def test_it_warns_where_it_cannot_check_lids(net, topology):
    done = export(net, topology, preload=[shared_object(PROGRAMS / "split_adapter.c")], env={"NO_SMI": "1"})
    assert failed(parse(done.stdout)[0]) == [] and "cannot send SMPs" in done.stderr


def test_it_ends_when_its_device_is_gone(net):
    """On a subnet of its own, since the adapter does not come back."""
    with (
        subnet(net.guest, 1, 2, hosts={"gone0": 2, "gone1": 1}) as small,
        net.guest.background(OURS, example("sweep"), "-C", "gone0", "-i", 1) as exporter,
    ):
        exporter.wait_for("infiniband_port_failed")
        small.unplug("gone0")
        exporter.wait_for("the device is gone")
        exporter.wait()


def test_the_python_example_reads_every_port(net):
    lines = net.guest.run(OURS, "/usr/bin/python3", "-IS", ROOT / "examples/sweep.py", "-C", "vib0", "-P", 1).stdout.splitlines()
    assert len(set(lines)) == PORTS and all("PortRcvData=" in line for line in lines)
