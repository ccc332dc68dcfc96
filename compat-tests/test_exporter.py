"""The exporter and the Python example, under ibsim with OpenSM."""

import re
import signal
import stat
import sys
import time

import pytest

from beds.fabric import is_waiting, simulated_fabric, wait_until
from beds.libraries import OURS, PROGRAMS, ROOT, distribution, example, shared_object
from beds.metrics import failed, parse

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
ERRORS = {
    "symbol_error_total": "SymbolErrorCounter",
    "link_error_recovery_total": "LinkErrorRecoveryCounter",
    "link_downed_total": "LinkDownedCounter",
    "receive_errors_total": "PortRcvErrors",
    "receive_remote_physical_errors_total": "PortRcvRemotePhysicalErrors",
    "receive_switch_relay_errors_total": "PortRcvSwitchRelayErrors",
    "transmit_discards_total": "PortXmitDiscards",
    "transmit_constraint_errors_total": "PortXmitConstraintErrors",
    "receive_constraint_errors_total": "PortRcvConstraintErrors",
    "local_link_integrity_errors_total": "LocalLinkIntegrityErrors",
    "excessive_buffer_overrun_errors_total": "ExcessiveBufferOverrunErrors",
    "vl15_dropped_total": "VL15Dropped",
}
PORTS = 2 * 2 + 2 * 5 + 6


def parse_whole(text):
    ports, sweep = parse(text)
    assert len(ports) == PORTS and all("port_failed" in metrics for metrics in ports.values())
    return ports, sweep


def sweep(fabric, *arguments, **options):
    return parse_whole(fabric.run(OURS, example("sweep"), *arguments, **options).stdout)[0]


def perfquery(fabric, lid, port, *flags):
    shown = fabric.run(distribution(), "/usr/sbin/perfquery", *flags, lid, port).stdout
    return {name: int(value) for name, value in re.findall(r"^(\w+):\.+(\d+)$", shown, re.M)}


def saved_topology(fabric, folder):
    fabric.run(distribution(), "/usr/sbin/ibnetdiscover", "--cache", folder / "topology")
    return folder / "topology"


def silencing(fabric, host):
    env = {"SILENT_LID": str(fabric.lid(host)), "LOST": str(fabric.folder / "lost")}
    return {"preload": [shared_object(PROGRAMS / "silent_node.c")], "env": env}


@pytest.fixture
def output(tmp_path):
    (tmp_path / "textfiles").mkdir()
    return tmp_path / "textfiles/infiniband.prom"


def test_the_sweep_agrees_with_perfquery(fabric):
    for number, (counter, _) in enumerate(EXTENDED.values(), start=1):
        fabric.console(f'PerformanceSet "Host4"[1] PortCountersExtended.{counter}={number << 40}')
    for number, counter in enumerate(ERRORS.values(), start=1):
        fabric.console(f'PerformanceSet "Host4"[1] PortCounters.{counter}={number}')
    before = {port: perfquery(fabric, metrics["lid"], port[1], "-x") for port, metrics in sweep(fabric).items()}
    swept = sweep(fabric)
    assert swept["Host4", 1]["multicast_transmit_packets_total"] == 7 << 40
    assert [swept["Host4", 1][metric] for metric in ERRORS] == list(range(1, len(ERRORS) + 1))
    for port, metrics in swept.items():
        after = perfquery(fabric, metrics["lid"], port[1], "-x")
        assert (metrics["port_failed"], metrics["traffic_width"]) == (0, 64)
        for metric, (counter, unit) in EXTENDED.items():
            assert before[port][counter] * unit <= metrics[metric] <= after[counter] * unit


def test_the_docs_name_every_metric(fabric):
    printed = re.findall(r"^# TYPE infiniband_(\w+)", fabric.run(OURS, example("sweep"), "-d", 60).stdout, re.M)
    manual = (ROOT / "docs/exporter.md").read_text()
    assert len(printed) == 26 and [name for name in printed if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("manner", [{}, {"BOASTS": "1"}], ids=["says_so", "only_refuses"])
def test_a_node_without_extended_counters_and_a_hostile_description(fabric, manner):
    lid = fabric.lid(3)
    fabric.console('PerformanceSet "Host3"[1] PortCounters.PortXmitData=1000000')
    swept = sweep(fabric, preload=[shared_object(PROGRAMS / "odd_node.c")], env={"OLD_LID": str(lid), **manner})
    odd = swept['a\\"} 1\\n\\\\ é' + "\ufffd" * 54, 1]
    assert (odd["lid"], odd["traffic_width"], odd["port_failed"]) == (lid, 32, 0) and "unicast_receive_packets_total" not in odd
    assert 1000000 * 4 <= odd["transmit_bytes_total"] <= perfquery(fabric, lid, 1)["PortXmitData"] * 4


def test_error_counters_of_64_bits_are_taken_where_a_node_has_them(fabric):
    swept = sweep(fabric, preload=[shared_object(PROGRAMS / "odd_node.c")], env={"NEW_LID": str(fabric.lid(4))})
    assert (swept["Host4", 1]["symbol_error_total"], swept["Host5", 1]["symbol_error_total"]) == (1 << 56, 0)
    assert "qp1_dropped_total" in swept["Host4", 1] and "qp1_dropped_total" not in swept["Host5", 1]


def test_a_busy_node_is_not_taken_for_one_without_extended_counters(fabric):
    lid = fabric.lid(4)
    swept = sweep(fabric, "-t", 300, preload=[shared_object(PROGRAMS / "odd_node.c")], env={"BUSY_LID": str(lid)})
    assert swept["Host4", 1] == {"lid": lid, "port_failed": 1}


def test_a_dead_port_is_a_metric(fabric, tmp_path):
    lid, topology = fabric.lid(5), saved_topology(fabric, tmp_path)
    fabric.console('Error "Host5"[1] 100')
    swept = sweep(fabric, "-l", topology, "-t", " 0x64 ")
    assert swept["Host5", 1] == {"lid": lid, "port_failed": 1} and failed(swept) == [("Host5", 1)]


def renumbered(old, new_lids, folder):
    """The same fabric, with other LIDs for those in `new_lids`."""
    lines = re.findall(r"(0x\w{16}) (0x\w{4})", (old.folder / "guid2lid").read_text())
    lids = {guid: new_lids.get(int(lid, 16), int(lid, 16)) for guid, lid in lines}
    (folder / "guid2lid").write_text("".join(f"{guid} {lid:#06x} {lid:#06x}\n\n" for guid, lid in lids.items()))
    return simulated_fabric(lids=folder / "guid2lid")


def test_nodes_that_swap_lids_keep_their_own_counters(fabric, tmp_path):
    three, four, topology = fabric.lid(3), fabric.lid(4), saved_topology(fabric, tmp_path)
    with renumbered(fabric, {three: four, four: three}, tmp_path) as swapped:
        assert (swapped.lid(3), swapped.lid(4)) == (four, three)
        for host in (3, 4):
            swapped.console(f'PerformanceSet "Host{host}"[1] PortCounters.SymbolErrorCounter={host}')
        swept = sweep(swapped, "-l", topology)
    assert [(swept[host, 1]["lid"], swept[host, 1]["symbol_error_total"]) for host in ("Host3", "Host4")] == [(four, 3), (three, 4)]
    assert failed(swept) == []


def test_a_node_whose_lid_went_to_another_has_failed(fabric, tmp_path):
    three, four, topology = fabric.lid(3), fabric.lid(4), saved_topology(fabric, tmp_path)
    with renumbered(fabric, {three: 100, four: three}, tmp_path) as moved:
        swept = sweep(moved, "-l", topology)
    assert swept["Host3", 1] == {"lid": three, "port_failed": 1} and failed(swept) == [("Host3", 1)] and swept["Host4", 1]["lid"] == three


def test_a_sweep_ends_at_its_deadline(fabric, tmp_path):
    """Without it, the silent node's tries would take three hours."""
    arguments = ["-l", saved_topology(fabric, tmp_path), "-t", 3600000, "-d", " 2.5 "]
    ports, totals = parse_whole(fabric.run(OURS, example("sweep"), *arguments, **silencing(fabric, 5), timeout=120).stdout)
    assert failed(ports) == [("Host5", 1)] and totals["cancelled_requests"] == 1 and totals["duration_seconds"] >= 2.5
    assert (fabric.folder / "lost").read_text() == "4\n", "a dead node gets no SMP"


def test_it_repeats_at_its_interval_and_sees_a_node_come_back(fabric, tmp_path, output):
    topology, began = saved_topology(fabric, tmp_path), time.monotonic()
    fabric.console('Error "Host5"[1] 100')
    with fabric.background(OURS, example("sweep"), "-l", topology, "-i", 0.5, stdout=output.open("w")) as exporter:
        wait_until(lambda: output.read_text().count('node="Host5"} 1\n') >= 3, "three sweeps")
        fabric.console('Error "Host5"[1] 0')
        wait_until(lambda: re.search(r'port_failed.*node="Host5"} 0\n', output.read_text()), "the node to be read again")
        exporter.terminate()
        assert exporter.wait(60) == 0
    sweeps = re.split(r"(?=# HELP infiniband_sweep_duration)", output.read_text())[1:]
    assert 4 <= len(sweeps) <= (time.monotonic() - began) / 0.5 + 1
    assert ("Host5", 1) in failed(parse_whole(sweeps[0])[0]) and parse_whole(sweeps[-1])


def test_the_file_is_replaced_whole(fabric, output):
    output.write_text("old")
    output.chmod(0o600)
    with output.open() as old, fabric.background(OURS, example("sweep"), "-i", 0.02, "-o", output) as exporter:
        wait_until(lambda: output.read_text() != "old", "the first sweep")
        seen = set()
        while len(seen) < 20:
            text = output.read_text()
            assert text.count("\ninfiniband_port_failed{") == PORTS and text.endswith("\n") and exporter.poll() is None
            assert list(output.parent.glob("*.prom")) == [output]
            seen.add(text)
            time.sleep(0.002)
        assert old.read() == "old", "the file that a reader has open is never written to"
        exporter.terminate()
        assert exporter.wait(60) == 0
    assert list(output.parent.iterdir()) == [output] and stat.S_IMODE(output.stat().st_mode) == 0o644
    parse_whole(output.read_text())


def test_it_outlasts_a_time_in_which_it_cannot_write(fabric, output, tmp_path):
    log = tmp_path / "log"
    with fabric.background(OURS, example("sweep"), "-i", 0.1, "-o", output, stderr=log.open("w")):
        wait_until(output.exists, "the first sweep")
        output.parent.rename(tmp_path / "away")
        wait_until(lambda: "cannot write" in log.read_text(), "a warning")
        output.parent.mkdir()
        wait_until(output.exists, "a later sweep")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_between_sweeps_stops_it(fabric, output, number):
    with fabric.background(OURS, example("sweep"), "-i", 3600, "-o", output) as exporter:
        wait_until(output.exists, "the first sweep")
        exporter.send_signal(number)
        assert exporter.wait(60) == 0
    assert failed(parse_whole(output.read_text())[0]) == []


def test_sigterm_during_a_sweep_leaves_the_last_file(fabric, output):
    output.write_text("old")
    with fabric.background(OURS, example("sweep"), "-i", 3600, "-t", 3600000, "-o", output, **silencing(fabric, 5)) as exporter:
        wait_until(lambda: (fabric.folder / "lost").exists() and is_waiting(exporter.pid), "the sweep to wait for the silent node")
        exporter.terminate()
        assert exporter.wait(60) == 0
    assert list(output.parent.iterdir()) == [output] and output.read_text() == "old"


def test_mistakes_are_refused(fabric, tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    (tmp_path / "printed").write_text(fabric.run(distribution(), "/usr/sbin/ibnetdiscover").stdout)
    (tmp_path / "cut").write_bytes(saved_topology(fabric, tmp_path).read_bytes()[:-100])
    for arguments, code, cause in [
        (["-i", "1,5"], 2, "not a number of seconds"),
        (["-i", "nan"], 2, "not a number of seconds"),
        (["-P", "-1"], 2, "not a number"),
        (["-i", 1, "-d", 2], 2, "deadline must not be longer"),
        (["-q"], 2, "usage"),
        (["-o", tmp_path / "link"], 2, "no regular file"),
        (["-o", tmp_path / "nosuch/file", "-i", 1], 1, "cannot write .*No such file"),
        (["-l", tmp_path / "nosuch"], 1, "cannot read the cache .*No such file"),
        (["-l", tmp_path / "printed"], 1, "ibnetdiscover --cache"),
        (["-l", tmp_path / "cut"], 1, "must be a whole file"),
    ]:
        done = fabric.run(OURS, example("sweep"), *arguments, check=False, timeout=60)
        assert (done.returncode, done.stdout) == (code, "") and re.search(cause, done.stderr), arguments


def test_the_python_example_reads_what_the_exporter_does(fabric):
    fabric.console(f'PerformanceSet "Leaf2"[3] PortCountersExtended.PortMulticastXmitPkts={(1 << 63) + 5}')
    lines = fabric.run(OURS, sys.executable, ROOT / "examples/sweep.py").stdout.splitlines()
    rows = [{name: int(value, 0) for name, value in (word.split("=") for word in line.split())} for line in lines]
    assert all(list(row)[3:] == [counter for counter, _ in EXTENDED.values()] for row in rows)
    expected = [(metrics["lid"], port, metrics["multicast_transmit_packets_total"]) for (_, port), metrics in sweep(fabric).items()]
    assert sorted((row["lid"], row["port"], row["PortMulticastXmitPkts"]) for row in rows) == sorted(expected)
    assert max(row["PortMulticastXmitPkts"] for row in rows) == (1 << 63) + 5


def test_the_python_example_names_a_failure(fabric):
    lid, script = fabric.lid(4), ROOT / "examples/sweep.py"
    done = fabric.run(OURS, sys.executable, script, preload=[shared_object(PROGRAMS / "odd_node.c")], env={"OLD_LID": str(lid)})
    assert re.findall(r"lid=(\d+) port=1 error=(\w+)", done.stdout) == [(str(lid), "EIO")]
    assert "cannot open the port" in fabric.run(OURS, sys.executable, script, "-C", "nosuch", check=False).stderr
