"""The kernels that a guest can boot, unpacked and never installed, and the virtual adapter's module for each."""

import functools
import hashlib
import lzma
import re
import shutil
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from .debian import in_debian_13, install_from_backports, unpacked
from .libraries import ROOT, WORK, Word, run

ADAPTER = ROOT / "compat-tests/adapter"
#: The newer kernel is named, so that a new upload to Debian cannot change what the tests run on.
BACKPORTED_RELEASE = "7.3.8+deb13-amd64"


@dataclass(frozen=True)
class Kernel:
    release: str
    #: The folder into which the kernel's packages are unpacked.
    files: Path
    #: Builds the module in a folder with this kernel's build system.
    make: Callable[[Path], object]

    @property
    def image(self) -> Path:
        return next(path for path in self.files.rglob("vmlinuz*") if path.is_file())

    @functools.cached_property
    def module_files(self) -> dict[str, Path]:
        return {path.name.partition(".")[0].replace("-", "_"): path for path in self.files.rglob("*.ko*")}

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        """Returns the code of the modules and of their dependencies, in the order of loading.

        A module that has no file is taken to be built into the kernel.
        """
        found: dict[str, bytes] = {}
        for name in names:
            if name not in found and (path := self.module_files.get(name)):
                code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
                depends = b",".join(re.findall(rb"\0depends=([^\0]*)", code)).decode().replace("-", "_")
                found |= self.modules(other for other in depends.split(",") if other not in found) | {name: code}
        return found

    def adapter_module(self) -> Path:
        """Returns the virtual adapter's module, which is built again only when its source has changed."""
        sources = sorted((ADAPTER / "module").iterdir())
        digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
        folder = WORK / "adapter-module" / f"{self.release}-{digest}"
        if not (folder / "vib.ko").exists():
            shutil.copytree(ADAPTER / "module", folder, dirs_exist_ok=True)
            self.make(folder)
        return folder / "vib.ko"


def make_modules(headers: Path, folder: Path) -> list[Word]:
    # BPF's type information is turned off, since it would need the kernel's own and the program pahole.
    return ["make", "-s", "-j2", "-C", headers, f"M={folder}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]


def dependencies(listing: str, pattern: str) -> list[str]:
    """Returns the matching names in the output of `apt-cache depends`."""
    names = re.findall(rf"Depends: ({pattern})$", listing, re.M)
    assert names, f"apt knows no {pattern}: run apt-get update"
    return names


@functools.cache
def debian_12() -> Kernel:
    [image] = dependencies(run("apt-cache", "depends", "linux-image-amd64", check=False).stdout, r"linux-image-\d\S+")
    release = image.removeprefix("linux-image-")
    headers = f"linux-headers-{release}"

    def make(folder: Path) -> None:
        needed = dependencies(run("apt-cache", "depends", headers).stdout, r"linux-(?:headers|kbuild)-\S+")
        sources = unpacked(headers, lambda: [headers, *needed]) / "usr/src"
        # The headers' own Makefile would look for the common one under /usr/src, so make is given that one.
        common = next(sources.glob("*-common/Makefile"))
        run(*make_modules(sources / headers, folder), "-f", common, env={"PATH": "/usr/bin:/bin"})

    return Kernel(release, unpacked(image, lambda: [image]), make)


def backported_dependencies(package: str, pattern: str) -> list[str]:
    return dependencies(in_debian_13("apt-cache", "-t", "trixie-backports", "depends", package).stdout, pattern)


def backported_release(wanted: str) -> str:
    """Returns `wanted` while Debian 13 offers that kernel and its headers, and else the newest one, with a warning."""
    in_debian_13("apt-get", "update", "-qq")
    # Unlike most of apt's listings, this one leaves out a package that is installed but no longer on the mirror.
    offered = in_debian_13("apt-cache", "madison", f"linux-image-{wanted}", f"linux-headers-{wanted}").stdout
    if f"linux-image-{wanted} |" in offered and f"linux-headers-{wanted} |" in offered:
        return wanted
    [image] = backported_dependencies("linux-image-amd64", r"linux-image-\d\S+")
    release = image.removeprefix("linux-image-")
    warnings.warn(
        f"NOTICE: Debian no longer offers Linux {wanted}, so the guest boots {release}. Name it in beds/kernels.py.",
        stacklevel=1,
    )
    return release


@functools.cache
def newest() -> Kernel:
    """The newer of the two kernels, from Debian 13's backports. Its modules need that release's compiler."""
    release = backported_release(BACKPORTED_RELEASE)
    image = f"linux-image-{release}"

    def make(folder: Path) -> None:
        install_from_backports("make", "gcc", f"linux-headers-{release}")
        in_debian_13(*make_modules(Path(f"/usr/src/linux-headers-{release}"), folder), cwd=folder)

    files = unpacked(image, lambda: backported_dependencies(image, r"linux-(?:binary|modules)-\S+"), in_debian_13)
    return Kernel(release, files, make)


#: These are functions, so that a fixture can take them as parameters and fetch a kernel only when it is used.
KERNELS = [debian_12, newest]
