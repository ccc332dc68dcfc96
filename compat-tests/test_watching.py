"""The log handler, the counters and the version."""

import re
import tomllib

import pytest

from beds.libraries import OURS, ROOT, scenarios


@pytest.mark.parametrize("scenario", scenarios("watching.c"))
def test_on_the_fake(scenario):
    done = OURS.run_on_fake("watching.c", scenario, timeout=60)
    assert (done.stdout, done.stderr) == ("passed\n", "")


def test_the_version_is_the_crates_and_every_counter_is_explained():
    version, *counters = OURS.run_on_fake("watching.c").stdout.split()
    assert version == tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    table = (ROOT / "docs/troubleshooting.md").read_text().partition("## Counters")[2]
    assert re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M))) == counters
