"""The examples and the new calls, under ibsim with OpenSM."""

import re
import sys

from beds.fabric import is_waiting, wait_until
from beds.libraries import OURS, PROGRAMS, ROOT, distribution, example, program, shared_object

PORTS = 2 * 2 + 2 * 5 + 6


def test_the_administrator_serves_its_latest_sweep(fabric):
    fabric, admin, host = fabric.with_whole_mads(), fabric.lid(5), fabric.lid(4)

    def sent_bytes():
        rows = [line.split() for line in fabric.run(OURS, example("perf_client"), admin).stdout.splitlines()[1:]]
        assert len(rows) == PORTS
        return next(int(row[3]) for row in rows if row[1:3] == [str(host), "1"])

    with fabric.server(OURS, program(ROOT / "examples/perf_admin.c", "-libnetdisc"), 1, host=5):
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


def rows_of(text):
    """Reads lines of NAME=NUMBER words."""
    return [{name: int(value, 0) for name, value in (word.split("=") for word in line.split())} for line in text.splitlines()]


def test_the_sweeps_in_c_and_python_read_every_port(fabric):
    fabric.console(f'PerformanceSet "Leaf2"[3] PortCountersExtended.PortXmitPkts={1 << 63}')
    listed = fabric.run(distribution(), "/usr/sbin/ibnetdiscover", "--ports").stdout
    expected = sorted((int(lid), int(port)) for lid, port in re.findall(r"^\w+ +(\d+) +(\d+) ", listed, re.M))
    assert len(expected) == PORTS
    for command in ([program(ROOT / "examples/sweep.c", "-libnetdisc")], [sys.executable, ROOT / "examples/sweep.py"]):
        rows = rows_of(fabric.run(OURS, *command).stdout)
        assert sorted((row["lid"], row["port"]) for row in rows) == expected
        assert [(row["lid"], row["port"]) for row in rows if row["PortXmitPkts"] >= 1 << 63] == [(fabric.lid(4, "0,1"), 3)]


def test_the_sweeps_name_a_failure(fabric):
    lid, script = fabric.lid(4), ROOT / "examples/sweep.py"
    odd = {"preload": [shared_object(PROGRAMS / "odd_node.c")], "env": {"OLD_LID": str(lid)}}
    done = fabric.run(OURS, sys.executable, script, **odd)
    assert re.findall(r"lid=(\d+) port=1 error=(\w+)", done.stdout) == [(str(lid), "EIO")]
    assert "cannot open the port" in fabric.run(OURS, sys.executable, script, "-C", "nosuch", check=False).stderr
    done = fabric.run(OURS, program(ROOT / "examples/sweep.c", "-libnetdisc"), **odd)
    assert re.findall(r"lid=(\d+) port=1 error=(.*)", done.stdout) == [(str(lid), "Input/output error")]


def test_the_administrator_reads_a_node_without_extended_counters(fabric):
    fabric, admin, host = fabric.with_whole_mads(), fabric.lid(5), fabric.lid(4)
    fabric.console('PerformanceSet "Host4"[1] PortCounters.PortXmitData=1000000')
    odd = {"preload": [shared_object(PROGRAMS / "odd_node.c")], "env": {"OLD_LID": str(host), "SIM_SET_ISSM": "1"}}
    with fabric.background(OURS, program(ROOT / "examples/perf_admin.c", "-libnetdisc"), host=5, **odd) as server:
        wait_until(lambda: is_waiting(server.pid), "the administrator to start")
        rows = [line.split() for line in fabric.run(OURS, example("perf_client"), admin).stdout.splitlines()[1:]]
    assert [int(row[3]) // 1000000 for row in rows if row[1:3] == [str(host), "1"]] == [4]
