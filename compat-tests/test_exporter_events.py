"""What an operator must see when the fabric changes, with the exporter left running under ibsim."""

import re

import pytest

from beds.exporter import PORTS, export, watching
from beds.fabric import simulated_fabric, wait_until
from beds.libraries import PROGRAMS, distribution, shared_object
from beds.metrics import parse

#: With this, only looking at a link again can show a change.
NO_DISCOVERY = ("--rediscover", 0)
DISCOVERY = ("--rediscover", 0.5)
HOST5 = {("Host5", 1), ("Leaf2", 2)}
#: The route from Host2 to Leaf2 crosses this link.
UPLINK = {("Leaf1", 4), ("Spine1", 1)}


def count_link_down(fabric, ends, times):
    """Does what a real port does by itself, and ibsim does not."""
    for node, port in ends:
        fabric.console(f'PerformanceSet "{node}"[{port}] PortCounters.LinkDownedCounter={times}')


def mark_hosts(fabric, *hosts):
    """Gives each host as many symbol errors as its number, so that counters show whose they are."""
    for host in hosts:
        fabric.console(f'PerformanceSet "Host{host}"[1] PortCounters.SymbolErrorCounter={host}')


def test_a_hosts_cable_is_pulled_and_put_back(fabric):
    with watching(fabric, *NO_DISCOVERY) as (watcher, _):
        first = watcher.healthy()
        fabric.console('Unlink "Host5"[1]')
        pulled = watcher.until(lambda seen: seen.down == HOST5 and seen.failed == {("Host5", 1): "timeout"})
        assert {pulled.peer(*end) for end in HOST5} == HOST5
        assert int(pulled.ports["Leaf2", 2]["peer_guid"], 16) == first.ports["Host5", 1]["guid"]
        assert (first.ports["Leaf2", 2]["link_rate_bytes_per_second"], pulled.ports["Leaf2", 2]["link_rate_bytes_per_second"]) == (10**9, 0)
        fabric.console('ReLink "Host5"[1]')
        assert watcher.healthy().own["discovery_timestamp_seconds"] == first.own["discovery_timestamp_seconds"]


@pytest.mark.parametrize("sign", ["discovery", "link_downed_rises", "link_downed_has_stopped"])
def test_a_cable_between_switches_is_pulled_and_put_back(fabric, sign):
    count_link_down(fabric, UPLINK, 255 if sign == "link_downed_has_stopped" else 0)
    with watching(fabric, *(DISCOVERY if sign == "discovery" else NO_DISCOVERY)) as (watcher, _):
        watcher.healthy()
        fabric.console('Unlink "Leaf1"[4]')
        if sign == "link_downed_rises":
            count_link_down(fabric, UPLINK, 1)
        pulled = watcher.until(lambda seen: seen.down == UPLINK and not seen.failed)
        assert {pulled.peer(*end) for end in UPLINK} == UPLINK
        # The route by which Leaf2 was discovered is broken now. Only another one can show that this link is still up.
        fabric.console('Error "Host5"[1] 100')
        watcher.until(lambda seen: list(seen.failed) == [("Host5", 1)] and seen.down == UPLINK)
        fabric.console('Error "Host5"[1] 0')
        fabric.console('Unlink "Host5"[1]')
        watcher.until(lambda seen: seen.down == UPLINK | HOST5)
        fabric.console('ReLink "Host5"[1]')
        fabric.console('ReLink "Leaf1"[4]')
        watcher.healthy()


def test_a_link_is_watched_for_a_while_after_it_has_flapped(fabric):
    """The first look can come too early, as when the SA has not yet learned that the link is down."""
    with watching(fabric, *NO_DISCOVERY) as (watcher, _):
        watcher.healthy()
        count_link_down(fabric, UPLINK, 1)
        watcher.after("sweep_timestamp_seconds")
        fabric.console('Unlink "Leaf1"[4]')
        watcher.until(lambda seen: seen.down == UPLINK)


def test_a_link_comes_back_but_no_subnet_manager_makes_it_active():
    def manage_once():
        opensm = ["/usr/sbin/opensm", "--once", "-d0", "-f", "sm.log"]
        fabric.run(distribution(), *opensm, host=1, env={"OSM_CACHE_DIR": ".", "OSM_TMP_DIR": "."})

    def inactive(seen):
        return {name: port["link_inactive"] for name, port in seen.ports.items() if "link_inactive" in port}

    with simulated_fabric(opensm="none") as fabric:
        manage_once()
        with watching(fabric, *NO_DISCOVERY) as (watcher, _):
            assert not inactive(watcher.healthy())
            fabric.console('Unlink "Host5"[1]')
            assert not inactive(watcher.until(lambda seen: seen.down == HOST5))
            fabric.console('ReLink "Host5"[1]')
            watcher.until(lambda seen: not seen.down and inactive(seen) == dict.fromkeys(HOST5, 1))
            manage_once()
            watcher.until(lambda seen: not seen.down and not seen.failed and not inactive(seen))


def test_a_link_comes_up_at_a_lower_width_or_speed(fabric):
    """ibsim's ports support 12X and QDR. It stops if the two ends of a link have nothing enabled in common."""

    def host5_lines():
        return [line for line in fabric.run(distribution(), "/usr/sbin/iblinkinfo", "--line").stdout.splitlines() if "Host5" in line]

    def retrain(times, rate, **enabled):
        def has_retrained():
            for route, port in (("0,1,4,2,2", 1), ("0,1,4,2", 2)):
                for setting, mask in enabled.items():
                    fabric.run(distribution(), "/usr/sbin/ibportstate", "-D", route, port, setting, mask, timeout=60)
            fabric.console('Unlink "Host5"[1]')
            fabric.console('ReLink "Host5"[1]')
            wait_until(lambda: ["Active/" in line for line in host5_lines()] == [True, True], "OpenSM to set the link up")
            return [rate in " ".join(line.split()) for line in host5_lines()] == [True, True]

        # A sweep of OpenSM's may overwrite the enabled widths and speeds before the link has come up with them.
        wait_until(has_retrained, f"the link to run at {rate}")
        count_link_down(fabric, HOST5, times)

    def shows(*expected):
        facts = ("width", "speed", "link_rate_bytes_per_second", "link_degraded", "link_up")
        watcher.until(lambda seen: {tuple(seen.ports[end][fact] for fact in facts) for end in HOST5} == {(*expected, 1)})
        assert [("Could be" in line) for line in host5_lines()] == [expected[-1]] * 2

    retrain(0, "12X 10.0 Gbps", width=11, speed=7)
    with watching(fabric, *NO_DISCOVERY) as (watcher, _):
        watcher.healthy()
        shows("12X", "QDR", 12 * 10**9, 0)
        retrain(1, "12X 5.0 Gbps", width=11, speed=3)
        shows("12X", "DDR", 6 * 10**9, 1)
        retrain(2, "1X 10.0 Gbps", width=1, speed=7)
        shows("1X", "QDR", 10**9, 1)


def test_a_host_is_added_and_renamed(fabric, tmp_path):
    fabric.console('Unlink "Host5"[1]')
    (names := tmp_path / "names").write_text("# None yet.\n")
    renaming = {"preload": [shared_object(PROGRAMS / "renamed_node.c")], "env": {"RENAMED": str(tmp_path / "renamed")}}
    with watching(fabric, *DISCOVERY, "--node-name-map", names, **renaming) as (watcher, _):
        assert not HOST5 & set(watcher.healthy(PORTS - 2).ports), "a switch port that never had a link has no series"
        fabric.console('ReLink "Host5"[1]')
        added = watcher.healthy()
        (tmp_path / "renamed").touch()
        names.write_text(f'\ufeff{added.ports["Host5", 1]["guid"]:#X}\tnew \\ "host"\r\n')
        renamed = watcher.until(lambda seen: {("Compute4", 1), (r"new \\ \"host\"", 1)} < set(seen.ports))
        assert len(renamed.ports) == PORTS and renamed.ports["Compute4", 1]["guid"] == added.ports["Host4", 1]["guid"]
        assert [renamed.peer("Leaf2", port)[0] for port in (1, 2)] == ["Compute4", r"new \\ \"host\""]
        names.write_text("spoiled\n")
        assert set(watcher.after("discovery_timestamp_seconds").ports) == set(renamed.ports)
        assert watcher.log().count('line 1: "spoiled" is not a GUID') == 1


@pytest.mark.parametrize("env", [{}, {"SILENT_CLASS": "1"}], ids=["smps_by_lid", "no_smps_by_lid"])
def test_hosts_that_get_other_lids_keep_their_own_counters(fabric, tmp_path, env):
    def is_filed_rightly(seen):
        return all(seen.ports[f"Host{host}", 1].get("symbol_error_total", host) == host for host in (3, 4, 5))

    mark_hosts(fabric, 3, 4, 5)
    old = [fabric.lid(host) for host in (3, 4, 5)]
    new = dict(zip(old, [old[1], old[0], 100], strict=True))
    cached = re.findall(r"(0x\w{16}) (0x\w{4})", (fabric.folder / "guid2lid").read_text())
    lids = {guid: new.get(int(lid, 16), int(lid, 16)) for guid, lid in cached}
    (tmp_path / "guid2lid").write_text("".join(f"{guid} {lid:#06x} {lid:#06x}\n\n" for guid, lid in lids.items()))
    manager = ["/usr/sbin/opensm", "-s", 0, "-d0", "--honor_guid2lid", "-f", tmp_path / "log"]
    folders = {"OSM_CACHE_DIR": str(tmp_path), "OSM_TMP_DIR": str(tmp_path)}
    # This takes the first subnet manager away, which would set its own LIDs again and spoil the second one's routes.
    fabric.console('Unlink "Host1"[1]')
    with watching(fabric, *NO_DISCOVERY, preload=[shared_object(PROGRAMS / "silent_node.c")], env=env) as (watcher, _):
        watcher.healthy(PORTS - 2)
        with fabric.background(distribution(), *manager, host=6, env=folders):
            moved = watcher.until(
                lambda seen: [seen.ports[f"Host{host}", 1]["lid"] for host in (3, 4, 5)] == list(new.values()) and not seen.failed,
                always=is_filed_rightly,
            )
    assert moved.own["sweep_unverified_ports"] == 0


def test_a_missing_host_whose_lid_another_has_does_not_keep_discovery_busy(fabric, tmp_path):
    text = fabric.run(distribution(), "/usr/sbin/ibnetdiscover").stdout
    (tmp_path / "topology").write_text(text.replace(f"lid {fabric.lid(5)} ", f"lid {fabric.lid(4)} "))
    fabric.console('Unlink "Host5"[1]')
    with watching(fabric, "-l", tmp_path / "topology") as (watcher, _):
        first = watcher.until(lambda seen: seen.failed == {("Host5", 1): "lid_changed"})
        watcher.after("sweep_timestamp_seconds", 8)
        later = watcher.until(lambda seen: seen.failed == first.failed)
    assert later.own["discovery_timestamp_seconds"] == first.own["discovery_timestamp_seconds"]


@pytest.mark.parametrize("env", [{}, {"SILENT_CLASS": "1"}], ids=["smps_by_lid", "no_smps_by_lid"])
def test_a_host_that_claims_the_lid_of_another_does_not_get_its_counters(fabric, env):
    """The switches still forward that LID to Host4. Only an SMP by LID can show that."""
    mark_hosts(fabric, 4, 5)
    fabric.console(f'Baselid "Host5"[1] {fabric.lid(4)}')
    seen = parse(export(fabric, preload=[shared_object(PROGRAMS / "silent_node.c")], env=env).stdout)
    assert [seen.ports[f"Host{host}", 1].get("symbol_error_total") for host in (4, 5)] == [None if env else 4, None]
    assert seen.failed == {(f"Host{host}", 1): "lid_changed" for host in ((4, 5) if env else (5,))}


def test_an_adapter_is_replaced_by_one_that_gets_its_lid(fabric):
    mark_hosts(fabric, 5)
    with watching(fabric) as (watcher, _):
        old = watcher.healthy().ports["Host5", 1]
        fabric.console('Guid "Host5" 0x770')
        fabric.console('Guid "Host5"[1] 0x771')
        fabric.console('PerformanceSet "Host5"[1] PortCounters.SymbolErrorCounter=77')

        def is_filed_rightly(seen):
            return (seen.ports["Host5", 1]["guid"], seen.ports["Host5", 1].get("symbol_error_total")) != (old["guid"], 77)

        new = watcher.until(lambda seen: seen.ports["Host5", 1].get("symbol_error_total") == 77, always=is_filed_rightly)
        assert (len(new.ports), new.ports["Host5", 1]["lid"]) == (PORTS, old["lid"])
        assert int(new.ports["Leaf2", 2]["peer_guid"], 16) == new.ports["Host5", 1]["guid"] == 0x770


def test_a_host_that_moves_to_another_switch_port_does_not_keep_the_old_one_up(fabric):
    fabric.console('Unlink "Host6"[1]')
    with watching(fabric, "--rediscover", 3600) as (watcher, _):
        watcher.healthy(PORTS - 2)
        fabric.console('Unlink "Host5"[1]')
        watcher.until(lambda seen: seen.down == HOST5)
        fabric.console('Link "Host5"[1] "Leaf2"[3]')
        moved = watcher.until(lambda seen: seen.peer("Host5", 1) == ("Leaf2", 3) and not seen.failed)
        assert ("Leaf2", 2) not in moved.ports and not moved.down


def test_the_ports_behind_a_dead_switch_stay_failed(fabric):
    behind = {*(("Leaf2", port) for port in range(1, 6)), *((f"Host{host}", 1) for host in (4, 5, 6))}
    for discovery in (NO_DISCOVERY, DISCOVERY):
        with watching(fabric, *discovery) as (watcher, _):
            watcher.healthy()
            fabric.console('Unlink "Leaf2"')
            if discovery == DISCOVERY:
                watcher.after("discovery_timestamp_seconds")
            dead = watcher.until(lambda seen: set(seen.failed) == behind and seen.down == behind | {("Spine1", 2), ("Spine2", 2)})
            assert len(dead.ports) == PORTS and dead.peer("Spine1", 2) == ("Leaf2", 4)
            fabric.console('ReLink "Leaf2"')
            watcher.healthy()


def test_a_hung_host_fails_although_its_link_is_up(fabric):
    with watching(fabric, *DISCOVERY) as (watcher, _):
        watcher.healthy()
        fabric.console('Error "Host5"[1] 100')
        hung = watcher.until(lambda seen: seen.failed == {("Host5", 1): "timeout"} and not seen.own["discovery_complete"])
        assert not hung.down and hung.peer("Leaf2", 2) == ("Host5", 1) and "discovery is incomplete" in watcher.log()
        assert hung.own["exporter_timeouts_total"] > 0 and hung.own["exporter_retries_total"] > 0


def test_a_counter_stops_at_its_maximum(fabric):
    with watching(fabric) as (watcher, _):
        assert not any("saturated" in port for port in watcher.healthy().ports.values())
        for counter, value in (("PortRcvErrors", 65534), ("SymbolErrorCounter", 65535), ("LocalLinkIntegrityErrors", 15)):
            fabric.console(f'PerformanceSet "Host4"[1] PortCounters.{counter}={value}')
        ports = watcher.until(lambda seen: seen.ports["Host4", 1].get("local_link_integrity_errors_total")).ports
    stopped = {name: port["saturated"] for name, port in ports.items() if "saturated" in port}
    assert stopped == {("Host4", 1): ["symbol_error_total", "local_link_integrity_errors_total"]}


def test_a_port_without_a_lid_says_so(fabric):
    fabric.console('Baselid "Host5"[1] 65535')
    assert parse(export(fabric).stdout).failed == {("Host5", 1): "no_lid"}


def test_the_exporters_own_cable_is_out(fabric):
    fabric.console('Unlink "Host2"[1]')
    with watching(fabric, *NO_DISCOVERY) as (watcher, _):
        alone = watcher.until(lambda seen: seen.ports)
        assert (alone.failed, alone.down) == ({("Host2", 1): "local_port_down"}, {("Host2", 1)})
        assert (alone.own["local_port_up"], alone.own["discovery_complete"]) == (0, 0)
        assert "no counter can be read" in watcher.log()
        fabric.console('ReLink "Host2"[1]')
        assert watcher.healthy().own["local_port_up"] == 1
        fabric.console('Unlink "Host2"[1]')
        cut_off = watcher.until(lambda seen: not seen.own["local_port_up"])
        assert list(cut_off.failed.values()) == ["local_port_down"] * PORTS and len(cut_off.down) == PORTS
        fabric.console('ReLink "Host2"[1]')
        watcher.healthy()
