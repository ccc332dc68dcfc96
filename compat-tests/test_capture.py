"""LIBIBMAD_CAPTURE, read back by tshark, which so also checks our packets."""

import os
import re
import signal
import stat
import subprocess

import pytest

from beds.libraries import OURS, fake_umad, program, run


def decoded(file, *fields):
    """A row for each packet. tshark fails on a file that ends within one."""
    assert run("tshark", "-r", file, "-Y", "_ws.malformed || !infiniband.mad").stdout == ""
    names = [f"-e{field.removeprefix('/')}" if field.startswith("/") else f"-einfiniband.{field}" for field in fields]
    return [tuple(line.split("\t")) for line in run("tshark", "-r", file, "-Tfields", *names).stdout.splitlines()]


def captured(scenario, file, limit="", **options):
    return OURS.run_on_fake("captured.c", scenario, env={"LIBIBMAD_CAPTURE": str(file), "LIBIBMAD_CAPTURE_LIMIT": limit}, timeout=60, **options)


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


@pytest.mark.parametrize("scenario, rounds", [("a_file_that_is_emptied", 2), ("a_file_that_is_emptied_at_the_worst_moment", 1)])
def test_an_emptied_file_begins_again(file, scenario, rounds):
    assert captured(scenario, file).stderr == ""
    assert methods(file) == ROUND_TRIPS * rounds


def test_a_full_file_stays_within_its_limit_until_logrotate_empties_it(file, tmp_path):
    (tmp_path / "rules").write_text(f"{file} {{\n copytruncate\n rotate 1\n}}\n")
    (tmp_path / "rules").chmod(0o644)
    settings = OURS.environment(tmp_path / "witness", [fake_umad()], {"LIBIBMAD_CAPTURE": str(file), "LIBIBMAD_CAPTURE_LIMIT": " 100 kB"})
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([program("captured.c", fake_umad()), "traffic_until_stdin_ends"], env=settings, text=True, bufsize=1, **pipes) as daemon:
        daemon.stdin.write("\n")
        assert [daemon.stdout.readline(), daemon.stdout.readline()] == ["asked\n"] * 2
        run("/usr/sbin/logrotate", "--force", "--state", tmp_path / "state", tmp_path / "rules")
        output, warnings = daemon.communicate("\n")
    assert output.endswith("passed\n") and re.fullmatch("ibwarn: .* is at LIBIBMAD_CAPTURE_LIMIT.*\n", warnings)
    assert methods(f"{file}.1") == (ROUND_TRIPS * 2)[: (100 * 1024 - 24) // 322]
    assert methods(file) == ROUND_TRIPS


def test_a_limit_that_is_no_size_records_nothing(file):
    assert re.fullmatch('ibwarn: .*LIBIBMAD_CAPTURE_LIMIT="1.5G" must be a size.*\n', captured("two_ports_in_turn", file, limit="1.5G").stderr)
    assert not file.exists()


def test_text_for_closed_streams_stays_out_of_the_file(file):
    captured("no_standard_streams", file)
    assert methods(file) == ROUND_TRIPS + ["0x01"] * 3


def test_long_mads_of_omni_path_are_whole(file):
    table = bytes.fromhex(captured("long_mads_of_omni_path", file).stdout.split()[1])
    assert run("tshark", "-r", file, "-Y", "_ws.malformed").stdout == ""
    fields = ["opa.mad.mgmtclass", "opa.mad.method", "opa.length", "opa.bth.padcnt"]
    rows = run("tshark", "-r", file, "-Y", "opa.mad.method", "-Tfields", *(f"-e{field}" for field in fields)).stdout.splitlines()
    numbers = [[int(word, 0) for word in row.split()] for row in rows]
    # Less the transport's headers, its checksum and the padding.
    mads = [(kind, method, 4 * words - 32 - padding) for kind, method, words, padding in numbers]
    assert mads == [(4, 1, 24 + 1008), (4, 0x81, 2048), (3, 0x92, 2048), (3, 0x92, 2048), (3, 0x92, 56 + 5000 - 2 * 1992)]
    assert all(part in file.read_bytes() for part in (table[:1001], table[:1992], table[1992:3984], table[3984:]))
