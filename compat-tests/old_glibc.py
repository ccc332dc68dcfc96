"""Tests of what `make old-glibc` builds. Only `make old-glibc-tests` names this file to pytest."""

import re

import pytest

from beds.libraries import OURS, PREFIX, compile_c, run


@pytest.mark.parametrize("file", [OURS.path, *PREFIX.glob("bin/*")], ids=lambda file: file.name)
def test_it_needs_nothing_newer_than_glibc_2_28(file):
    needs = run("readelf", "--version-info", file).stdout.partition("Version needs")[2]
    versions = re.findall(r"Name: GLIBC_(\S+)", needs)
    assert versions and max(tuple(map(int, version.split("."))) for version in versions) <= (2, 28)
    dynamic = run("readelf", "-d", file).stdout
    assert "PATH" not in dynamic and "libgcc" not in dynamic


def test_the_programs_of_this_run_are_on_glibc_2_28(tmp_path):
    source = tmp_path / "version.c"
    source.write_text("#include <gnu/libc-version.h>\n#include <stdio.h>\nint main(void) { puts(gnu_get_libc_version()); }")
    assert OURS.run(compile_c("glibc_version", source)).stdout == "2.28\n"
