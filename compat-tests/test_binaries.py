"""How the shared library is built, and programs that link the static one."""

import re

import pytest

from beds.elf import hardening
from beds.libraries import C_FLAGS, FAKE, OURS, PREFIX, PROGRAMS, exported, run, scenarios

ARCHIVE = PREFIX / "lib/libibmad.a"
ASKS_THE_VERSION = '#include <infiniband/madx.h>\nint main(void) { printf("%s %s", mad_field_name(IB_PORT_LID_F), madx_version()); }'


def static_flags():
    search = {"PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig"), "PATH": "/usr/bin"}
    return run("pkg-config", "--static", "--cflags", "--libs", "libibmad", env=search).stdout.split()


def link_statically(output, *arguments, **options):
    """Links libibmad from its archive, and every other library dynamically."""
    flags = [f"-Wl,-Bstatic,{flag},-Bdynamic" if flag == "-libmad" else flag for flag in static_flags()]
    run("cc", *C_FLAGS, "-o", output, *arguments, *flags, **options)
    assert "libibmad" not in run("readelf", "-d", output).stdout
    return output


def test_every_undefined_symbol_is_weak_or_has_a_library():
    undefined = [line.split() for line in run("nm", "-D", "-u", OURS.path).stdout.splitlines()]
    assert len(undefined) > 30
    assert [name for kind, name in undefined if kind == "U" and "@" not in name] == []


def test_the_hardening_is_the_references(reference):
    # Only the packages are built with a stack protector: docs/install.md says why.
    assert hardening(OURS.path) >= hardening(reference.path) - {"stack protector"} >= {"read-only relocations"}


def test_every_exported_function_can_be_unwound():
    """pthread_cancel must unwind each frame between a wait and the program that called us."""
    described = {int(start, 16) for start in re.findall(r" pc=(\w+)\.\.", run("readelf", "--debug-dump=frames,no-follow-links", OURS.path).stdout)}
    described |= {int(start, 16) for start in re.findall(r"^(0x\w+) <.*>: (?!0x1 )", run("readelf", "--unwind", OURS.path).stdout, re.M)}
    symbols = [line.split() for line in run("nm", "-D", "--defined-only", OURS.path).stdout.splitlines()]
    functions = {name: int(address, 16) for address, kind, name in symbols if kind == "T"}
    assert len(functions) > 170
    assert [name for name, address in functions.items() if address not in described] == []


def test_the_archive_exposes_only_the_public_symbols():
    lines = run("nm", "--extern-only", "--defined-only", "--print-file-name", ARCHIVE).stdout.splitlines()
    assert {line.split()[-1] for line in lines} == exported(OURS).keys()


def test_a_wholly_static_program_gets_ours(tmp_path):
    if "/" not in run("cc", "-print-file-name=libibumad.a").stdout:
        pytest.skip("this compiler has no static libibumad")
    linked = run("cc", *C_FLAGS, "-static", "-o", tmp_path / "program", "-xc", "-", *static_flags(), input=ASKS_THE_VERSION)
    assert linked.stderr == ""
    assert re.fullmatch(r"Lid \d+\.\d+\.\d+", run(tmp_path / "program").stdout)


@pytest.mark.parametrize("source", ["ports.c", "watching.c"])
def test_scenarios_with_a_static_libibumad_too(source, tmp_path):
    built = link_statically(tmp_path / "program", f"-I{FAKE}", PROGRAMS / source, *FAKE.glob("*.c"))
    assert {run(built, name).stdout for name in scenarios(source)} == {"passed\n"}


def test_a_static_program_may_define_a_name_of_ours(tmp_path):
    source = f"{ASKS_THE_VERSION}\nint ibdebug = 0;\nuint64_t mad_trid(void) {{ return 1; }}"
    assert run(link_statically(tmp_path / "program", "-xc", "-", input=source)).stdout.startswith("Lid ")


def test_the_archive_links_into_a_rust_program(tmp_path):
    source = """
        #[link(name = "ibmad", kind = "static")]
        unsafe extern "C" { safe fn madx_version() -> *const std::ffi::c_char; }
        fn main() {
            assert!(std::panic::catch_unwind(|| panic!("its own runtime still unwinds")).is_err());
            print!("{}", unsafe { std::ffi::CStr::from_ptr(madx_version()) }.to_str().unwrap());
        }
    """
    run("rustc", "--edition=2024", "-o", tmp_path / "program", f"-L{ARCHIVE.parent}", "-libumad", "-", input=source)
    assert "libibmad" not in run("readelf", "-d", tmp_path / "program").stdout
    assert re.fullmatch(r"\d+\.\d+\.\d+", run(tmp_path / "program").stdout)
