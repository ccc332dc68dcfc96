"""The examples and the new calls, under ibsim with OpenSM."""

import re

import pytest

from beds.fabric import wait_until
from beds.libraries import OURS, PROGRAMS, distribution, example, program, shared_object

SAMPLE = r'infiniband_(\w+)\{guid="0x[0-9a-f]{16}",port="(\d+)",lid="(\d+)",node="((?:[^"\\\n]|\\["\\n])*)"\} (\d+)'
EXTENDED = {
    "transmit_bytes_total": ("PortXmitData", 4),
    "receive_bytes_total": ("PortRcvData", 4),
    "transmit_packets_total": ("PortXmitPkts", 1),
    "receive_packets_total": ("PortRcvPkts", 1),
    "unicast_transmit_packets_total": ("PortUnicastXmitPkts", 1),
    "unicast_receive_packets_total": ("PortUnicastRcvPkts", 1),
    "multicast_transmit_packets_total": ("PortMulticastXmitPkts", 1),
    "multicast_receive_packets_total": ("PortMulticastRcvPkts", 1),
}
PORTS = 2 * 2 + 2 * 5 + 6


def sweep(fabric, *arguments, **options):
    """Each port's metrics, by LID and number. Every line must be well-formed."""
    ports = {}
    for line in fabric.run(OURS, example("sweep"), *arguments, **options).stdout.splitlines():
        if not line.startswith(("# HELP ", "# TYPE ", "infiniband_sweep_duration_seconds 0.")):
            metric, port, lid, node, value = re.fullmatch(SAMPLE, line).groups()
            ports.setdefault((int(lid), int(port)), {"node": node})[metric] = int(value)
    assert len(ports) == PORTS
    return ports


def perfquery(fabric, port, *flags):
    shown = fabric.run(distribution(), "/usr/sbin/perfquery", *flags, *port).stdout
    return {name: int(value) for name, value in re.findall(r"^(\w+):\.+(\d+)$", shown, re.M)}


def test_the_sweep_agrees_with_perfquery(fabric):
    for number, (counter, _) in enumerate(EXTENDED.values(), start=1):
        fabric.console(f'PerformanceSet "Host4"[1] PortCountersExtended.{counter}={number << 40}')
    before = {port: perfquery(fabric, port, "-x") for port in sweep(fabric)}
    swept = sweep(fabric)
    assert swept[fabric.lid(4), 1]["multicast_transmit_packets_total"] == 7 << 40
    for port, metrics in swept.items():
        after = perfquery(fabric, port, "-x")
        assert (metrics["port_failed"], metrics["counter_bits"]) == (0, 64)
        for metric, (counter, unit) in EXTENDED.items():
            assert before[port][counter] * unit <= metrics[metric] <= after[counter] * unit


@pytest.mark.parametrize("manner", [{}, {"BOASTS": "1"}], ids=["says_so", "only_refuses"])
def test_a_node_without_extended_counters_and_a_hostile_description(fabric, manner):
    port = (fabric.lid(3), 1)
    fabric.console('PerformanceSet "Host3"[1] PortCounters.PortXmitData=1000000')
    odd = sweep(fabric, preload=[shared_object(PROGRAMS / "odd_node.c")], env={"OLD_LID": str(port[0]), **manner})[port]
    assert odd["counter_bits"] == 32 and "unicast_receive_packets_total" not in odd
    assert 1000000 * 4 <= odd["transmit_bytes_total"] <= perfquery(fabric, port)["PortXmitData"] * 4
    assert odd["node"] == 'a\\"} 1\\n\\\\ é' + "\ufffd" * 54


def test_a_dead_port_is_a_metric(fabric):
    port = (fabric.lid(5), 1)
    fabric.run(distribution(), "/usr/sbin/ibnetdiscover", "--cache", "cache")
    fabric.console('Error "Host5"[1] 100')
    swept = sweep(fabric, "-l", "cache", "-t", " 0x64 ")
    assert swept.pop(port) == {"node": "Host5", "port_failed": 1}
    assert not any(metrics["port_failed"] for metrics in swept.values())


def test_the_administrator_serves_its_latest_sweep(fabric):
    fabric, admin, host = fabric.with_whole_mads(), fabric.lid(5), fabric.lid(4)

    def sent_bytes():
        rows = [line.split() for line in fabric.run(OURS, example("perf_client"), admin).stdout.splitlines()[1:]]
        assert len(rows) == PORTS
        return next(int(row[3]) for row in rows if row[1:3] == [str(host), "1"])

    with fabric.server(OURS, example("perf_admin"), 1, host=5):
        assert sent_bytes() < 1 << 42
        fabric.console(f'PerformanceSet "Host4"[1] PortCountersExtended.PortXmitData={1 << 40}')
        wait_until(lambda: sent_bytes() >= 1 << 42, "the next sweep")
    assert "no table from LID" in fabric.run(OURS, example("perf_client"), host, check=False).stderr


def test_our_client_and_server_move_100_kb_between_two_hosts(fabric):
    fabric, lid = fabric.with_whole_mads(), fabric.lid(5)
    with fabric.server(OURS, program("table_pair.c"), host=5):
        assert fabric.run(OURS, program("table_pair.c"), lid).stdout == "passed\n"


def test_opensms_table_is_whole_or_an_error(fabric):
    lid = fabric.lid(4)
    assert re.fullmatch(rf" *{lid} 0x[0-9a-f]{{16}} Host4\n", fabric.run(OURS, example("list_nodes"), lid).stdout)
    assert fabric.run(OURS, example("list_nodes"), 999).stdout == ""
    cut_off = fabric.run(OURS, example("list_nodes"), check=False)
    assert (cut_off.returncode, cut_off.stdout) == (1, "") and "no whole table: Protocol error" in cut_off.stderr
