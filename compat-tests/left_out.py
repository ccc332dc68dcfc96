"""A pytest plugin for `make fake-tests`: the tests that such a run leaves out, by name, and why."""

import re

import pytest

from beds.libraries import LAUNCHER

EVERYWHERE = {
    "under_valgrind": "needs valgrind",
    "talk_to_their_twins": "needs ibsim",
}
ON_ANOTHER_SYSTEM = {
    "makes_no_more_calls": "strace would count the launcher's calls too",
    r"cxx_program|compiles_by_itself\[c\+\+": "needs a C++ compiler for that system",
    "into_a_rust_program": "needs a rustc that links for that system",
}
UNDER_QEMU = {
    "no_memory.c": "qemu-user ignores RLIMIT_AS",
    "reads_itself_take_no_room": "the memory of the process includes qemu-user's own",
}
ON_OLD_GLIBC = {
    r"\[distribution|-distribution\]": "this system's C library needs a newer glibc",
}


def reasons() -> dict[str, str]:
    if not LAUNCHER:
        return EVERYWHERE
    return EVERYWHERE | ON_ANOTHER_SYSTEM | (UNDER_QEMU if "qemu-" in LAUNCHER[0] else ON_OLD_GLIBC)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        for pattern, reason in reasons().items():
            if found := re.search(pattern, item.name):
                item.add_marker(pytest.mark.skip(reason=f"{found[0].strip('[-]')}: {reason}"))
                break
