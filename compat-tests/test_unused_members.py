"""A call reads only those members of a request's struct that the request's class uses."""

from beds.libraries import OURS, fake_umad, program


def test_unused_members_are_not_read_under_valgrind():
    # By default valgrind lets a load pass if only a part of it is forbidden.
    valgrind = ["valgrind", "-q", "--error-exitcode=9", "--partial-loads-ok=no"]
    done = OURS.run(*valgrind, program("unused_members.c", fake_umad()), preload=[fake_umad()])
    assert done.stdout == "passed\n"
