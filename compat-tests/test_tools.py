"""The stock diagnostics behave the same on either library, under ibsim with OpenSM."""

import re
import shlex

import pytest

from beds.fabric import simulated_fabric
from beds.libraries import OURS, run
from beds.transcripts import without_pids
from differences import tool_output

# {host} and {leaf} are LIDs, and {dead} is one that drops everything. Later commands see earlier ones' changes.
COMMANDS = """
ibnetdiscover | ibnetdiscover -f | ibnetdiscover -p | ibnetdiscover --cache cache | ibnetdiscover -C nosuch
ibcacheedit cache edited | ibcacheedit nosuch edited | iblinkinfo | iblinkinfo -l | iblinkinfo --load-cache edited
iblinkinfo -D 0,1 | ibhosts | ibswitches | ibnodes | ibrouters | ibstat | ibstat -p | ibstat nosuch
ibaddr | ibaddr {host} | ibaddr -G 0x100003 | ibaddr -D 0,1,3 | ibaddr -G 0x999 | ibaddr 0 | ibaddr -P 9 | ibaddr 999
smpquery nodeinfo {host} | smpquery nodedesc {leaf} | smpquery portinfo {leaf} 2 | smpquery -x portinfo {host} 1
smpquery switchinfo {leaf} | smpquery pkeys {host} 1 | smpquery sl2vl {leaf} 1 | smpquery vlarb {leaf} 1
smpquery guids {host} | smpquery mlnxextportinfo {host} 1 | smpquery portinfoextended {host} 1
smpquery -D nodeinfo 0,1,4 | smpquery -c nodeinfo {leaf} 0,1 | smpquery -G nodeinfo 0x100003 | smpquery -y 5 ni {host}
smpquery -e switchinfo {host} | smpquery -e portinfo {leaf} 99 | smpquery -e -D nodeinfo 0,1,9 | smpquery -e ni {dead}
smpdump {host} 0x15 | smpdump -D 0,1 0x11
perfquery | perfquery {leaf} 1 | perfquery -x {host} 1 | perfquery -a {leaf} | perfquery -l {leaf} 255 | perfquery -r {leaf} 2
perfquery -R {leaf} 3 0x10002 | perfquery -x -r {leaf} 1 | perfquery -X {host} 1 | perfquery -S {host} 1
perfquery -D {host} 1 | perfquery -E {host} 1 | perfquery -c {host} 1 | perfquery -T {host} 1 | perfquery --oprcvcounters {host} 1
perfquery --flowctlcounters {host} 1 | perfquery --vloppackets {host} 1 | perfquery --vlopdata {host} 1
perfquery --vlxmitflowctlerrors {host} 1 | perfquery --vlxmitcounters {host} 1 | perfquery --swportvlcong {leaf} 1
perfquery --rcvcc {host} 1 | perfquery --slrcvfecn {host} 1 | perfquery --xmitcc {host} 1 | perfquery {leaf} 99 | perfquery {dead} 1
ibqueryerrors | ibqueryerrors -r --data | ibqueryerrors --details | ibqueryerrors -k | ibqueryerrors --counters
ibroute {leaf} | ibroute -a {leaf} | ibroute -M {leaf} | ibroute -D 0,1 | ibroute {host} | dump_fts | dump_fts -M | dump_fts -n
ibtracert 1 {host} | ibtracert -G 0x100001 0x100009 | ibtracert 1 999 | ibtracert 1 {dead}
sminfo | sminfo 1 | sminfo -D 0,1,1 | sminfo -e {host}
saquery -c | saquery NR {host} | saquery PIR {host}/1 | saquery --src-to-dst 1:{host} | saquery SWIR {leaf} | saquery NR 999
ibccquery CI {host} | ibccquery -e SCS {leaf} | ibccconfig CKI {host} 1 0 0 0 | vendstat -N {leaf} | vendstat -i {leaf}
ibping -c 1 {host} | ibsysstat {host} ping
ibportstate {leaf} 1 | ibportstate -D 0,1 4 query | ibportstate {leaf} 1 speed 1 | ibportstate {leaf} 1 width 2
ibportstate {leaf} 99 | ibportstate {host} 1 mkeylease 5
"""
COMMANDS = [command.strip() for command in re.split(r"[|\n]", COMMANDS) if command.strip()]


def transcript(library, tools):
    """On a fresh fabric, so that both sides start alike."""
    with simulated_fabric() as stock:
        fabric = stock.with_whole_mads()
        lids = {"host": fabric.lid(5), "dead": fabric.lid(6), "leaf": fabric.lid(2, "0,1")}
        fabric.console('PerformanceSet "Host4"[1] PortCounters.SymbolErrorCounter=77')
        for command in COMMANDS:
            tool, *arguments = shlex.split(command.format(**lids))
            if "{dead}" in command:
                fabric.console('Error "Host6"[1] 100')
            done = fabric.run(library, tools / tool, *arguments, check=False, timeout=60)
            if "{dead}" in command:
                fabric.console('Error "Host6"[1] 0')
            yield command, done.returncode, tool_output(done.stdout), tool_output(without_pids(done.stderr))


def test_tools_give_the_same_output_and_exit_code(reference):
    ours, theirs = (list(transcript(library, reference.tools)) for library in (OURS, reference))
    for our_run, their_run in zip(ours, theirs, strict=True):
        assert our_run == their_run
    failed = sum(code != 0 for _, code, _, _ in ours)
    assert 15 < failed < len(ours) / 2, "the commands should cover both success and failure"


def test_every_tool_that_links_the_library_is_run(reference):
    installed = run("dpkg", "-L", "infiniband-diags").stdout.split() if reference.name == "distribution" else reference.tools.iterdir()
    linked = {str(path).split("/")[-1] for path in installed if "[libibmad.so.5]" in run("readelf", "-d", path, check=False).stdout}
    assert len(linked) > 15 and linked <= {command.split()[0] for command in COMMANDS}


@pytest.mark.parametrize("tool, arguments, answer", [("ibping", ["-f", "-c", "3"], "3 received"), ("ibsysstat", ["cpu"], "cpu 0: model")])
def test_two_hosts_talk_with_either_library_at_either_end(reference, fabric, tool, arguments, answer):
    for host, serving in enumerate([OURS, reference], start=5):
        lid = fabric.lid(host)
        with fabric.server(serving, reference.tools / tool, "-S", host=host):
            for asking in (OURS, reference):
                assert answer in fabric.run(asking, reference.tools / tool, lid, *arguments).stdout
