"""Nothing that works on the C library is worse here."""

import re

import pytest

from beds.libraries import OURS, dumpers, exported, scenarios

OLD_CALLS = ["pma_query_via", "sa_rpc_call", "mad_receive_via"]
NEW_CALLS = ["madx_call", "madx_sa_table", "madx_queue_next", "madx_server_next"]
WAYS = ["cancel", "longjmp", "exit"]
ON_BOTH = ["parity.c", "descriptor.c", "watchdogs.c"]
EXTRA_STACK = 6 * 1024


@pytest.mark.parametrize("source, scenario", [(source, name) for source in (*ON_BOTH, "no_memory.c", "failing_malloc.c") for name in scenarios(source)])
def test_on_ours(source, scenario):
    assert OURS.run_on_fake(source, scenario, timeout=60).stdout == "passed\n"


@pytest.mark.parametrize("source, scenario", [(source, name) for source in ON_BOTH for name in scenarios(source) if not name.startswith("ours_")])
def test_on_the_c_library(reference, source, scenario):
    assert reference.run_on_fake(source, scenario, timeout=60).stdout == "passed\n"


@pytest.mark.parametrize("captures", [False, True], ids=["plain", "capturing"])
@pytest.mark.parametrize("role", ["reader", "behind"])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("call", OLD_CALLS + NEW_CALLS)
def test_leaving_a_wait(call, way, role, captures, tmp_path):
    capture = tmp_path / "mads.pcap"
    assert OURS.run_on_fake("leaving.c", call, way, role, env={"LIBIBMAD_CAPTURE": str(capture)} if captures else {}).stdout == "passed\n"
    assert capture.exists() == captures


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("call", OLD_CALLS)
def test_leaving_a_wait_of_the_c_library(reference, call, way):
    """Its threads steal each other's replies, so none waits behind a reader."""
    assert reference.run_on_fake("leaving.c", call, way, "reader").stdout == "passed\n"


def stack_used(library, kilobytes, names, **env):
    output = library.run_on_fake("stack.c", kilobytes, *names, env=env).stdout
    return {(name, situation): int(used) for name, situation, used in re.findall(r"^used (\w+) (\w+) (\d+)$", output, re.M)}


def test_no_call_needs_much_more_stack(reference):
    theirs, ours = (stack_used(side, 256, dumpers(reference), LD_BIND_NOW="1") for side in (reference, OURS))
    assert {name for name, _ in theirs} >= (exported(reference).keys() & exported(OURS).keys()) - {"ibdebug"}
    assert {call: ours[call] - used for call, used in theirs.items() if ours[call] - used > EXTRA_STACK} == {}


@pytest.mark.parametrize("kilobytes", [16, 20, 24])
def test_every_call_runs_on_a_small_thread(reference, kilobytes):
    theirs, ours = (stack_used(side, kilobytes, dumpers(reference)) for side in (reference, OURS))
    assert ours.keys() >= theirs.keys() >= {("mad_rpc_open_port", "plain")}
