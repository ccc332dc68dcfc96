"""Our installed library and the references, and running a program on one of them with proof."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(os.environ.get("IBMAD_WORK", ROOT / "target/work"))
PREFIX = WORK / "prefix"
PROGRAMS = ROOT / "compat-tests/programs"
FAKE = ROOT / "compat-tests/fake"
C_FLAGS = ["-O2", "-g", "-Wall", "-Wextra", "-Werror"]
#: Before glibc 2.34, these were libraries of their own.
OUTSIDE_OLD_LIBC = ["-ldl", "-pthread"]
#: Starts the programs that tests compile, where these are for another system. Tests name them by a Path.
LAUNCHER = os.environ.get("IBMAD_LAUNCHER", "").split()

Word = str | Path | int
Result = subprocess.CompletedProcess[str]


def run(*command: Word, check: bool = True, timeout: float = 600, **options: Any) -> Result:
    launcher = LAUNCHER if isinstance(command[0], Path) else []
    done = subprocess.run(
        [*launcher, *map(str, command)],
        capture_output=True, text=True, errors="backslashreplace", timeout=timeout, check=False, **options,
    )
    if check and done.returncode:
        raise AssertionError(f"{done.args} gave {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done


def compile_c(name: str, *arguments: Word) -> Path:
    output = WORK / "bin" / name
    output.parent.mkdir(parents=True, exist_ok=True)
    run("cc", *C_FLAGS, f"-I{PREFIX}/include", f"-I{FAKE}", f"-I{PROGRAMS}", "-o", output, *arguments, *OUTSIDE_OLD_LIBC)
    return output


@functools.cache
def shared_object(source: Path, *flags: str) -> Path:
    return compile_c(f"{source.stem}{''.join(flags)}.so", "-shared", "-fPIC", source, *flags)


@functools.cache
def fake_umad(*flags: str) -> Path:
    return compile_c(f"fake_umad{''.join(flags)}.so", "-shared", "-fPIC", *sorted(FAKE.glob("*.c")), *flags)


@functools.cache
def program(source: str | Path, *libraries: Word) -> Path:
    """Builds a C program against the installed header and library. It finds neither by itself."""
    source = PROGRAMS / source
    name = "-".join([source.stem, *(Path(str(library)).stem for library in libraries)])
    linked = ["-Wl,--no-as-needed", *libraries, f"-L{PREFIX}/lib", "-libmad", "-libumad"]
    return compile_c(name, source, *linked, "-Wl,-z,lazy")


def example(name: str) -> Path:
    discovers = "-libnetdisc" in (ROOT / f"examples/{name}.c").read_text()
    return program(ROOT / f"examples/{name}.c", *(["-libnetdisc"] if discovers else []))


@dataclass(frozen=True)
class Library:
    name: str
    path: Path
    include: Path
    #: Where the diagnostics of the same release are.
    tools: Path | None = None
    #: Libraries that it needs, and that the loader would not find.
    companions: tuple[Path, ...] = ()

    def environment(self, witness: Path, preload: Iterable[Path], extra: Mapping[str, str]) -> dict[str, str]:
        objects = [self.path, *preload, *self.companions, shared_object(PROGRAMS / "witness.c")]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LIBIBMAD_")}
        return {**inherited, **extra, "LD_PRELOAD": " ".join(map(str, objects)), "WITNESS": str(witness)}

    def assert_served(self, witness: Path) -> None:
        served = {Path(line).resolve() for line in witness.read_text().splitlines()}
        assert served == {self.path.resolve()}, f"expected {self.path} to be loaded, not {served}"

    def run(
        self, *command: Word, preload: Iterable[Path] = (), env: Mapping[str, str] | None = None, **options: Any
    ) -> Result:
        with tempfile.NamedTemporaryFile() as file:
            witness = Path(file.name)
            done = run(*command, env=self.environment(witness, preload, env or {}), **options)
            self.assert_served(witness)
        return done

    def run_on_fake(self, source: str | Path, *arguments: Word, **options: Any) -> Result:
        return self.run(program(source, fake_umad()), *arguments, preload=[fake_umad()], **options)


OURS = Library("ours", PREFIX / "lib/libibmad.so.5", PREFIX / "include")


@functools.cache
def distribution() -> Library:
    path = Path(run("cc", "-print-file-name=libibmad.so.5").stdout.strip()).resolve()
    assert "LIBIBMAD_RETRIES" not in run("strings", path).stdout, f"{path} is not the C library"
    return Library("distribution", path, Path("/usr/include"), Path("/usr/sbin"))


@functools.cache
def rdma_core_65() -> Library | None:
    """Fetched once, where micromamba is on PATH."""
    prefix = WORK / "rdma-core-65"
    if not shutil.which("micromamba"):
        assert not os.environ.get("CI"), "CI must compare with rdma-core 65.0, which needs micromamba"
        return None
    if not (prefix / "lib/libibmad.so.5").exists():
        run("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", "rdma-core=65.0")
    umad = prefix / "lib/libibumad.so.3"
    return Library("65.0", prefix / "lib/libibmad.so.5", prefix / "include", prefix / "sbin", (umad,))


@functools.cache
def exported(library: Library) -> dict[str, str]:
    """Each exported symbol and its version node."""
    lines = run("nm", "-D", "--defined-only", library.path).stdout.splitlines()
    symbols = (line.split()[2].partition("@@") for line in lines if line.split()[1] != "A")
    return {name: node for name, _, node in symbols}


def dumpers(library: Library) -> list[str]:
    """The names of its ib_mad_dump_fn functions."""
    others = {"mad_dump_field", "mad_dump_fields", "mad_dump_val"}
    return [name for name in exported(library) if name.startswith("mad_dump_") and name not in others]


def scenarios(source: str) -> list[str]:
    """The names in a program built on check.h."""
    return re.findall(r"^SCENARIO\((\w+)\)", (PROGRAMS / source).read_text(), re.M)
