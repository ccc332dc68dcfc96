"""What stock tools report, and what they send, when the virtual adapter's cable loses packets."""

import re

import pytest

from beds.kernels import newest
from beds.libraries import OURS, distribution

SMP, PERFORMANCE, PING = 0x01, 0x04, 0x32
SET = 0x02


@pytest.fixture
def subnet(subnet_on):
    """The tests that wait for many timeouts use one kernel only."""
    return subnet_on(newest())


def with_a_long_enough_timeout(check):
    """On an overloaded machine a reply can miss a short timeout, so a failed check runs again with a longer one."""
    for timeout_ms in (150, 600):
        try:
            return check(timeout_ms)
        except AssertionError:
            continue
    return check(2000)


@pytest.mark.parametrize("library", [OURS, distribution()], ids=lambda library: library.name)
def test_ibping_reports_the_loss_of_a_link_that_loses_a_quarter(subnet, library):
    """The limits are four standard deviations from 25%. A library that makes three tries reports about 2%."""
    pings = 120

    def check(timeout_ms):
        with subnet.faults("vib0", loss=25), subnet.recording("vib0") as sent:
            command = ["ibping", "-C", "vib0", "-t", timeout_ms, "-f", "-c", pings, subnet.lid("vib1")]
            report = subnet.guest.run(library, *command).stdout
        loss = int(re.search(rf"{pings} packets transmitted, \d+ received, (\d+)% packet loss", report)[1])
        print(f"ibping on {library.name}, with a timeout of {timeout_ms} ms: {loss}% loss")
        assert 9 <= loss <= 41
        return [packet.mgmt_class for packet in sent].count(PING)

    # On the C library the server cannot answer a repeated ping within a second, which would hide a client's repeats.
    with subnet.guest.background(OURS, "ibping", "-C", "vib1", "-S") as server:
        server.wait_until_listening()
        # The C library itself repeats a ping now and then: when the last one's late notice has prolonged its wait.
        assert with_a_long_enough_timeout(check) == pings or library is not OURS


def test_ibqueryerrors_loses_fewer_queries_on_that_link(subnet):
    """The fabric is discovered beforehand, since libibnetdisc does that without libibmad's exchanges."""
    cache = f"/run/fabric-{subnet.guest.new_file().name}"
    subnet.guest.run(distribution(), "ibnetdiscover", "-C", "vib0", "-t", 30000, "--cache", cache)

    def lost_queries(library, timeout_ms):
        command = ["ibqueryerrors", "-C", "vib0", "-t", timeout_ms, "--skip-sl", "--load-cache", cache]
        with subnet.faults("vib0", loss=25):
            return subnet.guest.run(library, *command, check=False).stderr.count("_do_madrpc failed")

    def check(timeout_ms):
        ours, theirs = (lost_queries(library, timeout_ms) for library in (OURS, distribution()))
        print(f"ibqueryerrors, with a timeout of {timeout_ms} ms: {ours} queries lost on ours, and {theirs} on C")
        assert 2 * ours < theirs

    with_a_long_enough_timeout(check)


@pytest.mark.parametrize(
    "command, mgmt_class",
    [("perfquery -R {Leaf2} 3", PERFORMANCE), ("ibportstate {Host9} 1 mkeyprot 0", SMP)],
    ids=["counter_reset", "port_info"],
)
def test_a_set_whose_reply_is_lost_goes_out_once(virtual_subnet, command, mgmt_class):
    tool, *arguments = command.format(**virtual_subnet.lids()).split()

    def run(timeout_ms):
        with virtual_subnet.recording("vib0") as sent:
            done = virtual_subnet.guest.run(OURS, tool, "-C", "vib0", "-t", timeout_ms, *arguments, check=False)
        return done.returncode, [packet.method for packet in sent if packet.mgmt_class == mgmt_class]

    status, methods = run(30000)
    assert status == 0 and methods.count(SET) == 1
    up_to_the_set = methods[: methods.index(SET) + 1]

    def check(timeout_ms):
        with virtual_subnet.losing("vib0", mgmt_class, len(up_to_the_set)):
            status, methods = run(timeout_ms)
        assert methods == up_to_the_set and status != 0

    with_a_long_enough_timeout(check)
