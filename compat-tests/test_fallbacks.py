"""What the tests do when a tool or a download that they prefer is missing."""

import shutil

import pytest

from beds.kernels import backported_release
from beds.libraries import ROOT, run


@pytest.mark.parametrize("settings", [{}, {"CI": "true"}], ids=["newcomer", "ci"])
def test_only_ci_fails_without_micromamba(tmp_path, settings):
    for tool in "awk bash cat echo env find grep make mkdir mktemp rm sed sort tail tee wc".split():
        (tmp_path / tool).symlink_to(shutil.which(tool))
    settings = settings | {"PATH": str(tmp_path), "CARGO_TARGET_DIR": str(tmp_path / "target")}
    done = run("scripts/lanes.sh", tmp_path / "logs", "old-glibc-tests", cwd=ROOT, env=settings, check=False)
    if "CI" in settings:
        assert done.returncode == 1 and "micromamba must be on PATH" in done.stdout
    else:
        assert done.returncode == 0 and done.stdout.splitlines()[-2].startswith("LEFT OUT, because micromamba")


def test_a_kernel_that_is_gone_gives_way_to_the_newest_with_a_notice(recwarn):
    release = backported_release("6.13.0+deb13-amd64")
    assert f"no longer offers Linux 6.13.0+deb13-amd64, so the guest boots {release}." in str(recwarn.pop().message)
    assert backported_release(release) == release and not recwarn.list
