"""Debian packages that tests need but must not install, and a Debian system to install ours in."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from .libraries import ROOT, WORK, Result, Word, run

DEBIAN_13 = (ROOT / "scripts/debian-root.sh", WORK / "debian-13")


def in_debian_13(*command: Word, cwd: Path = ROOT) -> Result:
    """Runs a command in a Debian 13 root, which has an apt of its own and sees the folder `cwd`."""
    return run(*DEBIAN_13, "run", *command, cwd=cwd, timeout=1800)


def install_from_backports(*packages: str) -> None:
    run(*DEBIAN_13, "backports", *packages, timeout=1800)


def download(folder: Path, packages: Iterable[str], system: Callable[..., Result] = run) -> list[Path]:
    system("apt-get", "download", *packages, cwd=folder)
    return sorted(folder.glob("*.deb"))


def unpacked(name: str, packages: Callable[[], Iterable[str]], system: Callable[..., Result] = run) -> Path:
    """The files of the packages in one folder, which is kept for the next run."""
    folder = WORK / name
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for package in download(Path(scratch), packages(), system):
                run("dpkg-deb", "-x", package, f"{scratch}/root")
            Path(scratch, "root").rename(folder)
    return folder


def bootstrap(root: Path, packages: Iterable[str]) -> None:
    """This machine's release, from this machine's mirror."""
    release = run("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").stdout.strip()
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Codename: {release}", "Label: Debian").stdout.split()[0]
    run("/usr/sbin/debootstrap", "--variant=minbase", f"--include={','.join(packages)}", release, root, mirror, timeout=1800)
