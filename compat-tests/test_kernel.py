"""On a real Linux MAD layer, in a QEMU guest."""

import re
from pathlib import Path

import pytest

from beds.guest import NETWORK_TOOLS, run_in_guest
from beds.libraries import OURS, PROGRAMS, example, program, scenarios, shared_object

ROLES = ["our_server_and_the_kernels_client", "our_client_and_the_kernels_server"]
SCENARIOS = {
    **{name: f"on_library {{kernel}} {name}" for name in scenarios("kernel.c")},
    "a_queue_under_loss": "lossy on_library {kernel} a_queue_has_many_requests_in_flight",
    "sa_table": "on_library {kernel_rmpp} a_table_that_the_kernel_sends_and_puts_together",
    **{
        f"{role}-{name}-{weather or 'calm'}": f"export CLASS={number}; {weather} on_library {{kernel_rmpp}} {role}"
        for role in ROLES for name, number in [("sa", 3), ("vendor", 0x30)] for weather in ["", "lossy"]
    },
}
TOOLS = {
    "ibping": "ALSO={shim}; beside /usr/sbin/ibping -C rxe1 -S -- /usr/sbin/ibping -C rxe0 -f -c 5 2",
    "saquery": "ALSO={shim}; beside {node_table} rxe1 -- /usr/sbin/saquery -C rxe0 -t 10000 NR | grep NodeDescription",
    "list_nodes": "ALSO={shim}; beside {node_table} rxe1 -- {list_nodes} -C rxe0",
}


# The last ones take the guest's devices apart.
OBSTACLES = {
    "the port is Ethernet (RoCE)": "on_library {open_port} rxe0 1",
    "the port is Ethernet (RoCE), which": "on_library {open_port}",
    "no such device or port: choose a port of rxe0, rxe1": "on_library {open_port} mlx5_9",
    "no such device or port": "on_library {open_port} rxe0 2",
    "no permission on the umad device": "on_library {open_port} rxe0 1 65534",
    "the port has no device file": "rm -r /dev/infiniband; on_library {open_port} rxe0 1",
    "the kernel module ib_umad is not loaded": "rmmod ib_umad; on_library {open_port} rxe0 1",
    "no InfiniBand device was found": "{rdma} link delete rxe0; {rdma} link delete rxe1; on_library {open_port}",
}
# The witness is this run without the bit, and the program finds no other libibmad in the guest.
SET_UID = (
    "export LIBIBMAD_CAPTURE=/tmp/capture LIBIBMAD_RETRIES=1 LIBIBMAD_DEBUG_LEVEL=0X1; cp {settings} /tmp/settings;"
    "on_library /tmp/settings; rm /tmp/capture; chown 1 /tmp/settings; chmod u+s /tmp/settings;"
    "chmod 777 /tmp /dev/infiniband/*; /tmp/settings; chmod 600 /dev/infiniband/*"
)


@pytest.fixture(scope="module")
def guest():
    built = {name: program(f"{name}.c") for name in ("kernel", "kernel_rmpp", "node_table", "open_port")}
    built["settings"] = program("settings.c", f"-Wl,-rpath,{OURS.path.parent}")
    built["list_nodes"] = example("list_nodes")
    built["shim"] = shared_object(PROGRAMS / "lids_over_roce.c")
    cases = SCENARIOS | TOOLS | {"set_uid": SET_UID} | OBSTACLES
    commands = {name: command.format(**built, **NETWORK_TOOLS) for name, command in cases.items()}
    return run_in_guest(commands, [*built.values(), Path("/usr/sbin/ibping"), Path("/usr/sbin/saquery")])


def passed(output):
    return re.sub(r"ibwarn.*\n", "", output) == "passed\n"


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_in_the_guest(guest, scenario):
    assert passed(guest[scenario].output), guest[scenario]


@pytest.mark.parametrize("scenario", scenarios("kernel.c"))
def test_the_fake_does_the_same(scenario):
    assert passed(OURS.run_on_fake("kernel.c", scenario).stdout)


def test_stock_ibping(guest):
    assert "5 packets transmitted, 5 received" in guest["ibping"].output


@pytest.mark.parametrize("client", ["saquery", "list_nodes"])
def test_a_client_reads_1000_node_records_from_our_server(guest, client):
    assert re.findall(r"node number (\d+)", guest[client].output) == [str(number) for number in range(1, 1001)]


@pytest.mark.parametrize("cause", OBSTACLES)
def test_a_port_that_cannot_be_opened_names_the_cause(guest, cause):
    *_, usual, added = guest[cause].output.splitlines()
    assert guest[cause].code == 1 and " mad_rpc_open_port: " in usual and f"] libibmad: {cause}" in added


def test_a_set_uid_program_ignores_our_variables(guest):
    assert guest["set_uid"].output == "user 0: tries 1, ibdebug 1, capture 1\nuser 1: tries 3, ibdebug 0, capture 0\n"
