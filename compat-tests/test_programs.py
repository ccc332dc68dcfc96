"""What programs other than the stock tools rely on."""

import pytest

from beds.costs import Costs, query_costs
from beds.libraries import OURS, PREFIX, PROGRAMS, compile_c, fake_umad, program, run, scenarios


@pytest.mark.parametrize("scenario", scenarios("ports.c"))
@pytest.mark.parametrize("libibumad", [(), ("-DWITHOUT_PAIRS",)], ids=["new", "old"])
def test_ports(scenario, libibumad):
    fake = fake_umad(*libibumad)
    assert OURS.run(program("ports.c", fake), scenario, preload=[fake]).stdout == "passed\n"


def test_deprecated_calls_talk_to_their_twins(fabric):
    for host, serving in enumerate(["old", "via"], start=5):
        lid = fabric.lid(host)
        with fabric.server(OURS, program("ping.c"), serving, host=host):
            for asking in ("old", "via"):
                assert fabric.run(OURS, program("ping.c"), asking, lid).stdout == f"{asking} to {serving}\n"


@pytest.mark.parametrize("name", ["libibmad.so.5", "libibmad.so"])
def test_loading_and_unloading_repeatedly(name):
    host = compile_c("plugin_host", PROGRAMS / "plugin_host.c", "-Wl,--no-as-needed", fake_umad())
    loaded = run(host, name, env={"LD_LIBRARY_PATH": str(PREFIX / "lib")}).stdout
    assert loaded == f"{PREFIX}/lib/{name}\n"


def test_a_query_allocates_nothing_and_makes_no_more_calls_than_the_reference(reference):
    """Its only other system calls set the signal mask: at its start, around its wait, and at its end."""
    assert query_costs(OURS, 1000) == Costs(allocations=0, libibumad_calls=2000, other_system_calls=4000)
    assert query_costs(reference, 1000).libibumad_calls == 2000
