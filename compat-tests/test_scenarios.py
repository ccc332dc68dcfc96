"""On the fake: long-running programs, other kernels and hosts, and Omni-Path."""

import pytest

from beds.libraries import OURS, scenarios


@pytest.mark.parametrize("source, scenario", [(source, name) for source in ("daemon.c", "hosts.c", "long_mads.c") for name in scenarios(source)])
def test_on_the_fake(source, scenario):
    assert OURS.run_on_fake(source, scenario, timeout=60).stdout == "passed\n"
