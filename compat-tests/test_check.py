"""ibmad-check under ibsim with OpenSM. test_check_on_adapter.py runs it through a kernel."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from beds.check import CHECKS, FAST, IBMAD_CHECK, M_KEY, READS, assert_could_not_run, assert_passed, checks, facts, losses, spoiled_library
from beds.check import check_simulated as check
from beds.fabric import simulated_fabric
from beds.libraries import OURS, PREFIX, ROOT, distribution, run


@pytest.fixture(scope="module")
def fabric():
    with simulated_fabric() as running:
        yield running


def check_and_record(fabric, folder, *arguments):
    """Also gives the time and the bytes of each MAD. A packet for ibsim is a header of 32 bytes and the MAD."""
    done = check(fabric, *arguments, before=["strace", "-f", "-ttt", "-xx", "-s", 288, "-e", "trace=write", "-o", folder / "trace"])
    writes = re.findall(r'([\d.]+) write\(\d+, "((?:\\x..){288})", 288', (folder / "trace").read_text())
    return done, [float(at) for at, _ in writes], [bytes.fromhex(data.replace("\\x", ""))[32:] for _, data in writes]


def check_spoiled(fault, *arguments):
    """On a fabric of its own, since a process that is killed keeps its place in ibsim."""
    with simulated_fabric() as fabric:
        return check(fabric, *FAST, "--library", spoiled_library(), *arguments, env={"SPOIL": fault})


def libraries(done):
    return [Path(facts(done)[name].rpartition(" (")[0]) for name in ("C library", "This library")]


def test_it_passes_and_names_what_it_compared(fabric, reference):
    done = check(fabric, *FAST, "-C", " ibsim0 ", "-P", " 0X1 ", env={"LD_LIBRARY_PATH": str(reference.path.parent)})
    assert_passed(done)
    assert libraries(done) == [reference.path.resolve(), OURS.path.resolve()]
    assert checks(done, "ok")["sample"] == "10 nodes, of which 4 switches: the whole fabric"
    assert re.fullmatch(r"20 ports in [\d.]+ ms serially on the C library, in [\d.]+ ms queued on this one", facts(done)["Sweep"])
    assert os.uname().release in facts(done)["Kernel"] and facts(done)["Firmware"] == "1" and "Driver" in facts(done)
    assert losses(done) == (0, 0, 139) and done.stderr == ""


def test_the_loader_confirms_which_library_served_each_process(fabric, tmp_path):
    """Also where the administrator's shell preloads ours."""
    assert_passed(check(fabric, *FAST, env={"LD_PRELOAD": str(OURS.path), "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{tmp_path}/log"}))
    workers = [text for log in tmp_path.iterdir() if "binding file ibmad-check " in (text := log.read_text())]
    bound = (re.findall(r" to (\S+) \[0\]: normal symbol .(?:mad_rpc|smp_query\w+|pma_query_via)'", text) for text in workers)
    served = sorted([*{Path(file).resolve() for file in files}] for files in bound if files)
    assert served == sorted([[distribution().path], [OURS.path.resolve()]])


def test_it_only_reads_and_keeps_its_rate(fabric, tmp_path):
    fabric.console('PerformanceSet "Host4"[1] PortCounters.SymbolErrorCounter=77')
    done, times, mads = check_and_record(fabric, tmp_path)
    assert_passed(done)
    assert {(mad[1], mad[3]) for mad in mads} == READS
    assert len(mads) > 300 and max(sum(0 <= other - at < 1 for other in times) for at in times) <= 250 + 32
    assert re.search(r"SymbolErrorCounter:\.+77\n", fabric.run(distribution(), "/usr/sbin/perfquery", fabric.lid(4), 1).stdout)


def test_counters_that_moved_are_no_difference(fabric):
    """ibsim counts the questions themselves, so no two readings are alike."""
    readings = {fabric.run(distribution(), "/usr/sbin/perfquery", "-x", fabric.lid(4), 1).stdout for _ in range(2)}
    assert len(readings) == 2 and checks(check(fabric, *FAST), "ok")["counters"] == "30 answers agree"


@pytest.mark.parametrize(
    "fault, failed, line",
    [
        ("crash on load", "libraries", r".*spoiled.so: this library crashed \(Segmentation fault\)"),
        ("open", "open", ".*spoiled.so: .*"),
        ("local port", "local port", "its LID, GID and subnet manager: bytes 4 to 7 differ"),
        ("route", "SMPs by route", r"NodeInfo at route 0,1,\d,\d: bytes 16 to 19 differ"),
        ("key", "SMPs by LID", r"PortInfo at LID \d+: bytes 0 to 3 differ"),
        ("moving counter", "counters", r"PortCountersExtended at LID \d+: bytes 16 to 23 differ"),
        ("text", "fields and text", r"SwitchInfo of LID \d+: LinearFdbCap differs"),
        ("field", "fields and text", r"PortCounters of LID \d+: LinkDownedCounter differs"),
        ("crash", "paths", r"NodeRecord of LID \d+: this library crashed \(Segmentation fault\)"),
        ("exit", "paths", r"NodeRecord of LID \d+: this library ended its process with status 0"),
        ("hang", "paths", r"NodeRecord of LID \d+: this library hung for 12 s"),
        ("invents an answer", "absent node", "PortCounters at LID 49151: the C library fails .*, this library has 160 bytes"),
        ("loses a request", "queued sweep", r"PortCountersExtended at LID \d+ port 1: the C library has 160 bytes, this library fails .*"),
        ("swaps replies", "queued sweep", r"PortCountersExtended at LID \d+ port 1: bytes \d+ to \d+ differ"),
        ("drops a record", "SA table", r"NodeRecords of LID \d+: the C library has 1 records .*, this library has 0 bytes"),
    ],
)
def test_a_spoiled_library_fails_the_check_that_it_should(fault, failed, line):
    done = check_spoiled(fault, "-t", 200 if fault == "hang" else 1000, "-y", M_KEY)
    assert (done.returncode, list(checks(done, "FAILED"))) == (1, [failed]), done.stdout
    assert re.fullmatch(line, checks(done, "FAILED")[failed]) and facts(done)["Verdict"].endswith(f": {failed}")
    assert failed in ("libraries", "open") or len(checks(done, "ok")) == len(CHECKS) - 1, "the other checks still run"
    words = re.sub(r"/\S+|Kernel: .*", "", done.stdout + done.stderr)
    assert not re.search(rf"Host|Leaf|Spine|[0-9a-f]{{6}}|\b{re.escape(socket.gethostname())}\b", words), "no name, GUID or key"


def test_the_spoiled_library_passes_without_a_fault():
    assert_passed(check_spoiled("none"))


def test_names_are_shown_when_asked_for():
    line = checks(check_spoiled("description", "--names"), "FAILED")["SMPs by route"]
    assert re.fullmatch(r'NodeDescription at route \S+ \(0x[0-9a-f]{16} "Host\d"\): bytes 0 to 3 differ', line)


def test_a_thousand_hosts_take_a_bounded_sample(tmp_path):
    with simulated_fabric(32, 32) as fabric:
        done, _, mads = check_and_record(fabric, tmp_path, *FAST)
    assert_passed(done)
    assert 1000 < len(mads) < 15 * 250, "at the default rate, that is 15 seconds' worth"
    nodes, switches = map(int, re.match(r"(\d+) nodes, of which (\d+) switches", checks(done, "ok")["sample"]).groups())
    assert nodes == 64 and 8 < switches < 34
    assert re.search(r"SMPs by LID +100 questions so far", done.stderr)


@pytest.mark.parametrize("libdir", ["lib/x86_64-linux-gnu", "lib64/libibmad-rs"], ids=["diverted", "folder_of_its_own"])
def test_it_finds_both_libraries_where_a_package_has_put_ours_first(fabric, tmp_path, libdir):
    prefix = tmp_path / "a [b]: c" if "64/" in libdir else tmp_path
    folder = prefix / libdir
    folder.mkdir(parents=True)
    (prefix / "bin").mkdir()
    program, ours, theirs = shutil.copy(IBMAD_CHECK, prefix / "bin"), folder / "libibmad.so.5.999", distribution().path
    shutil.copy(OURS.path, ours)
    (folder / "libibmad.so.5").symlink_to(ours.name)
    if prefix == tmp_path:
        theirs = Path(shutil.copy(theirs, folder))
        (folder / "libibmad.so.5.distrib").symlink_to(theirs.name)
    (tmp_path / "first").symlink_to(folder)
    done = check(fabric, *FAST, program=program, env={"LD_LIBRARY_PATH": f"{tmp_path}/first"})
    assert_passed(done)
    assert libraries(done) == [theirs, ours]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["-C", "nosuch"], "no such device or port"),
        (["-P", "9"], "no such device or port"),
        (["--pkey-idx", "0x20"], "-Y names index 32, where ibsim0 port 1 has no P_Key"),
        (["--c-library", "/nosuch"], "cannot read /nosuch: No such file"),
        (["--c-library", OURS.path], "--c-library names the replacement"),
        (["--library", distribution().path], "--library names the C library"),
        (["--library", ROOT / "README.md"], "cannot load .*README.md: .*ELF"),
    ],
)
def test_it_says_why_it_cannot_run(fabric, arguments, cause):
    assert_could_not_run(check(fabric, *arguments), cause)


def test_it_says_that_the_port_is_down_or_has_no_subnet_manager():
    with simulated_fabric() as fabric:
        fabric.console('Unlink "Host1"[1]')
        fabric.console('Unlink "Host2"[1]')
        assert_could_not_run(check(fabric), "the port is down")
        fabric.console('ReLink "Host2"[1]')
        assert_could_not_run(check(fabric), "no subnet manager")


def test_a_broken_installation_is_not_passed_over(fabric, tmp_path):
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    program = shutil.copy(IBMAD_CHECK, tmp_path / "bin")
    assert_could_not_run(check(fabric, program=program), "name it with --library")
    (tmp_path / "lib/libibmad.so.5").touch()
    assert_could_not_run(check(fabric, program=program, env={"LD_LIBRARY_PATH": str(OURS.path.parent)}), "cannot load .*not an ELF library")


@pytest.mark.parametrize("arguments", ["-P 256", "-P -1", "-n 0", "-Y 65536", "-Y -1", "-t 1s", f"-y {M_KEY}99", "-C " + "x" * 20, "-q", "5"])
def test_a_wrong_option_is_refused(fabric, arguments):
    done = check(fabric, *arguments.split())
    assert (done.returncode, done.stdout) == (2, "") and re.search("takes|--help", done.stderr) and M_KEY not in done.stderr


def test_the_manual_and_the_docs_name_every_option_and_check():
    manual = run("man", "--warnings", "-M", PREFIX / "share/man", "ibmad-check", env={"PATH": "/usr/bin", "LC_ALL": "C"})
    assert not manual.stderr
    assert set(re.findall(r"--[\w-]+", manual.stdout)) == set(re.findall(r"--[\w-]+", run(IBMAD_CHECK, "--help").stdout))
    assert re.findall(r"^\| ([^|]+) \|", (ROOT / "docs/check.md").read_text().partition("## The checks")[2], re.M)[1:] == CHECKS
