"""ibmad-check's comparison of exports, which needs no fabric."""

import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from beds.check import IBMAD_CHECK, assert_could_not_run, checks, facts
from beds.libraries import OURS, distribution, exported, run

CALL = "void mad_rpc(void) {}"
NODE = "IBMAD_1.3 { global: mad_rpc; ibdebug; mad_new; local: *; };"


def library(folder, source=CALL, versions=NODE, soname="libibmad.so.5"):
    """Builds a small stand-in for a C library."""
    (folder / "source.c").write_text(source)
    (folder / "versions").write_text(versions)
    script = [f"-Wl,--version-script={folder}/versions"] if versions else []
    run("cc", "-shared", "-fPIC", folder / "source.c", f"-Wl,-soname,{soname}", *script, "-o", folder / soname)
    return folder / soname


def check(*arguments, **options):
    return run(IBMAD_CHECK, *arguments, check=False, **options)


def missing(done):
    assert (done.returncode, list(checks(done, "FAILED")), checks(done, "ok")) == (1, ["exports"], {}), done.stdout + done.stderr
    return sorted((kind.strip(), name) for kind, name in re.findall(r"^ {9}(.{16}) (.*)$", done.stdout, re.M))


def test_it_counts_what_nm_finds_in_a_reference(reference):
    done = check("--exports", "--c-library", reference.path)
    symbols = exported(reference)
    assert (done.returncode, list(checks(done, "ok"))) == (0, ["exports"]), done.stdout
    assert re.findall(r"\d+", checks(done, "ok")["exports"]) == [str(len(set(symbols.values()))), str(len(symbols))]
    assert facts(done)["Verdict"].endswith("nothing else was checked") and facts(done)["This library"] == str(OURS.path.resolve())


@pytest.mark.parametrize("alone", [["--exports"], []], ids=["alone", "first"])
def test_a_symbol_in_a_new_node_fails_as_a_program_that_uses_it_does(tmp_path, alone):
    newer = library(tmp_path, f"{CALL} void mad_newer(void) {{}}", f"{NODE} IBMAD_1.9 {{ mad_newer; }} IBMAD_1.3;")
    (tmp_path / "user.c").write_text("void mad_newer(void); int main(void) { mad_newer(); }")
    run("cc", tmp_path / "user.c", newer, "-o", tmp_path / "user")
    run(tmp_path / "user", env={"LD_LIBRARY_PATH": tmp_path})
    assert "IBMAD_1.9' not found" in run(tmp_path / "user", env={"LD_LIBRARY_PATH": OURS.path.parent}, check=False).stderr
    assert missing(check(*alone, "--c-library", newer)) == [("symbol", "mad_newer@IBMAD_1.9"), ("version node", "IBMAD_1.9")]


@pytest.mark.parametrize(
    "source, versions, lacking",
    [
        (f"{CALL} void mad_new(void) {{}}", NODE, [("symbol", "mad_new@IBMAD_1.3")]),
        (f"{CALL} __attribute__((weak)) void mad_new(void) {{}}", NODE, [("symbol", "mad_new@IBMAD_1.3")]),
        (f"{CALL} void mad_new(void) {{}}", "", [("symbol", "mad_new")]),
        (CALL, f"{NODE} VENDOR_1 {{}};", [("version node", "VENDOR_1")]),
        (CALL, "IBMAD_1.4 { global: mad_rpc; local: *; };", [("symbol", "mad_rpc@IBMAD_1.4")]),
        (f'{CALL} void old(void) {{}} __asm__(".symver old, mad_rpc@IBMAD_1.4");', f"{NODE} IBMAD_1.4 {{}};", [("symbol", "mad_rpc@IBMAD_1.4")]),
        (f"{CALL} long long ibdebug = 1;", NODE, [("symbol", "ibdebug@IBMAD_1.3, a variable of 8 bytes")]),
    ],
    ids=["old_node", "weak", "no_version", "empty_node", "other_node", "second_version", "larger_variable"],
)
def test_each_kind_of_missing_export_is_named(tmp_path, source, versions, lacking):
    assert missing(check("--exports", "--c-library", library(tmp_path, source, versions))) == lacking


def test_all_of_many_missing_symbols_are_named(tmp_path):
    names = [f"vendor_call_{number}" for number in range(2000)]
    vendors = library(tmp_path, "".join(f"int {name} = 1;" for name in names), "")
    assert {text.partition(",")[0] for _, text in missing(check("--exports", "--c-library", vendors))} == set(names)


def test_symbols_without_a_version_and_the_linkers_markers_are_no_difference(tmp_path):
    old = library(tmp_path, f"{CALL} int ibdebug; extern char _end[], _edata[]; static char *volatile ends[] = {{ _end, _edata }};", "")
    assert " _end\n" in run("nm", "-D", "--defined-only", old).stdout
    assert check("--exports", "--c-library", old).returncode == 0


def test_another_soname_is_named(tmp_path):
    assert missing(check("--exports", "--c-library", library(tmp_path, soname="libibmad.so.12"))) == [("soname", "libibmad.so.12")]


@pytest.mark.parametrize("folder", ["lib/x86_64-linux-gnu/ibmad-check", "lib64/ibmad-check"])
def test_any_user_can_compare_a_packages_private_copy(folder):
    with tempfile.TemporaryDirectory() as name:
        prefix = Path(name)
        prefix.chmod(0o755)
        for made in ("bin", folder):
            (prefix / made).mkdir(parents=True)
        ours = shutil.copy(OURS.path, prefix / folder)
        shutil.copy(distribution().path, (prefix / folder).parent / "libibmad.so.5")
        (prefix / "lib32").mkdir()
        shutil.copy(OURS.path, prefix / "lib32")  # This stands for another release that is swapped in.
        done = run(shutil.copy(IBMAD_CHECK, prefix / "bin"), "--exports", user=None if os.getuid() else 65534)
    assert facts(done)["This library"] == ours and facts(done)["C library"].startswith(str(distribution().path))


def test_a_file_that_is_no_library_for_this_machine_is_refused(tmp_path):
    sound = distribution().path.read_bytes()
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "other_machine").write_bytes(sound[:18] + b"\xff\xff" + sound[20:])
    (tmp_path / "cut").write_bytes(sound[: len(sound) // 2])
    for name in (".", "fifo", "other_machine", "cut"):
        assert_could_not_run(check("--exports", "--c-library", tmp_path / name), "cannot load .*ELF")


def test_a_damaged_file_never_crashes_it(tmp_path):
    """The damage goes to the tables at the start of the file and to the section headers at its end."""
    sound, chance, statuses = library(tmp_path).read_bytes(), random.Random(1), set()
    for _ in range(200):
        damaged = bytearray(sound)
        for _ in range(40):
            damaged[chance.randrange(-2000, 1200)] = chance.choice([0, 1, 0x7F, 0xFF])
        (tmp_path / "damaged").write_bytes(damaged)
        statuses.add(check("--exports", "--c-library", tmp_path / "damaged").returncode)
    assert statuses == {0, 1, 2}
