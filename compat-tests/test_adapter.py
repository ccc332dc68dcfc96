"""Through a real kernel's QP0 and QP1, on the virtual adapter, with OpenSM and ibsim's fabric."""

import contextlib
import ipaddress
import re

import pytest

from beds.kernels import debian_12, newest
from beds.libraries import OURS, distribution, program, rdma_core_65, scenarios
from beds.subnet import PKEYS, spare_adapters
from beds.transcripts import without_pids
from differences import tool_output

SMP, DIRECTED_SMP, SA, PERFORMANCE, VENDOR = 0x01, 0x81, 0x03, 0x04, 0x30
NODE_RECORD, PATH_RECORD, LINK_RECORD = 0x11, 0x35, 0x20
#: No answer is waited for this long, unless the machine is overloaded.
PATIENT = ("-t", 30000)

# From Host2, the route 0,1 leads to Leaf1, whose port 4 leads to the spine.
COMMANDS = """
ibnetdiscover | iblinkinfo | ibqueryerrors | dump_fts | ibroute {Leaf2} | ibroute -D 0,1 | ibtracert {Host3} {Host9}
ibaddr | ibaddr {Host5} | ibaddr -G 0x100003 | ibaddr -D 0,1,3 | ibaddr -G 0x999 | sminfo | sminfo -D 0,1,1
smpquery nodeinfo {Host5} | smpquery -D nodeinfo 0 | smpquery -D nodedesc 0,1,4,2,1 | smpquery -G nodeinfo 0x100003
smpquery portinfo {Leaf2} 2 | smpquery pkeys {Host5} 1 | smpquery -e switchinfo {Host5} | smpdump -D 0,1 0x11
perfquery | perfquery -x {Host5} 1 | perfquery -R {Leaf2} 3 | perfquery {Leaf2} 99 | ibportstate -D 0,1 4 query
saquery NR | saquery --src-to-dst {Host2}:{Host9} | saquery NR 999
"""


def test_stock_tools_print_the_same_on_both_libraries(virtual_subnet):
    """Each kernel with the tools of its time."""
    reference = (virtual_subnet.guest.kernel != debian_12() and rdma_core_65()) or distribution()
    lids, codes = virtual_subnet.lids(), []

    def outcome(library, tool, *arguments):
        done = virtual_subnet.guest.run(library, reference.tools / tool, "-C", "vib0", *PATIENT, *arguments, check=False)
        return done.returncode, tool_output(done.stdout), tool_output(without_pids(done.stderr))

    def outcomes(command):
        """ibroute gives some queries 100 ms whatever -t says, which a busy machine can exceed."""
        for _ in range(5 if command.split()[0] == "ibroute" else 1):
            ours, theirs = (outcome(library, *command.split()) for library in (OURS, reference))
            if ours == theirs or "timed out" not in ours[2] + theirs[2]:
                break
        return ours, theirs

    with virtual_subnet.recording("vib0") as sent:
        for command in filter(str.strip, re.split(r"[|\n]", COMMANDS.format(**lids))):
            ours, theirs = outcomes(command)
            assert ours == theirs, command
            codes.append(ours[0])
    assert 2 <= sum(map(bool, codes)) <= 4, "the commands should cover both success and failure"
    assert {(packet.mgmt_class, packet.qp) for packet in sent} == {(SMP, 0), (DIRECTED_SMP, 0), (SA, 1), (PERFORMANCE, 1)}


@pytest.mark.parametrize("ours_serves", [True, False], ids=["our_server", "our_client"])
def test_stock_ibping_talks_to_the_c_library(virtual_subnet, ours_serves):
    serving, asking = (OURS, distribution()) if ours_serves else (distribution(), OURS)
    with virtual_subnet.guest.background(serving, "ibping", "-C", "vib1", "-S") as server:
        server.wait_until_listening()
        done = virtual_subnet.guest.run(asking, "ibping", "-C", "vib0", *PATIENT, "-f", "-c", 5, virtual_subnet.lid("vib1"))
    assert "5 packets transmitted, 5 received" in done.stdout


def fetch(client, attribute, rmpp_version=1):
    """The records that a running sa_tables gets."""
    client.tell(f"{attribute} {rmpp_version}", "end of table")
    return [bytes.fromhex(record) for record in re.findall(r"record (\w+)", client.output.split("end of table")[-2])]


def read_value(text):
    for form in (ipaddress.IPv6Address, lambda digits: int(digits, 0)):
        with contextlib.suppress(ValueError):
            return int(form(text))
    return text


#: saquery's name of the table, and the offset and size of the fields that it prints.
TABLES = {
    NODE_RECORD: ("NR", {"lid": (0, 2), "num_ports": (7, 1), "node_guid": (16, 8), "port_guid": (24, 8), "port_num": (40, 1)}),
    LINK_RECORD: ("LR", {"FromLID": (0, 2), "FromPort": (2, 1), "ToPort": (3, 1), "ToLID": (4, 2)}),
    PATH_RECORD: ("PR", {
        "dgid": (8, 16), "sgid": (24, 16), "dlid": (40, 2), "slid": (42, 2), "pkey": (50, 2), "mtu": (54, 1), "rate": (55, 1), "pkt_life": (56, 1),
    }),
}


def assert_saquery_agrees(subnet, attribute, records):
    name, fields = TABLES[attribute]
    listing = subnet.guest.run(distribution(), "saquery", "-C", "vib0", *PATIENT, name).stdout
    printed = [dict(re.findall(r"(\w+)\.{2,}(.*)", block)) for block in listing.split("dump:")[1:]]
    assert sum(map(len, records)) > 200, "it should have several segments"
    assert [{field: read_value(record[field]) for field in fields} for record in printed] == [
        {field: int.from_bytes(record[at : at + size], "big") for field, (at, size) in fields.items()} for record in records
    ]


@pytest.mark.parametrize("attribute", TABLES, ids=lambda attribute: TABLES[attribute][0])
@pytest.mark.parametrize("rmpp_version", [1, 0], ids=["by_the_kernel", "by_the_library"])
def test_opensms_table_is_what_saquery_prints(virtual_subnet, attribute, rmpp_version):
    with virtual_subnet.guest.background(OURS, program("sa_tables.c"), "vib0") as client:
        assert_saquery_agrees(virtual_subnet, attribute, fetch(client, attribute, rmpp_version))


@pytest.mark.parametrize("rmpp_version", [1, 0], ids=["by_the_kernel", "by_the_library"])
def test_a_table_of_two_windows_is_whole_after_loss_and_duplicates(virtual_subnet, rmpp_version):
    with virtual_subnet.guest.background(OURS, program("sa_tables.c"), "vib0") as client:
        with virtual_subnet.faults("vib0", duplicates=20, delay_ms=5), virtual_subnet.losing("vib0", SA, 2, 30, 31):
            records = fetch(client, PATH_RECORD, rmpp_version)
    assert len(records) * 64 > 66 * 200
    assert_saquery_agrees(virtual_subnet, PATH_RECORD, records)


@pytest.mark.parametrize("settings", [{}, {"LIBIBMAD_RETRIES": "3"}], ids=["short_tries", "full_tries"])
@pytest.mark.parametrize("command, mgmt_class", [("smpquery nodeinfo {Host9}", SMP), ("smpquery -D nodeinfo 0,1,4,3,3", DIRECTED_SMP),
                                                 ("perfquery {Host9} 1", PERFORMANCE)], ids=["lid", "route", "counters"])
def test_a_dead_node_gets_all_three_tries(virtual_subnet, command, mgmt_class, settings):
    tool, *arguments = command.format(**virtual_subnet.lids()).split()
    with virtual_subnet.dead_node("Host9"), virtual_subnet.recording("vib0") as sent:
        done = virtual_subnet.guest.run(OURS, tool, "-C", "vib0", "-t", 300, *arguments, env=settings, check=False)
    assert done.returncode and "failed" in done.stdout + done.stderr
    assert [packet.mgmt_class for packet in sent] == [mgmt_class] * 3


@pytest.mark.parametrize("settings, timeout_ms", [({}, 4000), ({"LIBIBMAD_RETRIES": "3"}, 1000)], ids=["short_tries", "full_tries"])
def test_the_last_try_is_answered(virtual_subnet, settings, timeout_ms):
    lid = virtual_subnet.lids()["Host9"]

    def attempt():
        with virtual_subnet.losing("vib0", SMP, 1, 2):
            return virtual_subnet.guest.run(OURS, "smpquery", "-C", "vib0", "-t", timeout_ms, "nodedesc", lid, env=settings, check=False).stdout

    # An overloaded machine may miss the last try's timeout.
    assert any("Host9" in attempt() for _ in range(5))


def settings_for(subnet):
    """For subnet.c."""
    lids = subnet.lids()
    return {**subnet.pair("vib0", "vib1"), "DEAD_LID": str(lids.pop("Host9")), "LIDS": " ".join(map(str, lids.values()))}


BAD_CABLE = {"loss": 15, "duplicates": 20, "delay_ms": 10}
FAULTS = {
    "each_queued_request_ends_once_with_its_own_reply": BAD_CABLE,
    "threads_get_their_own_replies_amid_signals_while_one_waits_for_a_dead_node": BAD_CABLE,
    "a_late_reply_is_not_taken_for_the_next": {"delay_ms": 1000},
    "a_queue_gives_up_a_dead_node_and_finishes_the_others": {"duplicates": 50, "delay_ms": 50},
    "a_table_fails_one_old_call_and_the_port_keeps_working": {"duplicates": 50},
    "a_trap_that_comes_during_a_call_is_kept": {},
}


@pytest.mark.parametrize("scenario", FAULTS)
def test_a_promise_holds_on_a_sick_fabric(virtual_subnet, scenario):
    settings = settings_for(virtual_subnet)
    with virtual_subnet.dead_node("Host9"), virtual_subnet.faults("vib0", **FAULTS[scenario]):
        virtual_subnet.guest.assert_passes("subnet.c", scenario, **settings)


def test_a_p_key_goes_out_and_comes_back(virtual_subnet):
    settings = settings_for(virtual_subnet)
    with virtual_subnet.recording("vib1") as answers:
        virtual_subnet.guest.assert_passes("subnet.c", "a_server_answers_in_its_own_partition_only", **settings)
    assert {(packet.mgmt_class, packet.lid, packet.pkey) for packet in answers} == {(VENDOR, virtual_subnet.lid("vib0"), PKEYS[1])}


def test_an_adapter_is_unplugged_while_in_use(virtual_subnet):
    with spare_adapters(virtual_subnet.guest) as spare:
        scenario = "unplugging_ends_a_call_a_queue_and_a_server"
        spare.assert_passes_unplugging("xib0", "subnet.c", scenario, **spare.pair("xib0", "xib1"), DEAD_LID="999", LIDS="")


@pytest.mark.parametrize("scenario", scenarios("kernel.c"))
def test_what_holds_on_soft_roce_holds_by_lid(virtual_subnet, scenario):
    virtual_subnet.guest.assert_passes("kernel.c", scenario, **virtual_subnet.pair("vib0", "vib1"))


@pytest.mark.parametrize("size", [{}, {"LONG": "1"}], ids=["get", "get_multi"])
@pytest.mark.parametrize("scenario", scenarios("send_quota.c"))
def test_the_newest_kernels_quota_causes_no_timeout(subnet_on, scenario, size):
    running = subnet_on(newest())
    running.guest.assert_passes("send_quota.c", scenario, **running.pair("vib0", "vib1"), **size)
