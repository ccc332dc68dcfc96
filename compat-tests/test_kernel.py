"""On a real Linux MAD layer, in a QEMU guest."""

import re
from pathlib import Path

import pytest

from beds.guest import run_in_guest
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


@pytest.fixture(scope="module")
def guest():
    built = {name: program(f"{name}.c") for name in ("kernel", "kernel_rmpp", "node_table")}
    built["list_nodes"] = example("list_nodes")
    built["shim"] = shared_object(PROGRAMS / "lids_over_roce.c")
    commands = {name: command.format(**built) for name, command in (SCENARIOS | TOOLS).items()}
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
