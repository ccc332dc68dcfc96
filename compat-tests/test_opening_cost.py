"""Opening the default port costs about the system calls that it costs the C library."""

import re

from beds.libraries import OURS, distribution, program

#: For the signal mask, the heap, and finding out which port was opened.
MORE_CALLS = 20


def calls_of_the_open(trace):
    """From the first look at libibumad's files, to leave the loading of libraries out."""
    lines = trace.splitlines()
    return len(lines) - next(number for number, line in enumerate(lines) if "infiniband" in line)


def test_under_ibsim(fabric, tmp_path):
    def calls(side):
        fabric.run(side, "strace", "-o", tmp_path / "trace", program("open_port.c"))
        return calls_of_the_open((tmp_path / "trace").read_text())

    assert calls(OURS) <= calls(distribution()) + MORE_CALLS


def test_only_the_first_open_prepares_for_the_simulators_thread(fabric, tmp_path):
    """That step alone asks whether an alarm is running."""
    fabric.run(OURS, "strace", "-o", tmp_path / "trace", program("open_many.c"), 3)
    assert (tmp_path / "trace").read_text().count("getitimer(") == 1


def test_on_a_host_with_several_adapters(virtual_subnet):
    def trace(side):
        return virtual_subnet.guest.run(side, "strace", program("open_port.c")).stderr

    ours = trace(OURS)
    assert calls_of_the_open(ours) <= calls_of_the_open(trace(distribution())) + MORE_CALLS
    [number] = re.findall(r"/dev/infiniband/umad(\d+)", ours)
    assert re.search(rf"/sys/dev/char/\d+:{number}/ibdev.*\n.*\"vib\d", ours)
