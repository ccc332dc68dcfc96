"""Every way to install the library, and the way back."""

import os
import re
import shutil
import tomllib

import pytest

from beds import debian
from beds.libraries import C_FLAGS, OURS, ROOT, WORK, exported, run

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
# A user's make, which is not called by ours.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS", "CARGO_TARGET"))}


def make(folder, *arguments, **settings):
    return run("make", "-C", folder, *arguments, env=ENVIRONMENT | settings, timeout=1800)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    make(ROOT, "deb", "rpm", CARGO_TARGET_DIR=str(build))
    yield build / "dist"
    shutil.rmtree(build)


def install_use_and_uninstall(source, scratch, fabric, **settings):
    prefix, built = scratch / "prefix", scratch / "example"
    (prefix / "share/man/man3").mkdir(parents=True)
    (prefix / "share/man/man3/other.3").touch()
    make(source, "install", f"prefix={prefix}", CARGO_TARGET_DIR=str(scratch / "build"), **settings)
    assert not (source / "target").exists()

    page = run("man", "-M", prefix / "share/man", "7", "libibmad", env={"PATH": "/usr/bin", "LC_ALL": "C"}).stdout
    flags = run("pkg-config", "--cflags", "--libs", "libibmad >= 5.5.65.0", env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).stdout
    example = re.search("^EXAMPLES(.*)^SEE ALSO", page, re.S | re.M)[1]
    run("cc", *C_FLAGS, "-o", built, "-xc", "-", *flags.split(), input=example, cwd=scratch)
    loader = {"LD_LIBRARY_PATH": str(prefix / "lib")}
    assert f"=> {prefix}/lib/libibmad.so.5 " in run("/usr/bin/ldd", built, env=loader).stdout
    assert run(built, env=fabric.settings(2, {**loader, "LD_PRELOAD": str(fabric.preload[0])}), cwd=fabric.folder).stdout == "Host2\n"

    make(source, "uninstall", f"prefix={prefix}")
    assert run("find", prefix, "!", "-type", "d", "-printf", "%f").stdout == "other.3"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this tree is no git repository")
def test_from_a_fresh_clone(tmp_path, fabric):
    run("git", "clone", f"file://{ROOT}", tmp_path / "clone")
    install_use_and_uninstall(tmp_path / "clone", tmp_path, fabric)


def test_from_the_archive_offline(packages, tmp_path, fabric):
    run("tar", "-C", tmp_path, "-xf", packages / f"libibmad-rs-{VERSION}.tar.gz")
    source = tmp_path / f"libibmad-rs-{VERSION}"
    if (ROOT / ".git").exists():
        assert [name for name in run("git", "-C", ROOT, "ls-files").stdout.split() if not (source / name).exists()] == []
    install_use_and_uninstall(source, tmp_path, fabric, CARGO_HOME=str(tmp_path / "no-crates"), CARGO_NET_OFFLINE="true")


@pytest.mark.parametrize("prefix, absolute", [("/R&D | x", "/R&D | x"), ("near", f"{ROOT}/near")])
def test_any_prefix_reaches_the_pkg_config_file(tmp_path, prefix, absolute):
    make(ROOT, "install", f"prefix={prefix}", f"DESTDIR={tmp_path}/", CARGO_TARGET_DIR=str(WORK.parent))
    assert f"\nlibdir={absolute}/lib\n" in (tmp_path / prefix.lstrip("/") / "lib/pkgconfig/libibmad.pc").read_text()


def test_the_rpm_provides_the_soname_and_its_version_nodes(packages, tmp_path):
    package, = packages.glob(f"*/libibmad-rs-{VERSION}-*.rpm")
    provided = run("rpm", "--dbpath", tmp_path, "-qp", "--provides", package).stdout
    assert set(re.findall(r"^libibmad.so.5\((.*?)\)", provided, re.M)) == {"", *exported(OURS).values()}


def test_lintian_finds_no_errors(packages):
    changes, = packages.glob(f"libibmad-rs_{VERSION}_*.changes")
    assert not re.findall(r"^[EO]: .*", run("lintian", "--show-overrides", "--fail-on", "error", changes).stdout, re.M)


class System:
    """A clean Debian with the diagnostics and the C library's development files."""

    def __init__(self, root, fabric):
        self.root, self.fabric = root, fabric
        debian.bootstrap(root, ["infiniband-diags", "libibmad-dev", "libumad2sim0"])

    def shell(self, script):
        settings = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
        return run("chroot", self.root, "sh", "-ec", script, env=settings).stdout

    def files(self):
        return self.shell("dpkg --get-selections; dpkg --verify; dpkg-divert --list; find /usr -name '*mad*' -printf '%p %l\n' | sort")

    def has_tools_on_ours(self):
        """Asks the loader, with no variable set, and a query of the fabric, which only ours records."""
        loaded = self.root / self.shell("realpath $(ldd /usr/sbin/smpquery | grep -o '/.*libibmad.so.5')").strip().lstrip("/")
        is_ours = b"LIBIBMAD_CAPTURE" in loaded.read_bytes()
        settings = self.fabric.settings(2, {"LD_PRELOAD": str(self.fabric.preload[0]), "LIBIBMAD_CAPTURE": "capture"})
        shown = self.shell("cd $(mktemp -d); " + " ".join(map("=".join, settings.items())) + " smpquery -D nodedesc 0,1; ls")
        assert "Leaf1" in shown and ("capture" in shown) == is_ours
        return is_ours


@pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="debootstrap and chroot need root")
def test_in_a_clean_debian(packages, tmp_path, fabric):
    system = System(tmp_path / "root", fabric)
    before = system.files()
    assert not system.has_tools_on_ours()

    for package in packages.glob("libibmad-rs*.deb"):
        shutil.copy(package, system.root / "tmp")
    install = "apt-get install -y --no-remove --reinstall /tmp/libibmad-rs5_*.deb /tmp/libibmad-rs-dev_*.deb"
    reinstall = "cd /var/cache/apt/archives; dpkg -i libibmad*.deb libibumad*.deb libibnetdisc*.deb infiniband-diags*.deb"
    for step in (install, "ldconfig", reinstall, "ldconfig", install):
        system.shell(step)
        assert system.has_tools_on_ours(), step
        assert (system.root / "usr/include/infiniband/mad.h").read_text() == (ROOT / "include/infiniband/mad.h").read_text()

    system.shell("apt-get remove -y libibmad-rs5")
    assert not system.has_tools_on_ours()
    system.shell("dpkg --purge libibmad-rs5 libibmad-rs-dev")
    assert system.files() == before
    shutil.rmtree(system.root)
