"""The library as a guest in someone else's process."""

import re
from dataclasses import replace

import pytest

from beds.libraries import OURS, PREFIX, compile_c, distribution, exported, program, rdma_core_65, scenarios


@pytest.mark.parametrize("captures", [False, True], ids=["plain", "capturing"])
@pytest.mark.parametrize("scenario", scenarios("process.c"))
def test_on_ours(scenario, captures, tmp_path):
    settings = {"LIBIBMAD_CAPTURE": str(tmp_path / "mads.pcap")} if captures else {}
    assert OURS.run_on_fake("process.c", scenario, env=settings, timeout=120).stdout == "passed\n"


@pytest.mark.parametrize("scenario", [name for name in scenarios("process.c") if not name.startswith("ours_")])
def test_on_the_c_library(reference, scenario):
    assert reference.run_on_fake("process.c", scenario, timeout=120).stdout == "passed\n"


@pytest.mark.parametrize("scenario", scenarios("retired.c"))
def test_retired_calls(scenario):
    assert OURS.run_on_fake("retired.c", scenario).stdout == "passed\n"


def test_a_program_that_found_retired_calls_runs_on_the_c_library(reference, tmp_path):
    """Autoconf looks for a function by linking against it, as PCP does for these."""
    retired = re.findall(r"^__attribute__..deprecated..\nstatic inline .*?(\w+)\(", (OURS.include / "infiniband/mad.h").read_text(), re.M)
    assert exported(OURS).keys() - exported(reference).keys() >= {*retired} > {"port_performance_query_via"}
    (tmp_path / "conftest.c").write_text("".join(f"char {name}(void);" for name in retired) + "int main(void) { return " + "+".join(f"{name}()" for name in retired) + "; }")
    compile_c("conftest", tmp_path / "conftest.c", f"-L{PREFIX}/lib", "-libmad")

    assert reference.run_on_fake("retired.c", "retired_calls_in_the_header").stdout == "passed\n"


@pytest.mark.parametrize("scenario", scenarios("simulator_watchdog.c"))
@pytest.mark.parametrize("side", ["ours", "c_library"])
def test_a_watchdog_under_ibsim(fabric, side, scenario):
    library, settings = OURS if side == "ours" else distribution(), {"SIMULATOR_PID": (fabric.folder / "ibsim.pid").read_text()}
    assert fabric.run(library, program("simulator_watchdog.c"), scenario, env=settings, timeout=30).stdout == "passed\n"


def test_causes_of_a_failed_open_under_ibsim(fabric):
    def cause(library, *arguments):
        done = fabric.run(library, program("open_many.c"), *arguments, check=False)
        assert done.returncode == 1
        return done.stderr.splitlines()[-1].partition("] libibmad: ")[2]

    assert cause(OURS, 9).startswith("ibsim gives a process only 8 open ports")
    # The pair look-up, which release 44 lacks, passes over a link that is down.
    if newer := rdma_core_65():
        fabric.console('Unlink "Host2"')
        assert fabric.run(newer, program("open_many.c"), 1, "pairs", check=False).returncode == 1
        assert cause(replace(OURS, companions=newer.companions), 1, "pairs").startswith("the link is down")
