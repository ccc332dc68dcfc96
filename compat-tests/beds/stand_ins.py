"""Packages that the tests make up: a newer C library with a tool that needs it, and the layout of our release 0.2.0."""

import re
import shutil
import tempfile
from pathlib import Path

from .libraries import OURS, PREFIX, distribution, exported, run

#: The distribution's archive is compiled for programs, and expects all its data to be in one file. So stderr is here.
NEWER_CODE = """
#include <stdio.h>
FILE *stderr;
__attribute__((constructor)) static void open_stderr(void) { stderr = fdopen(2, "w"); }
const char *mad_newer(void) { return "newer"; }
"""
#: A program that calls the newer library's extra function, and prints what that returns.
NEWER_TOOL = "int puts(const char *); const char *mad_newer(void); int main(void) { puts(mad_newer()); }"


def newer_c_library(file: Path, node: str = "IBMAD_1.9") -> Path:
    """Links the distribution's own code again, with one more function in the version node `node`."""
    nodes = exported(distribution()) | {"mad_newer": node}
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w") as script:
        for version in sorted(set(nodes.values())):
            names = "".join(f"{name}; " for name in nodes if nodes[name] == version)
            print(f"{version} {{ global: {names} local: *; }};", file=script, flush=True)
        run(
            "cc", "-shared", "-fPIC", "-o", file, f"-Wl,-soname,libibmad.so.5,--version-script={script.name}",
            "-xc", "-", "-Wl,-Bsymbolic,--whole-archive,-l:libibmad.a,--no-whole-archive", "-libumad", input=NEWER_CODE,
        )
    return file


def multiarch_folder() -> str:
    return f"usr/lib/{run('cc', '-print-multiarch').stdout.strip()}"


def put(source: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, file)


def put_newer_library(tree: Path, libdir: str, node: str = "IBMAD_1.9") -> Path:
    library = newer_c_library(tree / libdir / "libibmad.so.5.9.99.0", node)
    library.with_name("libibmad.so.5").symlink_to(library.name)
    return library


def put_newer_tool(tree: Path, library: Path) -> None:
    (tree / "usr/bin").mkdir(parents=True)
    run("cc", "-o", tree / "usr/bin/newer-tool", "-xc", "-", "-xnone", library, input=NEWER_TOOL)


def put_files_of_0_2_0(tree: Path, library: str) -> None:
    """That release had the check and both manual pages in the library's package."""
    put(OURS.path, tree / library)
    put(PREFIX / "bin/ibmad-check", tree / "usr/bin/ibmad-check")
    for page in ("man1/ibmad-check.1", "man7/libibmad.7"):
        put(PREFIX / "share/man" / page, tree / "usr/share/man" / page)
        run("gzip", tree / "usr/share/man" / page)


def build_deb(tree: Path, fields: str, **scripts: str) -> Path:
    """Packs the files in `tree`, with these control fields and maintainer scripts."""
    (tree / "DEBIAN").mkdir()
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    common = f"Architecture: {architecture}\nMaintainer: Tests <tests@example.org>\nDescription: a stand-in\n"
    (tree / "DEBIAN/control").write_text(f"{fields}\n{common}")
    for name, script in scripts.items():
        (tree / "DEBIAN" / name).write_text(f"#!/bin/sh -e\n{script}\n")
        (tree / "DEBIAN" / name).chmod(0o755)
    run("dpkg-deb", "--build", tree)
    return tree.with_name(f"{tree.name}.deb")


def build_rpm(tree: Path, name: str, version: str, sections: str = "") -> Path:
    """Packs the files in `tree`. As in a real package, those under /etc are marked as configuration."""
    files = run("find", tree, "!", "-type", "d", "-printf", r"/%P\n").stdout
    spec = tree.with_name(f"{tree.name}.spec")
    spec.write_text(
        f"Name: {name}\nVersion: {version}\nRelease: 1\nSummary: A stand-in\nLicense: MIT\nAutoReqProv: no\n"
        f"%description\n%install\ncp -a {tree}/. %{{buildroot}}\n{sections}\n"
        f"%files\n{re.sub('(?m)^/etc', '%config /etc', files)}"
    )
    settings = [f"_topdir {tree}.build", "__spec_install_post %{nil}", "_build_id_links none"]
    run("rpmbuild", "-bb", *(f"--define={setting}" for setting in settings), spec)
    return next(Path(f"{tree}.build").rglob("*.rpm"))


def newer_debs(folder: Path, node: str = "IBMAD_1.9") -> list[Path]:
    """The tool runs in its own postinst, as a service would. Provides keeps the installed libibmad-dev content."""
    installed = run("dpkg-query", "--show", "--showformat=${Version}", "libibmad5").stdout
    put_newer_tool(folder / "tool", put_newer_library(folder / "library", multiarch_folder(), node))
    fields = f"Package: libibmad5\nVersion: 99\nMulti-Arch: same\nProvides: libibmad5 (= {installed})"
    return [
        build_deb(folder / "library", fields),
        build_deb(folder / "tool", "Package: newer-tool\nVersion: 99\nDepends: libibmad5 (>= 99)", postinst="newer-tool"),
    ]


def newer_rpm(folder: Path) -> Path:
    """The library is in the folder where an RPM system has it."""
    libdir = run("rpm", "--eval", "%{_libdir}").stdout.strip().lstrip("/")
    put_newer_tool(folder / "newer", put_newer_library(folder / "newer", libdir))
    return build_rpm(folder / "newer", "newer-diags", "99", "%post -p /sbin/ldconfig\n%postun -p /sbin/ldconfig")


def deb_of_0_2_0(folder: Path) -> Path:
    link = f"{multiarch_folder()}/libibmad.so.5"
    put_files_of_0_2_0(folder / "old", f"{link}.999")
    (folder / "old" / link).symlink_to("libibmad.so.5.999")
    divert = "dpkg-divert --package libibmad-rs5 --rename"
    return build_deb(
        folder / "old", "Package: libibmad-rs5\nVersion: 0.2.0",
        preinst=f"{divert} --add /{link}", postinst="ldconfig", postrm=f'[ "$1" != remove ] || {divert} --remove /{link}',
    )


def rpm_of_0_2_0(folder: Path) -> Path:
    libdir, architecture = run("rpm", "--eval", "%{_libdir} %{_arch}").stdout.split()
    put_files_of_0_2_0(folder / "old", f"{libdir.lstrip('/')}/libibmad-rs/libibmad.so.5")
    (folder / "old/etc/ld.so.conf.d").mkdir(parents=True)
    (folder / f"old/etc/ld.so.conf.d/libibmad-rs-{architecture}.conf").write_text(f"{libdir}/libibmad-rs\n")
    return build_rpm(folder / "old", "libibmad-rs", "0.2.0", "%post -p /sbin/ldconfig\n%postun -p /sbin/ldconfig")
