"""The exporter's counters, options and output, under ibsim with OpenSM."""

import re
import signal
import stat
import time

import pytest

from beds.exporter import PORTS, export, exporter, watching
from beds.fabric import is_waiting, simulated_fabric, wait_until
from beds.libraries import OURS, PREFIX, PROGRAMS, ROOT, distribution, run, shared_object
from beds.metrics import parse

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


def parse_whole(text):
    metrics = parse(text)
    assert len(metrics.ports) == PORTS and all("port_failed" in port for port in metrics.ports.values())
    return metrics.ports, metrics.own


def failed(ports):
    return sorted(name for name, port in ports.items() if port["port_failed"])


def assert_has_failed(port, lid, reason):
    assert (port["lid"], port["port_failed"], port["reason"]) == (lid, 1, reason)
    assert [name for name in port if name.endswith("_total")] == []


def sweep(fabric, *arguments, **options):
    return parse_whole(export(fabric, *arguments, **options).stdout)[0]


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
    printed = re.findall(r"^# TYPE infiniband_(\w+)", export(fabric, "-d", 60).stdout, re.M)
    manual = (ROOT / "docs/exporter.md").read_text()
    assert len(printed) == 42 and [name for name in printed if f"`{name}`" not in manual] == []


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
    assert_has_failed(swept["Host4", 1], lid, "refused")


def test_a_dead_port_is_a_metric(fabric, tmp_path):
    lid, topology = fabric.lid(5), saved_topology(fabric, tmp_path)
    fabric.console('Error "Host5"[1] 100')
    swept = sweep(fabric, "-l", topology, "-t", " 0x64 ")
    assert_has_failed(swept["Host5", 1], lid, "timeout")
    assert failed(swept) == [("Host5", 1)]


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


def test_a_missing_node_whose_lid_went_to_another_has_failed(fabric, tmp_path):
    three, four, topology = fabric.lid(3), fabric.lid(4), saved_topology(fabric, tmp_path)
    with renumbered(fabric, {three: 100, four: three}, tmp_path) as moved:
        assert sweep(moved, "-l", topology)["Host3", 1]["lid"] == 100
        moved.console('Unlink "Host3"')
        swept = sweep(moved, "-l", topology)
    assert_has_failed(swept["Host3", 1], three, "lid_changed")
    assert failed(swept) == [("Host3", 1)] and swept["Host4", 1]["lid"] == three


def test_a_sweep_ends_at_its_deadline(fabric, tmp_path):
    """Without it, the silent node's tries would take three hours."""
    arguments = ["-l", saved_topology(fabric, tmp_path), "-t", 3600000, "-d", " 2.5 "]
    ports, totals = parse_whole(export(fabric, *arguments, **silencing(fabric, 5), timeout=120).stdout)
    assert failed(ports) == [("Host5", 1)] and ports["Host5", 1]["reason"] == "deadline"
    assert totals["sweep_cancelled_requests"] == 1 and totals["sweep_duration_seconds"] >= 2.5
    assert (fabric.folder / "lost").read_text() == "4\n", "a dead node gets no SMP"


def test_it_repeats_at_its_interval_and_sees_a_node_come_back(fabric, tmp_path, output):
    topology, began = saved_topology(fabric, tmp_path), time.monotonic()
    fabric.console('Error "Host5"[1] 100')
    with fabric.background(OURS, exporter(), "-l", topology, "-i", 0.5, stdout=output.open("w")) as process:
        wait_until(lambda: len(re.findall(r'port_failed.*node="Host5"} 1\n', output.read_text())) >= 3, "three sweeps")
        fabric.console('Error "Host5"[1] 0')
        wait_until(lambda: re.search(r'port_failed.*node="Host5"} 0\n', output.read_text()), "the node to be read again")
        process.terminate()
        assert process.wait(60) == 0
    sweeps = re.split(r"(?=# HELP infiniband_sweep_duration)", output.read_text())[1:]
    assert 4 <= len(sweeps) <= (time.monotonic() - began) / 0.5 + 1
    assert ("Host5", 1) in failed(parse_whole(sweeps[0])[0]) and parse_whole(sweeps[-1])


def test_the_file_is_replaced_whole(fabric, output):
    output.write_text("old")
    output.chmod(0o600)
    with output.open() as old, fabric.background(OURS, exporter(), "-i", 0.02, "-o", output) as process:
        wait_until(lambda: output.read_text() != "old", "the first sweep")
        seen = set()
        while len(seen) < 20:
            text = output.read_text()
            assert text.count("\ninfiniband_port_failed{") == PORTS and text.endswith("\n") and process.poll() is None
            assert list(output.parent.glob("*.prom")) == [output]
            seen.add(text)
            time.sleep(0.002)
        assert old.read() == "old", "the file that a reader has open is never written to"
        process.terminate()
        assert process.wait(60) == 0
    assert list(output.parent.iterdir()) == [output] and stat.S_IMODE(output.stat().st_mode) == 0o644
    parse_whole(output.read_text())


def test_it_outlasts_a_time_in_which_it_cannot_write(fabric, output, tmp_path):
    log = tmp_path / "log"
    with fabric.background(OURS, exporter(), "-i", 0.1, "-o", output, stderr=log.open("w")):
        wait_until(output.exists, "the first sweep")
        output.parent.rename(tmp_path / "away")
        wait_until(lambda: "cannot write" in log.read_text(), "a warning")
        output.parent.mkdir()
        wait_until(output.exists, "a later sweep")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_between_sweeps_stops_it(fabric, output, number):
    with fabric.background(OURS, exporter(), "-i", 3600, "-o", output) as process:
        wait_until(output.exists, "the first sweep")
        process.send_signal(number)
        assert process.wait(60) == 0
    assert failed(parse_whole(output.read_text())[0]) == []


@pytest.mark.parametrize(("interval", "status"), [(["-i", 3600], 0), ([], -signal.SIGTERM)], ids=["daemon", "single"])
def test_sigterm_during_a_sweep_leaves_the_last_file(fabric, output, interval, status):
    output.write_text("old")
    with fabric.background(OURS, exporter(), *interval, "-t", 3600000, "-o", output, **silencing(fabric, 5)) as process:
        wait_until(lambda: (fabric.folder / "lost").exists() and is_waiting(process.pid), "the sweep to wait for the silent node")
        process.terminate()
        assert process.wait(60) == status
    assert list(output.parent.iterdir()) == [output] and output.read_text() == "old"


def test_mistakes_are_refused(fabric, tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    (tmp_path / "names").write_text('0x1 "a"\nleaf 0x2\n')
    (tmp_path / "key").write_text("secret")
    (tmp_path / "alias").symlink_to("key")
    (tmp_path / "cut").write_bytes(saved_topology(fabric, tmp_path).read_bytes()[:-100])
    for arguments, code, cause in [
        (["-i", "1,5"], 2, "not a number of seconds"),
        (["-i", "nan"], 2, "not a number of seconds"),
        (["-P", "-1"], 2, "not a number"),
        (["-i", 1, "-d", 2], 2, "deadline must not be longer"),
        (["-q"], 2, "Usage"),
        (["-o", tmp_path / "link"], 2, "no regular file"),
        (["-o", tmp_path / "nosuch/file", "-i", 1], 1, "cannot write .*No such file"),
        (["-l", tmp_path / "nosuch"], 1, "cannot read the topology .*nosuch: No such file"),
        (["-l", tmp_path / "names"], 1, "names: line 1: .* is not a line that ibnetdiscover prints"),
        (["-l", "/dev/zero"], 1, "larger than the limit of 134217728 bytes"),
        (["--node-name-map", "/dev/zero"], 1, "larger than the limit of 16777216 bytes"),
        (["--node-name-map", tmp_path / "names"], 1, 'names: line 2: "leaf" is not a GUID'),
        (["--m-key-file", tmp_path / "key"], 1, "key: it must hold one number, decimal or with 0x$"),
        (["-l", tmp_path / "topology", "-o", tmp_path / "topology"], 2, "would overwrite the input"),
        (["--node-name-map", tmp_path / "names", "-o", f"{tmp_path}/./names"], 2, "would overwrite the input"),
        (["--m-key-file", tmp_path / "alias", "-o", tmp_path / "key"], 2, "would overwrite the input"),
        (["-C", "nosuch", "-i", 1], 1, "cannot open the port.*nosuch"),
        (["-l", tmp_path / "cut"], 1, "must be a whole file"),
    ]:
        done = export(fabric, *arguments, check=False, timeout=60)
        assert (done.returncode, done.stdout) == (code, "") and re.search(cause, done.stderr), arguments


def test_it_asks_for_paths_one_by_one_where_the_sa_cannot_send_a_table(fabric, tmp_path):
    """ibsim carries no SL, so a preload gives each path one, and notes those of the requests for counters."""
    preload = [shared_object(PROGRAMS / "path_levels.c")]
    lids = {port["lid"] for port in sweep(fabric, preload=preload, env={"ASKED": str(tmp_path / "asked")}).values()}
    assert set((tmp_path / "asked").read_text().splitlines()) == {f"{lid} {lid % 7 + 1}" for lid in lids}


def test_the_key_is_hidden_from_the_process_list(fabric):
    with watching(fabric, "-y", "0x5ec2e7", "--m-key=0x5ec2e8", "-P", 1) as (watcher, process):
        watcher.healthy()
        shown = open(f"/proc/{process.pid}/cmdline").read()
    assert shown.endswith("\0-y\0xxxxxxxx\0--m-key=xxxxxxxx\0-P\0" + "1\0")


def test_each_group_of_metrics_can_be_had_alone(fabric):
    def names(*arguments):
        return set(sweep(fabric, *arguments)["Host4", 1])

    traffic, errors, links = (names("--metrics", group) for group in ("traffic", " Errors ", "links,"))
    assert traffic & errors == traffic & links == errors & links == {"guid", "lid", "port_failed"}
    assert traffic | errors | links == names() and traffic | links == names("--metrics", "links, traffic")
    assert set(EXTENDED) < traffic and set(ERRORS) < errors and "link_up" in links


def links_of(ports):
    labels = ("guid", "lid", "peer_guid", "peer_port", "peer_node", "node_type", "width", "speed")
    return {name: [port[label] for label in labels] for name, port in ports.items()}


def test_each_form_of_a_saved_topology_gives_what_discovery_does(fabric, tmp_path):
    """With the exporter's own cable out, all that it reports comes from the file."""
    expected, files = links_of(sweep(fabric)), [saved_topology(fabric, tmp_path)]
    for flags in ([], ["--full", "--grouping"]):
        text = fabric.run(distribution(), "/usr/sbin/ibnetdiscover", *flags).stdout
        for form in (text, "\ufeff" + text.replace("\n", "\r\n").replace("\t", "  ")):
            files.append(tmp_path / f"printed{len(files)}")
            files[-1].write_text(form)
    fabric.console('Unlink "Host2"')
    for file in files:
        assert links_of(sweep(fabric, "-l", file)) == expected, file


def test_a_cache_that_was_written_during_a_timeout_loads_as_far_as_it_goes(fabric, tmp_path):
    port_info, lid = 21, fabric.lid(5)
    for node in ("Host4", "Spine2"):
        fabric.console(f'Error "{node}" 100 {port_info}')
    cache = saved_topology(fabric, tmp_path)
    assert fabric.run(distribution(), "/usr/sbin/ibnetdiscover", "--load-cache", cache, check=False).returncode
    fabric.console('Unlink "Host2"')
    swept = sweep(fabric, "-l", cache)
    assert (swept["Host4", 1]["lid"], swept["Host4", 1]["peer_node"], swept["Host5", 1]["lid"]) == (0, "Leaf2", lid)


def test_it_is_installed_with_its_manual_and_unit_and_needs_no_libibmad():
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", exporter()).stdout)
    assert "libibumad" in needed and set(needed) <= {"libibumad", "libc", "libm", "libgcc_s", "ld"}
    assert "mad_rpc" not in run("nm", "-D", exporter()).stdout
    settings = {"PATH": "/usr/bin", "MANWIDTH": "200", "LC_ALL": "C"}
    manual = run("man", "--warnings", "-M", PREFIX / "share/man", "ibmad-exporter", env=settings)
    options = re.findall(r"--[\w-]+", run(exporter(), "--help").stdout)
    assert len(options) == 16 and [option for option in options if option not in manual.stdout] == []
    assert manual.stderr == "" and "@" not in manual.stdout
    unit = (PREFIX / "lib/systemd/system/ibmad-exporter.service").read_text()
    assert f'ExecStart="{PREFIX}/bin/ibmad-exporter" $ARGS' in unit and "--listen 127.0.0.1:" in unit
