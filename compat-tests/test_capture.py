"""LIBIBMAD_CAPTURE, read back by tshark, which so also checks our packets."""

import os
import re
import signal
import stat

import pytest

from beds.libraries import OURS, run


def decoded(file, *fields):
    """A row for each packet. tshark fails on a file that ends within one."""
    assert run("tshark", "-r", file, "-Y", "_ws.malformed || !infiniband.mad").stdout == ""
    names = [f"-e{field.removeprefix('/')}" if field.startswith("/") else f"-einfiniband.{field}" for field in fields]
    return [tuple(line.split("\t")) for line in run("tshark", "-r", file, "-Tfields", *names).stdout.splitlines()]


def captured(scenario, file, **options):
    return OURS.run_on_fake("captured.c", scenario, env={"LIBIBMAD_CAPTURE": str(file)}, timeout=60, **options)


def methods(file):
    return [method for method, in decoded(file, "mad.method")]


ROUND_TRIPS = ["0x01", "0x81"] * 100


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mads.pcap"


def test_stock_tools_under_ibsim(fabric, file):
    def record(*command):
        return fabric.run(OURS, f"/usr/sbin/{command[0]}", *command[1:], env={"LIBIBMAD_CAPTURE": str(file)}).stdout

    own, peer = str(fabric.lid(2)), str(fabric.lid(5))
    guid = re.search(r"^Guid:\.+(\w+)", record("smpquery", "-y", "0xabc", "nodeinfo", peer), re.M)[1]
    request, reply = decoded(file, "lrh.slid", "lrh.dlid", "/erf.flags.cap", "smplid.mkey", "nodeinfo.nodeguid")
    assert request[:4] == (own, peer, "0", "0x0000000000000abc")
    assert (*reply[:3], reply[4]) == (peer, own, "1", guid)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    record("smpquery", "-D", "portinfo", "0,1,4", "2")
    fields = "mad.mgmtclass", "mad.attributeid", "mad.attributemodifier", "smpdirected.hopcount", "smpdirected.initialpath"
    assert decoded(file, *fields)[-2] == ("0x81", "0x0015", "0x00000002", "0x02", "000104" + "00" * 61)

    fabric.console('PerformanceSet "Host5"[1] PortCounters.SymbolErrorCounter=77')
    record("perfquery", peer, "1")
    assert decoded(file, "bth.destqp", "deth.q_key", "portcounters.portselect", "portcounters.symbolerrorcounter")[-1] == (
        "0x000001", "0x0000000080010000", "0x01", "77",
    )

    record("ibaddr", "-G", "0x100009")
    assert ("0x81", peer) in [(method, str(int(lid or "0", 0))) for method, lid in decoded(file, "mad.method", "pathrecord.dlid")]


def test_ports_in_turn_share_the_file(file):
    captured("two_ports_in_turn", file)
    assert methods(file) == ROUND_TRIPS * 2


def test_threads_write_whole_records(file):
    captured("four_threads", file)
    assert sorted(methods(file)) == sorted(ROUND_TRIPS * 4)


def test_a_crash_loses_nothing(file):
    assert captured("a_crash", file, check=False).returncode == -signal.SIGKILL
    assert methods(file) == ROUND_TRIPS


def test_each_process_has_its_own_file(tmp_path):
    pids = captured("a_child", tmp_path / "%p.pcap").stdout.split()[:2]
    assert {file.name: methods(file) for file in tmp_path.iterdir()} == {f"{pid}.pcap": ROUND_TRIPS for pid in pids}


def test_every_try_is_seen_and_no_timeout_notice(file):
    captured("a_dead_peer", file)
    assert decoded(file, "/erf.flags.cap", "lrh.dlid") == [("0", "10")] * 3


def test_rmpp_with_global_routes(file):
    captured("a_table_from_our_server", file)
    rows = decoded(file, "/erf.flags.cap", "grh.sgid", "rmpp.rmpptype", "rmpp.segmentnumber")
    data = [(source, int(number, 0)) for received, source, kind, number in rows if received == "1" and kind == "0x01"]
    assert data == [("fe80::ff:fe00:2", number) for number in range(1, 6)]


def test_a_message_that_the_kernel_put_together_is_shown_as_segments(file):
    captured("a_table_that_the_kernel_put_together", file)
    rows = decoded(file, "rmpp.segmentnumber", "rmpp.payloadlength")[1:]
    assert [tuple(int(number, 0) for number in row) for row in rows] == [(1, 500 + 3 * 20), (2, 0), (3, 100 + 20)]


def test_an_old_file_is_replaced_and_never_written_through(file, tmp_path):
    (tmp_path / "precious").write_text("precious")
    os.link(tmp_path / "precious", file)
    captured("two_ports_in_turn", file)
    assert (tmp_path / "precious").read_text() == "precious"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and methods(file) == ROUND_TRIPS * 2


@pytest.mark.parametrize(
    "name, reason",
    [("link", "symbolic link"), ("dangling", "symbolic link"), ("fifo", "not a regular file"), ("", "not a regular file"), ("no/folder", "No such file")],
)
def test_a_file_that_cannot_be_written_gives_one_warning(tmp_path, name, reason):
    (tmp_path / "precious").write_text("precious")
    (tmp_path / "link").symlink_to("precious")
    (tmp_path / "dangling").symlink_to("absent")
    os.mkfifo(tmp_path / "fifo")
    done = captured("two_ports_in_turn", tmp_path / name)
    assert done.stdout == "passed\n" and re.fullmatch(f"ibwarn: .* LIBIBMAD_CAPTURE: not recording to .*{reason}.*\n", done.stderr)
    assert sorted(os.listdir(tmp_path)) == ["dangling", "fifo", "link", "precious"]
    assert (tmp_path / "link").read_text() == "precious"


def test_a_file_that_cannot_grow_stays_readable(file):
    done = captured("a_file_that_cannot_grow", file)
    assert re.fullmatch("4 ibwarn: .*File too large.*\npassed\n", done.stdout) and not done.stderr
    assert methods(file) == ROUND_TRIPS[:10]


@pytest.mark.parametrize("scenario, mads", [("four_threads_past_the_limit", 500), ("a_limit_below_the_files_size", 200)])
def test_the_limit_on_file_sizes_kills_no_program(file, scenario, mads):
    assert captured(scenario, file).stderr.count("File too large") == 1
    assert len(methods(file)) == mads
