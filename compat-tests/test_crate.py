"""The ibmad crate as programs use it. Discovery has a file of its own."""

import os
import re
import shutil
import sys

import pytest

from beds.fabric import simulated_fabric
from beds.kernels import debian_12
from beds.libraries import ROOT, WORK, distribution, run
from beds.rust import CARGO, Found, rust_example
from beds.subnet import subnet

sys.path.append(str(ROOT / "benches"))
from fake_fabric import FatTree  # noqa: E402

LINKS = ROOT / "examples/links.rs"


@pytest.fixture(scope="module")
def small_tree():
    with simulated_fabric() as fabric:
        yield fabric


def assert_lists_the_links(program, fabric):
    done = fabric.run(distribution(), program)
    assert len(set(done.stdout.splitlines())) == 10 and done.stderr == ""
    assert '"Host4" port 1 <-> "Leaf2" port 1: 4X SDR (could be 12X QDR)\n' in done.stdout


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A package with links.rs as its main.rs, which depends on a git repository of the working tree."""
    repository, package = WORK / "crate-repository", tmp_path_factory.mktemp("outside")
    shutil.rmtree(repository, ignore_errors=True)
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".git", "target", "vendor", "__pycache__"))
    # Cargo keeps a checkout of each commit that it has seen, so the same files must make the same commit.
    identity = {"NAME": "test", "EMAIL": "test@localhost", "DATE": "2000-01-01T00:00Z"}
    settings = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in identity.items()}
    for command in (["init"], ["add", "."], ["commit", "-m", "All files"]):
        run("git", *command, cwd=repository, env={"PATH": os.environ["PATH"], **settings})
    (package / "src").mkdir()
    shutil.copy(LINKS, package / "src/main.rs")
    # With our versions of the dependencies, no new release of theirs can fail the test.
    shutil.copy(ROOT / "Cargo.lock", package)
    manifest = f'[package]\nname = "outside"\nedition = "2024"\n[dependencies]\nibmad = {{ git = "file://{repository}" }}\n'
    (package / "Cargo.toml").write_text(manifest)
    plain = {name: value for name, value in os.environ.items() if name != "CARGO_TARGET_DIR"}
    run(CARGO, "build", cwd=package, env=plain, timeout=1800)
    return package


def test_a_program_outside_uses_it_by_a_git_url(outside, small_tree):
    program = outside / "target/debug/outside"
    assert_lists_the_links(program, small_tree)
    assert not re.search(r" (madx?_|ib_|smp_)", run("nm", "--defined-only", program).stdout)
    assert "libibmad" not in run("readelf", "--dynamic", program).stdout
    assert len(LINKS.read_text().splitlines()) <= 40


@pytest.mark.skipif(os.geteuid() != 0, reason="Debian 13's Rust runs in a chroot, which needs root")
def test_that_program_builds_with_the_oldest_rust(outside, small_tree):
    shares = os.environ | {"ROOT_SHARES": str(WORK / "crate-repository")}

    def in_debian_13(*words):
        return run(str(ROOT / "scripts/debian-root.sh"), WORK / "debian-13", *words, cwd=outside, env=shares, timeout=1800)

    in_debian_13("install", "gcc", "libc6-dev", "rustc", "cargo", "libibumad3")
    oldest = re.search(r'^rust-version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.M)[1]
    assert in_debian_13("run", "rustc", "--version").stdout.startswith(f"rustc {oldest}.")
    # That cargo lacks this machine's settings for reaching the registry. It still fetches ibmad by git.
    run(CARGO, "vendor", "--respect-source-config", cwd=outside)
    (outside / "home").mkdir()
    vendored = 'source.crates-io.replace-with = "vendored"\nsource.vendored.directory = "vendor"\n'
    (outside / "home/config.toml").write_text(vendored)
    in_debian_13("run", f"CARGO_HOME={outside}/home", "CARGO_TARGET_DIR=old", "cargo", "build")
    assert_lists_the_links(outside / "old/debug/outside", small_tree)


def on_fake(fabric, *arguments, **settings):
    done = run(rust_example("crate_user"), *arguments, env=fabric.environment() | settings)
    assert done.stderr == ""
    return done.stdout.splitlines()


@pytest.mark.parametrize("adapter", ["", "split"])
def test_each_request_of_a_queue_ends_once_and_says_why(adapter):
    asked = "Get of the performance agent's ClassPortInfo at LID 24"
    assert on_fake(FatTree(hosts=24, hung=1, adapter=adapter), "queue", 24) == [
        f"{asked}: no answer",
        *[f"{asked}: not sent, as the node has just been silent"] * 2,
        "Get of attribute 0x0077 in class 0x04 with modifier 3 at LID 2: refused with status 0x000c"
        " (unsupported attribute for this method)",
        "passed",
    ]


def test_a_panic_leaves_the_port_usable():
    assert on_fake(FatTree(delay_us=100), "panics") == ["[None, Some(200), None, Some(200)] None 200", "passed"]


@pytest.mark.parametrize("adapter", ["", "split", "virtual"])
def test_counters_are_read_through_any_kind_of_adapter(adapter):
    fabric = FatTree(hosts=30, uplinks=2, adapter=adapter)
    assert on_fake(fabric, "name") == [f"fake0 1 {str(adapter != 'virtual').lower()}", "passed"]
    lines = on_fake(fabric, "counters")
    assert len(set(lines)) == fabric.linked_ports + 1 and '"switch31" port 5|1000000032005|64|0|false' in lines


def test_failures_name_the_cause_and_the_cure():
    assert on_fake(FatTree(hosts=2), "name", DEVICE="mlx5_9") == [
        "Device: cannot open a port of mlx5_9: no such device or port: choose a port of fake0"
    ]
    (line,) = on_fake(FatTree(hosts=2, adapter="virtual"), "description", "0,1")
    assert line.startswith("NoSubnetManagement: cannot send SMPs") and "choose the physical function" in line


@pytest.fixture(scope="module")
def net(subnet_on):
    """A subnet of its own, since a test unplugs an adapter. The names sort last, so that none becomes the default."""
    with subnet(subnet_on(debian_12()).guest, 2, 2, {"zib0": 2, "zib1": 3, "zvf0": 4, "zib2": 1}, "Crate") as running:
        yield running


def in_guest(net, device, *arguments, **settings):
    return net.guest.run(None, rust_example("crate_user"), *arguments, env={"DEVICE": device, **settings}).stdout


def test_a_virtual_function_gets_the_fabric_from_the_sa_with_a_grh(net):
    with net.recording("zvf0") as packets:
        found = Found.parse(in_guest(net, "zvf0", "fabric", "any"))
    assert (found.source, found.local, found.problems) == ("Sa", '"CrateHost4" port 1', [])
    assert found.ports == Found.parse(in_guest(net, "zib0", "fabric", "walk")).ports
    assert {packet.has_grh for packet in packets} == {True}


def test_the_sa_reads_single_ports_again(net):
    with net.guest.background(None, rust_example("crate_user"), "refresh", "sa", env={"DEVICE": "zvf0"}) as user:
        user.wait_for("ready")
        with net.recording("zvf0") as packets:
            user.tell("", "ready")
        assert user.output == "ready\nready\n" and {packet.attribute for packet in packets} == {0x11, 0x12}


def test_the_keys_and_the_partition_are_on_the_wire_and_a_stopped_counter_shows(net):
    net.console('PerformanceSet "CrateHost3"[1] PortCounters.SymbolErrorCounter=65535')
    with net.recording("zib0") as packets:
        lines = in_guest(net, "zib0", "counters", M_KEY=str(0x1234), PKEY_INDEX="1").splitlines()
    assert len(lines) == 12 + 1 and [line.split("|")[0] for line in lines if "65535|true" in line] == ['"CrateHost3" port 1']
    assert {packet.mad[24:32].hex() for packet in packets if packet.qp == 0} == {"0000000000001234"}
    assert {(packet.mgmt_class, packet.pkey, packet.has_grh) for packet in packets if packet.qp} == {
        (0x03, 0x8123, False), (0x04, 0x8123, False),
    }


def test_a_server_answers_refuses_and_drops(net):
    assert in_guest(net, "zib0", "serve", "zib1") == "passed\n"


def test_every_call_says_that_the_device_is_gone(net):
    with net.guest.background(None, rust_example("crate_user"), "lose-device", env={"DEVICE": "zib1"}) as user:
        user.wait_for("ready")
        net.unplug("zib1")
        user.tell("", "passed")
        assert user.output.count("Some(DeviceGone)") == 5, user.output
    net.replug("zib1")


def test_a_manager_that_has_ended_does_not_cost_the_long_timeouts_of_a_table(net):
    """Those would be 30 s, and the program would be killed. This test must be the last on its subnet."""
    net.manager.kill()
    settings = {"DEVICE": "zib0", "TIMEOUT_MS": "300"}
    done = net.guest.run(None, rust_example("crate_user"), "fabric", "sa", env=settings, timeout=28)
    assert re.fullmatch(r"Timeout: Get(Table)? of .* at LID \d+: no answer\n", done.stdout)
