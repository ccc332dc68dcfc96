"""The two PA examples against Debian's opa-fm and opapaquery, and the library against the kernel, on virtual Omni-Path ports."""

import contextlib
import re
import time

import pytest

from beds.kernels import debian_12, newest
from beds.libraries import OURS, example, program, scenarios
from beds.omni_path import HOSTS, omni_path
from test_adapter_facts import ON_OMNI_PATH

SA, PERFORMANCE, PA = 0x03, 0x04, 0x32
SWITCH_LID = 2
#: pa_client's name and opapaquery's for each counter, in the order in which the bed's agents number them.
COUNTERS = {
    "XmitData": "Xmit Data", "RcvData": "Rcv Data", "XmitPkts": "Xmit Pkts", "RcvPkts": "Rcv Pkts", "MulticastXmitPkts": "MC Xmit Pkts",
    "MulticastRcvPkts": "MC Rcv Pkts", "XmitWait": "Xmit Wait", "SwPortCongestion": "Cong Discards", "RcvFECN": "Rcv FECN",
    "RcvBECN": "Rcv BECN", "XmitTimeCong": "Xmit Time Cong", "XmitWastedBW": "Xmit Wasted BW", "XmitWaitData": "Xmit Wait Data",
    "RcvBubble": "Rcv Bubble", "MarkFECN": "Mark FECN", "RcvConstraintErrors": "Rcv Constraint", "RcvSwitchRelayErrors": "Rcv Sw Relay Err",
    "XmitDiscards": "Xmit Discards", "XmitConstraintErrors": "Xmit Constraint", "RcvRemotePhysicalErrors": "Rcv Rmt Phys Err",
    "LocalLinkIntegrityErrors": "Local Link Integrity", "RcvErrors": "Rcv Errors", "ExcessiveBufferOverruns": "Exc. Buffer Overrun",
    "FMConfigErrors": "FM Config", "LinkErrorRecovery": "Link Error Recovery", "LinkDowned": "Link Downed",
    "UncorrectableErrors": "Uncorrectable Err", "LanesDown": "Num Lanes Down", "LinkQuality": "Link Quality Ind",
}
HOST_PORTS = [(number + (number > 1), 1, 0x0011750100000100 + number, f"Host{number}") for number in range(1, HOSTS + 1)]
SWITCH_PORTS = [(SWITCH_LID, port, 0x0011750100000100, "Switch") for port in range(HOSTS + 1)]
NODE_NAMES = sorted({name for *_, name in HOST_PORTS + SWITCH_PORTS})
#: LID, port, GUID and name of each member.
GROUPS = {"All": sorted(HOST_PORTS + SWITCH_PORTS), "HFIs": HOST_PORTS, "SWs": SWITCH_PORTS}
#: The bed also gives opa-fm a group of I/O targets, of which the fabric has none.
GROUPS_OF_OPA_FM = GROUPS | {"TFIs": []}
IMAGE_OF_THE_FABRIC = [
    f"Num SW Ports: {HOSTS + 1}  HFI Ports: {HOSTS}", f"Num SWs: 1  Links: {HOSTS}  SMs: 1", "Num NoResp Nodes: 0  NoResp Ports: 0",
    "Master SM: LID: 0x0001  Port:   1  Priority:  0  State: Master", "PortGuid: 0011750100000101", "Name: Host1",
]


def true_counters(lid, port, readings):
    values = [10000 * lid + 100 * port + number for number in range(26)]
    return dict(zip(COUNTERS, [values[0] + (readings << 32), *values[1:], 26, 0, 5], strict=True))


def answer(fabric, *query):
    done = fabric.ask_pa(*query)
    assert not done.returncode, done
    return done.stdout


def refusal(fabric, *query):
    done = fabric.ask_pa(*query)
    assert done.returncode, done
    return done.stderr


def stock_groups(fabric):
    return re.findall(r"Group \d+: (\w+)", answer(fabric, "groupList"))


def members(listing):
    found = re.findall(r"LID:(\w+) Port:(\d+) +GUID:(\w+) +NodeDesc: (.*)", listing)
    return [(int(lid, 16), int(port), int(guid, 16), name) for lid, port, guid, name in found]


def stock_counters(fabric, lid, port, *options):
    listing = answer(fabric, "portCounters", "-l", lid, "-P", port, *options)
    return {ours: int(re.search(rf"^ +{stock} +(?:\d+ MB \()?(\d+)", listing, re.M)[1]) for ours, stock in COUNTERS.items()}


def pa_client(fabric, *arguments, check=True):
    return fabric.guest.run(OURS, example("pa_client"), "-C", "opa2", *arguments, check=check)


def our_groups(fabric):
    heading, *groups = pa_client(fabric).stdout.split("\nGroup ")
    member = r"LID +(\d+) port +(\d+) GUID (0x[0-9a-f]{16}) (.*)"
    found = {
        group.partition(":")[0]: [(int(lid), int(port), int(guid, 16), name) for lid, port, guid, name in re.findall(member, group)]
        for group in groups
    }
    assert heading == "Groups: " + ", ".join(found)
    return found


def our_counters(fabric, lid, port):
    """The image's number, and the counters."""
    heading, *lines = map(str.split, pa_client(fabric, lid, port).stdout.splitlines())
    return heading[-1], {name: int(value) for name, value in lines}


def assert_both_clients_read_true_counters(fabric, lid, port):
    image, ours = our_counters(fabric, lid, port)
    assert ours == stock_counters(fabric, lid, port, "-n", image) == true_counters(lid, port, readings=ours["XmitData"] >> 32)


def node_names(fabric, adapter):
    """list_nodes would wait longer by itself, so it is given the library's default timeout."""
    listing = fabric.guest.run(OURS, example("list_nodes"), "-C", adapter, "-t", 1000).stdout
    return sorted(line.split()[2] for line in listing.splitlines())


class TestAgainstOpaFm:
    @pytest.fixture(scope="class")
    def fabric(self, subnet_on):
        with omni_path(subnet_on(debian_12()).guest, has_pa=True) as running:
            yield running

    def test_the_groups_are_those_that_opapaquery_prints(self, fabric):
        assert stock_groups(fabric) == list(GROUPS_OF_OPA_FM)
        assert {group: members(answer(fabric, "groupConfig", "-g", group)) for group in GROUPS} == GROUPS
        assert "0x300: PA: No Records" in refusal(fabric, "groupConfig", "-g", "TFIs")
        assert our_groups(fabric) == GROUPS_OF_OPA_FM

    @pytest.mark.parametrize("lid, port", [(SWITCH_LID, 7), (40, 1)])
    def test_the_counters_are_those_that_opapaquery_prints(self, fabric, lid, port):
        assert_both_clients_read_true_counters(fabric, lid, port)

    def test_the_image_is_as_expected_of_our_server(self, fabric):
        listing = answer(fabric, "imageInfo")
        assert [line for line in IMAGE_OF_THE_FABRIC if line not in listing] == []

    # The client first gets the list of groups in one segment, and then the group All in five.
    @pytest.mark.parametrize("number", [2, 4, 6], ids=["first", "middle", "last"])
    def test_a_group_is_whole_after_a_lost_segment_and_duplicates(self, fabric, number):
        with fabric.faults("opa2", duplicates=30), fabric.losing("opa2", PA, number), fabric.recording("opa0") as sent:
            assert our_groups(fabric) == GROUPS_OF_OPA_FM
        segments = [(packet.tid, packet.mad[28:32]) for packet in sent if packet.mgmt_class == PA and packet.method == 0x92]
        assert len(set(segments)) < len(segments), "opa-fm should have had to repeat a segment"

    @pytest.mark.parametrize("number", [1, 9])
    def test_an_sa_table_is_whole_after_a_loss(self, fabric, number):
        with fabric.losing("opa2", SA, number):
            assert node_names(fabric, "opa2") == NODE_NAMES

    def test_a_limited_member_asks_the_sa_with_its_own_key(self, fabric):
        assert [fabric.port("opa3", f"pkeys/{index}") for index in range(3)] == ["0x8001", "0x7fff", "0x0000"]
        with fabric.recording("opa3") as sent:
            assert node_names(fabric, "opa3") == NODE_NAMES
        assert {packet.pkey for packet in sent if packet.mgmt_class == SA} == {0x7FFF}

    def test_an_unknown_port_is_named(self, fabric):
        done = pa_client(fabric, 200, 1, check=False)
        assert done.returncode == 1 and "no such port" in done.stderr

    def test_a_limited_member_is_told_why_it_cannot_ask_the_pa(self, fabric):
        done = fabric.guest.run(OURS, example("pa_client"), "-C", "opa3", check=False)
        assert done.returncode == 1 and "not a full member of the management partition" in done.stderr

    def test_an_infiniband_port_is_named(self, fabric):
        done = fabric.guest.run(OURS, example("pa_client"), "-C", "vib0", check=False)
        assert done.returncode == 1 and "port 1 of vib0 is not an Omni-Path port" in done.stderr


@contextlib.contextmanager
def pa_server(fabric, interval_s=3600, lease_s=3600):
    with fabric.guest.background(OURS, example("pa_server"), "-C", "opa1", interval_s, lease_s) as server:
        server.wait_for("image 1:")
        yield server
        assert not server.has_ended, server.output


def image_number(listing):
    return re.search(r"ImageNumber: (\w+)", listing)[1]


def status_of(fabric, method, attribute, pkey_index=2, timeout_ms=30000, mgmt_class=PA):
    request = ["opa2", fabric.lid("opa1"), pkey_index, timeout_ms, mgmt_class, method, attribute]
    return fabric.guest.run(OURS, program("pa_request.c"), *request).stdout.strip()


class TestWithoutOpaFmsPa:
    @pytest.fixture(scope="class")
    def fabric(self, subnet_on):
        with omni_path(subnet_on(newest()).guest, has_pa=False) as running:
            yield running

    # This comes first, because a server's record outlives it.
    def test_the_client_says_that_there_is_no_pa(self, fabric):
        done = pa_client(fabric, check=False)
        assert done.returncode == 1 and "the SA knows no performance administrator" in done.stderr

    @pytest.mark.parametrize("scenario", ON_OMNI_PATH)
    def test_what_the_fake_models_holds(self, fabric, scenario):
        fabric.guest.assert_passes("kernel_facts.c", scenario, LINK="omni-path", **fabric.pair("opa2", "opa1"))

    @pytest.mark.parametrize("scenario", scenarios("omni_path_rmpp.c"))
    def test_rmpp_against_the_kernels(self, fabric, scenario):
        fabric.guest.assert_passes("omni_path_rmpp.c", scenario, **fabric.pair("opa2", "opa1"))

    def test_our_server_gives_both_clients_the_fabrics_values(self, fabric):
        with pa_server(fabric):
            assert "BaseVersion: 128 ClassVersion: 128\nRespTime:    1 s" in answer(fabric, "classPortInfo")
            assert {group: members(answer(fabric, "groupConfig", "-g", group)) for group in stock_groups(fabric)} == GROUPS == our_groups(fabric)
            assert_both_clients_read_true_counters(fabric, SWITCH_LID, 7)
            assert_both_clients_read_true_counters(fabric, 40, 1)
            listing = answer(fabric, "imageInfo")
            assert [line for line in [*IMAGE_OF_THE_FABRIC, "Image Interval: 3600 Seconds"] if line not in listing] == []

    def test_a_table_is_whole_after_lost_segments_and_acks(self, fabric):
        # The first packet each way is about ClassPortInfo.
        with pa_server(fabric), fabric.recording("opa1") as sent, fabric.losing("opa2", PA, 4, 8), fabric.losing("opa1", PA, 3):
            assert members(answer(fabric, "groupConfig", "-g", "All")) == GROUPS["All"]
        segments = [packet for packet in sent if packet.mgmt_class == PA and packet.method == 0x92]
        assert len({packet.mad[28:32] for packet in segments}) == 5 < len(segments)
        assert {packet.pkey for packet in segments} == {0xFFFF} and max(len(packet.mad) for packet in segments) == 2048

    def test_several_clients_at_once_on_a_bad_cable(self, fabric):
        groups = [*GROUPS, "All"]
        with pa_server(fabric), fabric.faults("opa2", duplicates=20, delay_ms=150), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(fabric.guest.background(None, *fabric.pa_query("groupConfig", "-g", group))) for group in groups]
            assert our_groups(fabric) == GROUPS
            for client in clients:
                client.wait()
            assert [members(client.output) for client in clients] == [GROUPS[group] for group in groups]

    def test_what_cannot_be_answered_gets_its_status(self, fabric):
        with pa_server(fabric):
            assert "Group Not Found" in refusal(fabric, "groupConfig", "-g", "Nobody")
            assert "Port Not Found" in refusal(fabric, "portCounters", "-l", 200, "-P", 1)
            assert "Image Not Found" in refusal(fabric, "imageInfo", "-O", -1)
            for query in (["pmConfig"], ["groupInfo", "-g", "All"], ["clrPortCounters", "-l", SWITCH_LID, "-P", 1, "-s", 1]):
                assert "Unsupported Method/Attribute Combination" in refusal(fabric, *query)
            assert status_of(fabric, 0x01, 0xA3) == "0xe00", "a request without its record has an invalid parameter"

    def test_a_request_outside_the_management_partition_gets_no_answer(self, fabric):
        with pa_server(fabric):
            for pkey_index in (0, 1):  # 0x8001, and the limited member's 0x7fff
                assert status_of(fabric, 0x01, 0x01, pkey_index, mgmt_class=PA + 1) == "0xc", "the kernel should see this partition"
                assert status_of(fabric, 0x01, 0x01, pkey_index, timeout_ms=1000) == "no answer"
            assert status_of(fabric, 0x01, 0x01) == "0"

    def test_a_dead_node_is_counted_and_its_counters_are_refused(self, fabric):
        with fabric.dead_agent(40, PERFORMANCE), fabric.guest.background(OURS, example("pa_server"), "-C", "opa1") as server:
            server.wait_for("97 ports, 1 silent")
            assert "Bad Data" in refusal(fabric, "portCounters", "-l", 40, "-P", 1)

    def test_a_frozen_image_outlives_the_history_until_it_is_released(self, fabric):
        with pa_server(fabric, interval_s=1) as server:
            frozen = image_number(answer(fabric, "freezeImage", "-n", 0))
            before = stock_counters(fabric, 40, 1, "-n", frozen)
            server.wait_for("image ", server.output.count("image ") + 5)
            assert "Image Not Found" in refusal(fabric, "imageInfo", "-n", 1)
            assert stock_counters(fabric, 40, 1)["XmitData"] >= before["XmitData"] + (5 << 32)
            assert stock_counters(fabric, 40, 1, "-d", 1) == dict.fromkeys(COUNTERS, 0) | {"XmitData": 1 << 32, "LinkQuality": 5}
            assert stock_counters(fabric, 40, 1, "-n", frozen) == before
            answer(fabric, "releaseImage", "-n", frozen)
            assert "Image Not Found" in refusal(fabric, "renewImage", "-n", frozen)

    def test_a_lease_runs_out_unless_it_is_renewed(self, fabric):
        # An overloaded machine may take longer than the lease to renew it, and then gets a longer one.
        for lease_s in (5, 20, 80):
            with pa_server(fabric, lease_s=lease_s):
                forgotten = image_number(answer(fabric, "freezeImage", "-n", 0))
                end = time.monotonic() + lease_s + 1
                kept = image_number(answer(fabric, "freezeImage", "-n", 0))
                while time.monotonic() < end:
                    fabric.ask_pa("renewImage", "-n", kept)
                is_kept = not fabric.ask_pa("imageInfo", "-n", kept).returncode
                assert "Image Not Found" in refusal(fabric, "imageInfo", "-n", forgotten)
            if is_kept:
                break
        assert is_kept
