"""A host with several adapters, on the virtual adapter: whose subnet manager is asked, and how."""

from beds.guest import wait_for
from beds.libraries import OURS, program
from beds.subnet import opensm, spare_adapters, subnet
from test_adapter import NODE_RECORD, SA, fetch


def node_names(client):
    return {record[44:108].rstrip(b"\0").decode() for record in fetch(client, NODE_RECORD)}


def test_each_port_asks_its_own_subnet_manager_also_after_a_failover(virtual_subnet):
    guest, first_names = virtual_subnet.guest, set(virtual_subnet.lids())
    with guest.background(OURS, program("sa_tables.c")) as on_the_default:
        assert node_names(on_the_default) == first_names
        # These adapters sort first, and so one of them becomes the default.
        with subnet(guest, 1, 3, {"ib0": 2, "ib1": 3, "ib2": 1}, "Other") as other, guest.background(OURS, program("sa_tables.c"), "ib1") as on_ib1:
            other_names = set(other.lids())
            assert node_names(on_ib1) == other_names
            other.manager.kill()
            with opensm(other, "ib0") as successor:
                successor.wait_for("SUBNET UP")
                new_lid = other.lid("ib0")
                assert new_lid not in (other.lid("ib2"), virtual_subnet.lid("vib2")), "the LID should tell the managers apart"
                for adapter in ("ib0", "ib1"):
                    wait_for(lambda adapter=adapter: int(other.port(adapter, "sm_lid"), 16) == new_lid, lambda: successor.output)
                with other.recording("ib1") as sent:
                    assert node_names(on_ib1) == other_names
                assert {packet.lid for packet in sent if packet.mgmt_class == SA} == {new_lid}
                assert node_names(on_the_default) == first_names


def test_a_virtual_function_asks_with_a_grh(virtual_subnet):
    with spare_adapters(virtual_subnet.guest) as spare, spare.guest.background(OURS, program("sa_tables.c"), "xvf0") as client:
        with spare.recording("xvf0") as sent:
            names = node_names(client)
        assert names == set(spare.lids())
        assert sent and all(packet.has_grh for packet in sent)


def test_adapters_can_be_removed_while_the_kernel_waits_for_the_sa(virtual_subnet):
    """The kernel asks soon after a port has become active, and again if it gets no answer. The test bed could hang there."""
    guest = virtual_subnet.guest
    with spare_adapters(guest) as spare:
        for adapter in ("xib0", "xib1"):
            spare.bridge.tell(f"block {adapter} {SA}", "done")
        spare.console('Unlink "SpareHost2"[1]\nUnlink "SpareHost3"[1]')
        wait_for(lambda: all("DOWN" in spare.port(name, "state") for name in ("xib0", "xib1")), lambda: "a port stays up")
        spare.console('ReLink "SpareHost2"[1]\nReLink "SpareHost3"[1]')
        guest.shell(f"""
            for look in $(seq 100); do [ "$(grep -l update_ib_cpi /proc/[0-9]*/wchan | wc -l)" -lt 2 ] || break; done
            read -r pid < {spare.bridge.job}.pid; kill -STOP $pid; sleep 1
        """)
    assert "xib" not in guest.shell("ls /sys/class/infiniband").stdout
