"""Debian packages that tests need but must not install, and a Debian system to install ours in."""

import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from .libraries import WORK, run


def download(folder: Path, packages: Iterable[str]) -> list[Path]:
    run("apt-get", "download", *packages, cwd=folder)
    return sorted(folder.glob("*.deb"))


def unpacked(name: str, packages: Callable[[], Iterable[str]]) -> Path:
    """The files of the packages in one folder, which is kept for the next run."""
    folder = WORK / name
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for package in download(Path(scratch), packages()):
                run("dpkg-deb", "-x", package, f"{scratch}/root")
            Path(scratch, "root").rename(folder)
    return folder


def kernel_package() -> str:
    found = re.search(r"Depends: (linux-image\S+)", run("apt-cache", "depends", "linux-image-amd64", check=False).stdout)
    assert found, "apt knows no linux-image-amd64: run apt-get update"
    return found[1]


def bootstrap(root: Path, packages: Iterable[str]) -> None:
    """This machine's release, from this machine's mirror."""
    release = run("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").stdout.strip()
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Codename: {release}", "Label: Debian").stdout.split()[0]
    run("/usr/sbin/debootstrap", "--variant=minbase", f"--include={','.join(packages)}", release, root, mirror, timeout=1800)
