"""ibmad-check through a real kernel's MAD layer, on the virtual adapter."""

import pytest

from beds.check import IBMAD_CHECK, M_KEY, READS, assert_agreed_with_gaps, assert_could_not_run, assert_passed, checks, facts, losses, spoiled_library
from beds.guest import quoted
from beds.kernels import debian_12
from beds.libraries import OURS, distribution
from beds.omni_path import omni_path
from beds.subnet import PKEYS

BRIEF = ("-n", 2, "-t", 500)


@pytest.fixture
def net(subnet_on):
    """For what does not depend on the kernel's version."""
    return subnet_on(debian_12())


def check(net, *arguments, **options):
    return net.guest.run(None, IBMAD_CHECK, "-C", "vib0", "-P", 1, *arguments, check=False, **options)


def check_with_mounts(net, script, *arguments):
    """What the script mounts is seen by this run alone."""
    return net.guest.run(None, "unshare", "--mount", "sh", "-ec", f"{script}\n{quoted(IBMAD_CHECK, *arguments)}", check=False)


def test_it_passes_with_whole_tables_and_only_reads(virtual_subnet, reference):
    with virtual_subnet.recording("vib0") as packets:
        done = check(virtual_subnet, "-y", M_KEY, env={"LD_LIBRARY_PATH": str(reference.path.parent)})
    assert_passed(done)
    assert facts(done)["C library"].startswith(str(reference.path.resolve()))
    assert virtual_subnet.guest.kernel.release in facts(done)["Kernel"]
    # One NodeRecord, the PortInfoRecords of a leaf's ports 0 to 4, and the NodeRecords of all 17 nodes.
    assert checks(done, "ok")["SA table"] == "tables that agree: 3, with 23 records; that fail on both: 0"
    assert {(one.mgmt_class, one.method) for one in packets} == READS
    assert {f"0x{one.mad[24:32].hex()}" for one in packets if one.qp == 0} == {M_KEY} and M_KEY[2:] not in done.stdout + done.stderr


def test_it_finds_a_fault_in_a_tables_last_segment(net):
    done = check(net, *BRIEF, "--library", spoiled_library(), env={"SPOIL": "last segment"})
    assert (done.returncode, list(checks(done, "FAILED"))) == (1, ["SA table"])


def test_lost_packets_and_a_dead_agent_are_no_difference(net):
    with net.dead_agent(net.lid("vib0"), 0x04), net.faults("vib0", loss=3, duplicates=5):
        done = check(net, "-n", 8, "-t", 200)
    assert done.returncode == 0 and not checks(done, "FAILED"), done.stdout
    assert "timeouts left" in checks(done, "partial")["counters"] and losses(done)[0] > 0


def test_it_reads_another_partition_with_capital_y(net):
    with net.only_partition("vib0", PKEYS[1]):
        without = check(net, *BRIEF)
        with net.recording("vib0") as packets:
            done = check(net, "-n", 2, "-Y", 1)
    assert without.returncode == 0 and checks(without, "no data")["paths"].endswith("give its index with -Y"), without.stdout
    assert_passed(done)
    assert {one.pkey for one in packets if one.qp} == {PKEYS[1]}


def test_it_goes_on_where_smps_by_lid_are_lost(net):
    with net.blocking("vib0", 0x01):
        done = check(net, "-n", 2)
    assert_agreed_with_gaps(done, "no data: SMPs by LID")
    assert checks(done, "no data")["SMPs by LID"].endswith("normal on XDR fabrics")


def test_it_recognises_omni_path(net):
    with omni_path(net.guest, has_pa=False):
        done = check(net, "-C", "opa2")
    assert_could_not_run(done, "this is an Omni-Path port")
    assert "M_Key" not in done.stdout and "exports" in checks(done, "ok")


def test_it_shows_the_versions_that_sysfs_gives(net):
    """The virtual adapter has no driver's folder, so it gets one laid out like a PCI device's."""
    done = check_with_mounts(net, """
        real=$(realpath /sys/class/infiniband/vib0)
        mount -t tmpfs tmpfs /sys/class/infiniband; cd /sys/class/infiniband
        mkdir -p vib0/device /run/drivers/some_core/module; ln -s $real/* vib0; rm vib0/fw_ver
        ln -s /run/drivers/some_core vib0/device/driver
        echo 5.8-1.0 > vib0/device/driver/module/version; echo MT4123 > vib0/hca_type; printf '20.31\\033[2J\\n' > vib0/fw_ver
    """, "-C", "vib0", *BRIEF)
    assert_passed(done)
    shown = [facts(done)[name] for name in ("Adapter", "Driver", "Firmware")]
    assert shown == ["vib0 port 1, model MT4123", "some_core, version 5.8-1.0", "20.31?[2J"]


def test_a_guid_in_a_devices_name_is_shown_only_when_asked_for(net):
    name = "ibx0002c90300a1b2c3"
    net.guest.shell(f"rdma dev set vib1 name {name}")
    try:
        passed, listing = check(net, "-C", name, *BRIEF), check(net, "-C", "nosuch", "--names")
    finally:
        net.guest.shell(f"rdma dev set {name} name vib1")
    assert_passed(passed)
    assert checks(passed, "ok")["open"] == f"ibx{'#' * 16} port 1" and name not in passed.stdout and name in listing.stdout


def test_it_says_that_there_is_no_adapter(net):
    assert_could_not_run(check_with_mounts(net, "mount -t tmpfs tmpfs /sys/class/infiniband"), "no InfiniBand device")


def test_it_says_that_it_has_no_permission(net):
    net.guest.shell(f"mkdir -p /run/prefix/bin /run/prefix/lib; cp {IBMAD_CHECK} /run/prefix/bin; cp {OURS.path} /run/prefix/lib")
    done = net.guest.run(None, "setpriv", "--reuid", 65534, "/run/prefix/bin/ibmad-check", "-C", "vib0", check=False)
    assert_could_not_run(done, "no permission")


def test_it_says_that_there_is_no_c_library(net):
    """Ours has taken its place."""
    assert_could_not_run(check_with_mounts(net, f"mount --bind {OURS.path} {distribution().path}"), "no C library to compare with")


def test_it_finds_a_c_library_that_has_only_another_soname(net):
    done = check_with_mounts(net, f"""
        mkdir -p /run/vendor; export LD_LIBRARY_PATH=/run/vendor
        sed 's/libibmad[.]so[.]5/libibmad.so.9/' {distribution().path} > /run/vendor/libibmad.so.9
        mount --bind {OURS.path} {distribution().path}
    """, "--exports")
    assert done.returncode == 1 and "soname           libibmad.so.9\n" in done.stdout, done.stdout + done.stderr
