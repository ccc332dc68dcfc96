"""The examples and the new calls, under ibsim with OpenSM."""

import re

from beds.fabric import wait_until
from beds.libraries import OURS, example, program

PORTS = 2 * 2 + 2 * 5 + 6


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
