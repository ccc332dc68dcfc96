"""Every way to install the library, and the way back."""

import os
import re
import shutil
import tomllib

import pytest

from beds import debian, stand_ins
from beds.elf import build_id, hardening, with_stack_protector
from beds.libraries import C_FLAGS, OURS, PREFIX, ROOT, WORK, Library, distribution, exported, run, scenarios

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


def unpack_debs(packages, folder):
    for package in packages.glob("*.deb"):
        run("dpkg-deb", "-x", package, folder)


def unpack_rpms(packages, folder):
    for package in packages.glob("*/*.rpm"):
        run("sh", "-ec", 'rpm2archive -n - <"$0" | tar -x', package, cwd=folder)


@pytest.fixture(scope="module", params=[unpack_debs, unpack_rpms], ids=["deb", "rpm"])
def files(request, packages, tmp_path_factory):
    """All the packages of one format, unpacked."""
    folder = tmp_path_factory.mktemp("files")
    request.param(packages, folder)
    return folder


def library_in(folder):
    library, = {path.resolve() for path in folder.glob("usr/lib*/**/libibmad-rs*/libibmad.so.5")}
    return library


def debug_file(files, binary):
    identity = build_id(binary)
    return files / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"


def deb(packages, name):
    return next(packages.glob(f"{name}_{VERSION}_*.deb"))


def rpm(packages, name):
    return next(packages.glob(f"*/{name}-{VERSION}-*.rpm"))


def install_use_and_uninstall(source, scratch, fabric, **settings):
    prefix, built = scratch / "prefix", scratch / "example"
    (prefix / "share/man/man3").mkdir(parents=True)
    (prefix / "share/man/man3/other.3").touch()
    make(source, "install", f"prefix={prefix}", **settings)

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
    install_use_and_uninstall(tmp_path / "clone", tmp_path, fabric, CARGO_TARGET_DIR=str(tmp_path / "build"), WITH_EXPORTER="no")
    assert not (tmp_path / "clone/target").exists()
    if run("git", "-C", ROOT, "status", "--porcelain").stdout:
        pytest.skip("the clone works, but its bytes are not compared with those of a tree that has changes")
    for built, staged in [("libibmad.so", "lib/libibmad.so.5"), ("static/libibmad.a", "lib/libibmad.a"), ("ibmad-check", "bin/ibmad-check")]:
        run("cmp", tmp_path / "build/release" / built, PREFIX / staged)


def test_from_the_archive_offline_and_with_the_same_bytes(packages, tmp_path, fabric):
    run("tar", "-C", tmp_path, "-xf", packages / f"libibmad-rs-{VERSION}.tar.gz")
    source = tmp_path / f"libibmad-rs-{VERSION}"
    if (ROOT / ".git").exists():
        assert [name for name in run("git", "-C", ROOT, "ls-files").stdout.split() if not (source / name).exists()] == []
    offline = {"CARGO_HOME": str(tmp_path / "no-crates"), "CARGO_NET_OFFLINE": "true"}
    # The exporter takes long to build, so test_two_builds_give_the_same_exporter compares the two that exist.
    profiles = "-Ppkg.libibmad-rs.rustup,pkg.libibmad-rs.noexporter"
    run("dpkg-buildpackage", "--build=binary", "--no-sign", profiles, cwd=source, env=ENVIRONMENT | offline, timeout=1800)
    first = [package for package in packages.glob("*.deb") if "exporter" not in package.name]
    assert len(first) == 5
    for package in first:
        run("cmp", package, tmp_path / package.name)
    install_use_and_uninstall(source, tmp_path, fabric, **offline, WITH_EXPORTER="no")


def test_two_builds_give_the_same_exporter(packages, tmp_path):
    """The deb and the RPM are built in different folders. Only the way that each is stripped differs."""
    for unpack in (unpack_debs, unpack_rpms):
        folder = tmp_path / unpack.__name__
        folder.mkdir()
        unpack(packages, folder)
        run("objcopy", "-Obinary", "-j.text", "-j.rodata", "-j.data*", folder / "usr/bin/ibmad-exporter", folder / "code")
    assert (tmp_path / "unpack_debs/code").stat().st_size > 100_000
    run("cmp", tmp_path / "unpack_debs/code", tmp_path / "unpack_rpms/code")


@pytest.mark.parametrize("prefix, absolute", [("/R&D | x", "/R&D | x"), ("near", f"{ROOT}/near")])
def test_any_prefix_reaches_the_pkg_config_file(tmp_path, prefix, absolute):
    make(ROOT, "install", f"prefix={prefix}", f"DESTDIR={tmp_path}/", CARGO_TARGET_DIR=str(WORK.parent), WITH_EXPORTER="no")
    assert f"\nlibdir={absolute}/lib\n" in (tmp_path / prefix.lstrip("/") / "lib/pkgconfig/libibmad.pc").read_text()


def test_the_rpm_provides_the_soname_and_its_version_nodes(packages, tmp_path):
    package, = packages.glob(f"*/libibmad-rs-{VERSION}-*.rpm")
    provided = run("rpm", "--dbpath", tmp_path, "-qp", "--provides", package).stdout
    assert set(re.findall(r"^libibmad.so.5\((.*?)\)", provided, re.M)) == {"", *exported(OURS).values()}
    assert "libibmad" not in run("rpm", "--dbpath", tmp_path, "-qp", "--provides", rpm(packages, "ibmad-check")).stdout


def test_the_librarys_package_can_be_installed_for_several_architectures_and_sonames(packages):
    package = deb(packages, "libibmad-rs5")
    assert run("dpkg-deb", "--field", package, "Multi-Arch").stdout == "same\n"
    paths = {line.split()[5] for line in run("dpkg-deb", "--contents", package).stdout.splitlines() if line[0] != "d"}
    libdir = f"./{stand_ins.multiarch_folder()}"
    assert {path for path in paths if not path.startswith("./usr/share/doc/libibmad-rs5/")} == {
        f"{libdir}/libibmad.so.5", f"{libdir}/libibmad-rs5/libibmad.so.5"}


def test_the_checks_copy_is_the_library_of_the_swap(files):
    copy, = files.glob("usr/lib*/**/ibmad-check/libibmad.so.5")
    run("cmp", copy, library_in(files))


def test_the_hardening_is_that_of_debians_library(files):
    theirs = hardening(distribution().path)
    assert theirs >= {"stack protector", "immediate binding", "build id"}
    assert hardening(library_in(files)) >= theirs
    assert hardening(files / "usr/bin/ibmad-check") >= theirs
    assert hardening(files / "usr/bin/ibmad-exporter") >= theirs


def test_the_stack_protector_covers_every_crate(files):
    library = library_in(files)
    assert with_stack_protector(library, debug_file(files, library)) >= {"ibmad", "ibmad_engine", "parking_lot_core"}
    exporter = files / "usr/bin/ibmad-exporter"
    assert with_stack_protector(exporter, debug_file(files, exporter)) >= {"ibmad_exporter", "ibmad", "ibmad_engine"}


def test_the_debug_symbols_are_detached_and_found_by_build_id(files):
    for binary, function, source in [(library_in(files), "madx_queue_open", r"src/madx/.*\.rs"), (files / "usr/bin/ibmad-check", "main", r"main\.c")]:
        assert not re.search(r" \.(debug_info|symtab) ", run("readelf", "--wide", "--sections", binary).stdout)
        detached = debug_file(files, binary)
        address = re.search(rf"^(\w+) T {function}$", run("nm", detached).stdout, re.M)[1]
        assert re.search(rf"{source}:\d+", run("addr2line", "--inlines", "-e", detached, address).stdout)


def test_the_packaged_library_passes_the_scenarios(files):
    """It is built with other flags than the one that the other tests use."""
    packaged = Library("packaged", library_in(files), OURS.include)
    assert exported(packaged) == exported(OURS)
    for source in ("ports.c", "queue.c", "tables.c"):
        assert {packaged.run_on_fake(source, name).stdout for name in scenarios(source)} == {"passed\n"}
    assert packaged.run_on_fake("leaving.c", "pma_query_via", "cancel", "reader").stdout == "passed\n"


@pytest.mark.parametrize("package, crate", [("libibmad-rs", "libibmad"), ("ibmad-check", "libibmad"), ("ibmad-exporter", "ibmad-exporter")])
def test_every_linked_crate_has_its_licence_in_the_packages(files, package, crate):
    licences, = {path.resolve() for path in files.glob(f"usr/share/*/{package}*/licences")}
    tree = run("cargo", "tree", "--package", crate, "--edges=normal,no-proc-macro", "--prefix=none", cwd=ROOT).stdout
    # Cargo shows the path after a crate of the workspace.
    crates = {f"{name}-{version}" for name, version in re.findall(r"^([\w-]+) v(\S+)$", tree, re.M)}
    assert len(crates) > 5 and {folder.name for folder in licences.iterdir()} == crates | {"rust-std"}
    for folder in licences.iterdir():
        assert re.search("Permission is (hereby )?granted", run("zcat", "--force", *folder.iterdir()).stdout), folder.name


@pytest.mark.parametrize(
    "licence, is_allowed",
    [
        ("MIT/Apache-2.0", True), ("(MIT OR Apache-2.0) AND Unicode-3.0", True), ("Apache-2.0 WITH LLVM-exception OR MIT", True),
        ("GPL-3.0-only", False), ("Apache-2.0", False), ("MIT AND GPL-2.0-only", False), ("MIT-0", False), ("", False),
    ],
)
def test_the_licence_check(tmp_path, licence, is_allowed):
    for name, rest in [("top", 'dependencies.linked.path = "../linked"'), ("linked", f'package.license = "{licence}"')]:
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "src/lib.rs").touch()
        (tmp_path / name / "Cargo.toml").write_text(f'package.name = "{name}"\n{rest}\n')
    run("cargo", "generate-lockfile", "--offline", cwd=tmp_path / "top")
    done = run(ROOT / "scripts/licences.sh", cwd=tmp_path / "top", check=False)
    assert (done.returncode, f"linked v0.0.0 is under '{licence}'" in done.stderr) == (0 if is_allowed else 1, not is_allowed)


def test_lintian_finds_no_errors(packages):
    changes, = packages.glob(f"libibmad-rs_{VERSION}_*.changes")
    assert not re.findall(r"^[EO]: .*", run("lintian", "--show-overrides", "--fail-on", "error", changes).stdout, re.M)


class System:
    """A clean Debian with the diagnostics and the C library's development files."""

    def __init__(self, root, fabric):
        self.root, self.fabric = root, fabric

    def shell(self, script, has_proc=False):
        settings = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
        mounts = ["unshare", f"--mount-proc={self.root}/proc"] if has_proc else []
        return run(*mounts, "chroot", self.root, "sh", "-ec", script, env=settings).stdout

    def on_fabric(self, command):
        settings = self.fabric.settings(2, {"LD_PRELOAD": str(self.fabric.preload[0])})
        return f"cd $(mktemp -d); {' '.join(map('='.join, settings.items()))} {command}"

    def files(self):
        return self.shell("dpkg --get-selections; dpkg --verify; dpkg-divert --list; find /etc /usr -name '*mad*' -printf '%p %l\n' | sort")

    def apt_install(self, *packages, status=0):
        """Returns all that apt printed."""
        names = " ".join(f"/tmp/{os.path.basename(shutil.copy(package, self.root / 'tmp'))}" for package in packages)
        options = "-y --no-remove --reinstall --allow-downgrades"
        output = self.shell(f"apt-get install {options} {names} 2>&1 && echo status 0 || echo status $?")
        assert output.endswith(f"status {status}\n"), output
        return output

    def reinstall_the_c_library(self):
        self.shell("cd /var/cache/apt/archives; dpkg -i libibmad*.deb libibumad*.deb libibnetdisc*.deb infiniband-diags*.deb")

    def rpm(self, *arguments, **options):
        """The other files are Debian's, of which rpm knows nothing. So the loader judges the dependencies."""
        return run("rpm", "--root", self.root, "--dbpath", "/var/lib/rpm", "--nodeps", *arguments, **options)

    def has_tools_on_ours(self):
        """Asks the loader, with no variable set, and a query of the fabric, which only ours records."""
        loaded = self.root / self.shell("realpath $(ldd /usr/sbin/smpquery | grep -o '/.*libibmad.so.5')").strip().lstrip("/")
        is_ours = b"LIBIBMAD_CAPTURE" in loaded.read_bytes()
        shown = self.shell(self.on_fabric("LIBIBMAD_CAPTURE=capture smpquery -D nodedesc 0,1; ls"))
        assert "Leaf1" in shown and ("capture" in shown) == is_ours
        return is_ours

    def assert_has_the_check(self):
        assert list(self.root.glob("usr/share/man/man1/ibmad-check.1*"))
        check = self.on_fabric("ibmad-check")
        assert re.search("is /proc mounted.*^status 2$", self.shell(f"{check} 2>&1 || echo status $?"), re.S | re.M)
        report = self.shell(check, has_proc=True)
        assert "the libraries agree" in report and f"(version {VERSION})" in report and distribution().path.name in report

    def assert_has_the_exporter(self, options_file):
        """The service's command must exist and keep to loopback, and the program must read the fabric."""
        unit = self.shell("cat /usr/lib/systemd/system/ibmad-exporter.service")
        assert f"\nEnvironmentFile=-{options_file}\n" in unit and "\nCapabilityBoundingSet=\n" in unit
        assert self.shell(f". {options_file}; echo $ARGS") == "--listen 127.0.0.1:19315\n"
        program = re.search(r'^ExecStart="(.*)" \$ARGS$', unit, re.M)[1]
        assert "libibmad" not in self.shell(f"ldd {program}")
        assert re.search(r'^infiniband_link_up{.*node="Leaf1".*} 1$', self.shell(self.on_fabric(program)), re.M)
        self.shell("ls /usr/share/ibmad-exporter/alerts.yml /usr/share/man/man1/ibmad-exporter.1*")

    def dependency_of(self, function):
        """What dpkg-shlibdeps gives a program that calls it."""
        source = f"void {function}(void); int main(void) {{ {function}(); }}"
        run("cc", "-o", self.root / "tmp/program", "-xc", "-", f"-L{PREFIX}/lib", "-libmad", input=source)
        found = self.shell("cd $(mktemp -d); mkdir debian; touch debian/control; dpkg-shlibdeps -O /tmp/program")
        return {choice for choice in found.strip().partition("=")[2].split(", ") if "libibmad" in choice}


@pytest.fixture(scope="module")
def clean_root(tmp_path_factory):
    if os.geteuid() != 0 and not os.environ.get("CI"):
        pytest.skip("debootstrap and chroot need root")
    folder = tmp_path_factory.mktemp("roots")
    debian.bootstrap(folder / "clean", ["infiniband-diags", "libibmad-dev", "libumad2sim0", "dpkg-dev"])
    yield folder / "clean"
    shutil.rmtree(folder)


@pytest.fixture
def system(clean_root, fabric):
    """A copy of the clean root. Each test must leave it as it was, and after one that does not, it is copied anew."""
    system = System(clean_root.with_name("copy"), fabric)
    if not system.root.exists():
        run("cp", "-a", clean_root, system.root)
    before = system.files()
    yield system
    try:
        assert not system.has_tools_on_ours()
        assert system.files() == before
    except AssertionError:
        shutil.rmtree(system.root)
        raise


def test_in_a_clean_debian(packages, system):
    assert not system.has_tools_on_ours()

    def install():
        system.apt_install(*(deb(packages, name) for name in ("libibmad-rs5", "libibmad-rs-dev", "ibmad-check")))

    for step in (install, system.reinstall_the_c_library, install):
        step()
        assert system.has_tools_on_ours(), step
        system.shell("ldconfig")
        assert system.has_tools_on_ours(), step
        assert (system.root / "usr/include/infiniband/mad.h").read_text() == (ROOT / "include/infiniband/mad.h").read_text()
        assert " madx_version\n" in system.shell("nm /usr/lib/*/libibmad.a")

    system.assert_has_the_check()
    assert system.dependency_of("mad_get_field") == {"libibmad5 | libibmad-rs5"}
    assert system.dependency_of("mad_rpc_open_port2") == {"libibmad5 | libibmad-rs5", "libibmad5 (>= 56) | libibmad-rs5"}
    for node, release in [("MADX_1.0", "0.1.0"), ("MADX_1.1", "0.2.0"), ("MADX_1.2", "0.3.0")]:
        function = next(name for name, its_node in exported(OURS).items() if its_node == node)
        assert f"libibmad-rs5 (>= {release})" in system.dependency_of(function)

    system.shell("apt-get remove -y libibmad-rs5")
    assert not system.has_tools_on_ours()
    system.shell("dpkg --purge libibmad-rs5 libibmad-rs-dev ibmad-check")


def test_the_check_alone_swaps_nothing(packages, system):
    system.apt_install(deb(packages, "ibmad-check"))
    assert not system.has_tools_on_ours()
    system.assert_has_the_check()
    system.shell("dpkg --purge ibmad-check")

    system.rpm("--install", rpm(packages, "ibmad-check"))
    system.shell("ldconfig")
    assert not system.has_tools_on_ours()
    system.assert_has_the_check()
    system.rpm("--erase", "ibmad-check")


def test_the_exporters_deb_needs_no_libibmad_and_keeps_the_options(packages, system):
    package = deb(packages, "ibmad-exporter")
    assert "libibmad" not in run("dpkg-deb", "--field", package, "Depends").stdout
    system.apt_install(package)
    assert not system.has_tools_on_ours()
    system.assert_has_the_exporter("/etc/default/ibmad-exporter")
    assert (system.root / "etc/systemd/system/multi-user.target.wants/ibmad-exporter.service").is_symlink()
    system.shell("echo ARGS=mine > /etc/default/ibmad-exporter")
    system.apt_install(package)
    assert system.shell("cat /etc/default/ibmad-exporter; dpkg --purge ibmad-exporter >&2") == "ARGS=mine\n"


def test_the_exporters_rpm_needs_no_libibmad_and_keeps_the_options(packages, system):
    package = rpm(packages, "ibmad-exporter")
    assert "libibmad" not in run("rpm", "--query", "--requires", "--package", package).stdout
    system.rpm("--install", package)
    system.assert_has_the_exporter("/etc/sysconfig/ibmad-exporter")
    system.shell("echo ARGS=mine > /etc/sysconfig/ibmad-exporter")
    system.rpm("--reinstall", package)
    assert system.shell("cat /etc/sysconfig/ibmad-exporter") == "ARGS=mine\n"
    system.rpm("--erase", "ibmad-exporter")
    system.shell("rm /etc/sysconfig/ibmad-exporter.rpmsave")


@pytest.mark.parametrize("node", ["IBMAD_1.9", "IBMAD_1.3"], ids=["new_node", "new_symbol"])
def test_the_deb_is_refused_over_a_newer_c_library(packages, system, tmp_path, node):
    system.apt_install(*stand_ins.newer_debs(tmp_path, node))
    output = system.apt_install(deb(packages, "libibmad-rs5"), status=100)
    assert re.search(rf"lacks what \S+/libibmad.so.5.9.99.0 has:.* symbol mad_newer@{node}\s.*would not start", output, re.S)
    assert system.shell("newer-tool; dpkg-divert --list '*mad*'") == "newer\n"
    assert not system.has_tools_on_ours()
    system.shell("dpkg --purge newer-tool libibmad-rs5")
    system.reinstall_the_c_library()


def test_the_deb_steps_aside_for_a_newer_c_library(packages, system, tmp_path):
    ours = [deb(packages, "libibmad-rs5"), deb(packages, "libibmad-rs-dev")]
    system.apt_install(*ours)
    assert re.search("version node IBMAD_1.9.*steps aside", system.apt_install(*stand_ins.newer_debs(tmp_path)), re.S)
    # The last two steps are the halves of an upgrade to a release of ours that still lacks the node.
    for step in ("true", "ldconfig", f"dpkg --unpack /tmp/{ours[0].name}", "dpkg --configure --pending"):
        system.shell(step)
        assert system.shell("newer-tool") == "newer\n" and not system.has_tools_on_ours(), step

    system.shell("dpkg --purge newer-tool")
    system.reinstall_the_c_library()
    assert system.has_tools_on_ours()

    system.apt_install(tmp_path / "library.deb", tmp_path / "tool.deb")
    system.shell("dpkg --purge libibmad-rs-dev libibmad-rs5")
    assert system.shell("newer-tool") == "newer\n"
    system.shell("dpkg --purge newer-tool")
    system.reinstall_the_c_library()


def test_the_deb_steps_aside_for_a_vendors_library_in_another_folder(packages, system, tmp_path):
    system.apt_install(deb(packages, "libibmad-rs5"), deb(packages, "libibmad-rs-dev"))
    system.shell("dpkg --purge --force-depends libibmad5")
    stand_ins.put_newer_tool(tmp_path / "vendor", stand_ins.put_newer_library(tmp_path / "vendor", "usr/lib"))
    shutil.copy(stand_ins.build_deb(tmp_path / "vendor", "Package: vendor\nVersion: 1"), system.root / "tmp")
    system.shell("dpkg -i /tmp/vendor.deb")
    assert system.shell("newer-tool") == "newer\n"
    system.shell("dpkg --purge vendor")
    assert system.has_tools_on_ours()
    system.shell("dpkg --purge libibmad-rs-dev libibmad-rs5")
    system.reinstall_the_c_library()


def test_the_upgrade_from_the_deb_of_0_2_0(packages, system, tmp_path):
    old, new = stand_ins.deb_of_0_2_0(tmp_path), [deb(packages, "ibmad-check"), deb(packages, "libibmad-rs5")]
    system.apt_install(old)
    system.apt_install(*new)
    assert system.has_tools_on_ours()
    system.assert_has_the_check()

    # That release has no guard, so it breaks a newer tool. The upgrade must repair that.
    system.shell("dpkg --purge ibmad-check")
    newer_library, newer_tool = stand_ins.newer_debs(tmp_path)
    system.apt_install(old, newer_library)
    assert "version `IBMAD_1.9' not found" in system.apt_install(newer_tool, status=100)
    system.shell(f"dpkg -i /tmp/{new[1].name}; dpkg --configure --pending")
    assert system.shell("newer-tool") == "newer\n"
    system.shell("dpkg --purge newer-tool libibmad-rs5")
    system.reinstall_the_c_library()


def test_the_rpms_in_a_scratch_root(packages, system):
    names = ["libibmad-rs", "libibmad-rs-devel", "ibmad-check"]
    assert system.rpm("--install", *(rpm(packages, name) for name in names)).stderr.count("scriptlet") == 0
    system.rpm("--verify", *names)
    required = run("rpm", "--query", "--requires", "--package", rpm(packages, names[0])).stdout
    needed = {line.partition("(")[0] for line in required.splitlines()}
    assert {name for name in needed if ".so" in name and not name.startswith("ld")} == {"libc.so.6", "libibumad.so.3"}
    assert system.has_tools_on_ours()
    system.assert_has_the_check()

    found, = system.root.glob("usr/lib*/pkgconfig/libibmad-rs.pc")
    flags = run("pkg-config", "--cflags", "--libs", found, env={"PKG_CONFIG_SYSROOT_DIR": str(system.root)}).stdout.split()
    assert all(flag[2:].startswith(str(system.root)) for flag in flags if flag != "-libmad")
    source = "#include <infiniband/madx.h>\nint main(void) { puts(madx_version()); }"
    run("cc", "-o", system.root / "tmp/program", "-xc", "-", *flags, input=source)
    assert system.shell("/tmp/program") == f"{VERSION}\n"

    system.rpm("--erase", *names)


def test_the_rpm_never_hides_a_newer_c_library(packages, system, tmp_path):
    # Debian's loader must search the RPMs' folder, after ours and before its own.
    search_path = system.root / "etc/ld.so.conf.d/rpm.conf"
    search_path.write_text(run("rpm", "--eval", "%{_libdir}").stdout)
    ours, newer = rpm(packages, "libibmad-rs"), stand_ins.newer_rpm(tmp_path)

    system.rpm("--install", newer)
    refused = system.rpm("--install", ours, check=False)
    assert refused.returncode and re.search("version node IBMAD_1.9.*would not start", refused.stderr, re.S)
    assert system.shell("newer-tool") == "newer\n" and not list(system.root.glob("usr/lib*/libibmad-rs"))
    system.rpm("--erase", "newer-diags")

    system.rpm("--install", ours)
    assert system.has_tools_on_ours()
    assert re.search("version node IBMAD_1.9.*steps aside", system.rpm("--install", newer).stderr, re.S)
    assert system.shell("newer-tool") == "newer\n"
    system.rpm("--reinstall", ours)
    assert system.shell("newer-tool") == "newer\n" and not system.has_tools_on_ours()
    system.rpm("--erase", "newer-diags")
    assert system.has_tools_on_ours()

    search_path.unlink()
    system.rpm("--erase", "libibmad-rs")


def test_the_upgrade_from_the_rpm_of_0_2_0(packages, system, tmp_path):
    system.rpm("--install", stand_ins.rpm_of_0_2_0(tmp_path))
    system.rpm("--upgrade", rpm(packages, "libibmad-rs"), rpm(packages, "ibmad-check"))
    assert system.has_tools_on_ours()
    system.assert_has_the_check()
    system.rpm("--erase", "libibmad-rs", "ibmad-check")
