"""Faults of the fabric, the kernel and the caller, through the C interface."""

import pytest

from beds.libraries import OURS, dumpers, fake_umad, program, scenarios

VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all", "--fair-sched=yes"]


@pytest.mark.parametrize(
    "source, scenario", [(source, name) for source in ("faults.c", "threads.c", "queue.c", "tables.c", "server.c") for name in scenarios(source)]
)
def test_on_the_fake(source, scenario):
    assert OURS.run_on_fake(source, scenario, timeout=300).stdout == "passed\n"


@pytest.mark.parametrize("source, scenario", [*(("threads.c", name) for name in scenarios("threads.c")), ("server.c", "closing_leaves_nothing_behind")])
def test_open_use_and_close_under_valgrind(source, scenario):
    done = OURS.run(*VALGRIND, program(source, fake_umad()), scenario, preload=[fake_umad()], env={"CALLS": "4000"})
    assert done.stdout == "passed\n"


def test_every_dumper_and_field_at_every_buffer_size():
    assert OURS.run(program("buffers.c"), *dumpers(OURS)).stdout == "passed\n"


@pytest.mark.parametrize("value, tries", [("1", 1), (" 0X5\n", 5), ("", 3), ("0", 3), ("many", 3)])
def test_the_environment_sets_the_tries(value, tries):
    done = OURS.run_on_fake("dead_peer.c", env={"LIBIBMAD_RETRIES": value})
    assert done.stdout == f"{tries} tries\n"
    assert ("ignoring LIBIBMAD_RETRIES" in done.stderr) == (value in ("0", "many"))


@pytest.mark.parametrize("value, asked, tries", [("1", 3, 1), ("1", 0, 1), (" 0X2\n", 7, 2), ("5", 0, 3), ("5", 4, 4), ("", 7, 7), ("0", 7, 7), ("few", 7, 7)])
def test_the_environment_caps_the_tries_of_any_program(value, asked, tries):
    done = OURS.run_on_fake("dead_peer.c", asked, env={"LIBIBMAD_MAX_TRIES": value})
    assert done.stdout == f"{tries} tries\n"
    assert ("ignoring LIBIBMAD_MAX_TRIES" in done.stderr) == (value in ("0", "few"))
