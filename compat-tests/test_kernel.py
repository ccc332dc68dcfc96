"""On a real Linux MAD layer over Soft-RoCE, in a guest with each kernel."""

import contextlib
import re

import pytest

from beds.guest import booted, busybox
from beds.kernels import KERNELS
from beds.libraries import OURS, PROGRAMS, example, program, scenarios, shared_object
from beds.roce import add_soft_roce, lossy


@pytest.fixture(scope="module", params=KERNELS)
def guest(request):
    with booted(request.param()) as running:
        add_soft_roce(running)
        yield running


@pytest.mark.parametrize("scenario", scenarios("kernel.c"))
def test_in_the_guest(guest, scenario):
    guest.assert_passes("kernel.c", scenario)


@pytest.mark.parametrize("scenario", scenarios("kernel.c"))
def test_the_fake_does_the_same(scenario):
    assert OURS.run_on_fake("kernel.c", scenario).stdout == "passed\n"


def test_a_queue_under_loss(guest):
    with lossy(guest):
        guest.assert_passes("kernel.c", "a_queue_has_many_requests_in_flight")


def test_an_sa_table(guest):
    guest.assert_passes("kernel_rmpp.c", "a_table_that_the_kernel_sends_and_puts_together")


@pytest.mark.parametrize("is_lossy", [False, True], ids=["calm", "lossy"])
@pytest.mark.parametrize("mgmt_class", ["0x03", "0x30"], ids=["sa", "vendor"])
@pytest.mark.parametrize("roles", ["our_server_and_the_kernels_client", "our_client_and_the_kernels_server"])
def test_rmpp(guest, roles, mgmt_class, is_lossy):
    with lossy(guest) if is_lossy else contextlib.nullcontext():
        guest.assert_passes("kernel_rmpp.c", roles, CLASS=mgmt_class, **({"LOSSY": "1"} if is_lossy else {}))


def ask(guest, server, client):
    """What the client prints."""
    shim = [shared_object(PROGRAMS / "lids_over_roce.c")]
    with guest.background(OURS, *server, preload=shim) as serving:
        serving.wait_until_listening()
        return guest.run(OURS, *client, preload=shim).stdout


def test_stock_ibping(guest):
    assert "5 packets transmitted, 5 received" in ask(guest, "ibping -C rxe1 -S".split(), "ibping -C rxe0 -f -c 5 2".split())


@pytest.mark.parametrize("client", ["saquery", "list_nodes"])
def test_a_client_reads_1000_node_records_from_our_server(guest, client):
    command = ["saquery", "NR"] if client == "saquery" else [example(client)]
    listing = ask(guest, [program("node_table.c"), "rxe1"], [*command, "-C", "rxe0", "-t", 30000])
    assert re.findall(r"node number (\d+)", listing) == [str(number) for number in range(1, 1001)]


def test_a_set_uid_program_ignores_our_variables(guest):
    settings = {"LIBIBMAD_CAPTURE": "/run/capture", "LIBIBMAD_RETRIES": "1", "LIBIBMAD_DEBUG_LEVEL": "0X1"}
    # The loader then ignores LD_PRELOAD, and the other user may not be able to reach the library's folder.
    built = program("settings.c", "-Wl,-rpath,/run/lib")
    guest.shell(f"mkdir /run/lib; cp {OURS.path} /run/lib; cp {built} /run/settings; chmod 777 /run /dev/infiniband/*")
    plain = guest.run(OURS, "/run/settings", env=settings).stdout
    guest.shell("rm /run/capture; chown 1 /run/settings; chmod u+s /run/settings")
    privileged = guest.run(None, "/run/settings", env=settings).stdout
    guest.shell("chmod 600 /dev/infiniband/*")
    assert (plain, privileged) == ("user 0: tries 1, ibdebug 1, capture 1\n", "user 1: tries 3, ibdebug 0, capture 0\n")


# This comes last, because it takes the guest's devices apart.
OBSTACLES = {
    "the port is Ethernet (RoCE)": ("", ["rxe0", 1]),
    "the port is Ethernet (RoCE), which": ("", []),
    "no such device or port: choose a port of rxe0, rxe1": ("", ["mlx5_9"]),
    "no such device or port": ("", ["rxe0", 2]),
    "no permission on the umad device": ("", ["rxe0", 1, 65534]),
    "the port has no device file": ("rm -r /dev/infiniband", ["rxe0", 1]),
    "the kernel module ib_umad is not loaded": ("{busybox} rmmod ib_umad", ["rxe0", 1]),
    "no InfiniBand device was found": ("rdma link delete rxe0; rdma link delete rxe1", []),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_a_port_that_cannot_be_opened_names_the_cause(guest, cause):
    preparation, arguments = OBSTACLES[cause]
    guest.shell(preparation.format(busybox=busybox()))
    done = guest.run(OURS, program("open_port.c"), *arguments, check=False)
    *_, usual, added = done.stderr.splitlines()
    assert done.returncode == 1 and " mad_rpc_open_port: " in usual and f"] libibmad: {cause}" in added
