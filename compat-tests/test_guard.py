"""How the packages' install scripts compare two libraries. test_packages.py tests the scripts as a whole."""

import pytest

from beds.libraries import OURS, ROOT, exported, run


def guard(script, *arguments):
    return run("sh", "-ec", f". {ROOT}/scripts/guard.sh; {script}", "sh", *arguments).stdout.splitlines()


def missing(file):
    return [line.strip() for line in guard('our_exports=$(list_exports "$1"); list_missing "$2"', OURS.path, file)]


def library_with(folder, names, versions=None):
    (folder / "versions").write_text(versions or "{ global: *; };")
    source = "".join(f"int {name}(void) {{ return 0; }}\n" for name in names)
    flags = ["-shared", "-fPIC", f"-Wl,--version-script={folder}/versions"]
    run("cc", *flags, "-o", folder / "library", "-xc", "-", input=source)
    return folder / "library"


def test_the_guard_reads_the_same_exports_as_nm(reference):
    for library in (OURS, reference):
        symbols = {f"symbol {name}@{node}" for name, node in exported(library).items()}
        nodes = {f"version node {node}" for node in exported(library).values()}
        assert set(guard('list_exports "$1"', library.path)[1:]) == symbols | nodes
    assert missing(reference.path) == []


@pytest.mark.parametrize(
    "names, versions, expected",
    [
        (["mad_rpc"], "IBMAD_1.3 { mad_rpc; }; IBMAD_1.9 {};", ["version node IBMAD_1.9"]),
        (["mad_rpc", "mad_new"], "IBMAD_1.3 { mad_rpc; mad_new; };", ["symbol mad_new@IBMAD_1.3"]),
        (["mad_rpc"], "IBMAD_1.4 { mad_rpc; };", ["symbol mad_rpc@IBMAD_1.4"]),
        (["mad_rpc", "mad_new"], None, ["symbol mad_new"]),
        (["mad_rpc", "_edata"], None, []),
    ],
)
def test_the_guard_names_what_ours_lacks(tmp_path, names, versions, expected):
    assert missing(library_with(tmp_path, names, versions)) == expected


def test_the_guard_ignores_only_files_that_the_loader_would_not_take(tmp_path):
    library = library_with(tmp_path, ["mad_new"])
    code = library.read_bytes()
    of_another_processor = code[:18] + b"\x7f\x7f" + code[20:]
    without_sections = code[:1000]
    for content, expected in [
        (b"", []), (b"text", []), (of_another_processor, []), (without_sections, ["(its symbols cannot be read)"]),
    ]:
        library.write_bytes(content)
        assert missing(library) == expected
