"""Running ibmad-check and reading its report, and a spoiled library for it to find fault with."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from .fabric import Fabric
from .libraries import PREFIX, PROGRAMS, ROOT, WORK, Result, Word, compile_c, run

IBMAD_CHECK = PREFIX / "bin/ibmad-check"
CHECKS = [
    "exports", "libraries", "open", "sample", "local port", "SMPs by route", "SMPs by LID", "counters", "fields and text",
    "paths", "absent node", "queued sweep", "SA table",
]
GET, GET_TABLE = 0x01, 0x12
#: The class and method of everything that it may send.
READS = {(0x01, GET), (0x81, GET), (0x04, GET), (0x03, GET), (0x03, GET_TABLE)}
M_KEY = "0x1122334455667788"
FAST = ("-r", 100000)


def check_simulated(
    fabric: Fabric, *arguments: Word, program: Word = IBMAD_CHECK, before: Iterable[Word] = (), env: Mapping[str, str] | None = None
) -> Result:
    """Runs it under ibsim as an administrator would, with no libibmad preloaded."""
    settings = fabric.settings(2, env or {})
    settings["LD_PRELOAD"] = " ".join([settings.get("LD_PRELOAD", ""), *map(str, fabric.preload)])
    words = [f"{name}={value}" for name, value in settings.items()]
    return run(*before, "env", *words, program, *arguments, cwd=fabric.folder, check=False)


def checks(done: Result, outcome: str) -> dict[str, str]:
    """The line of each check that ended so."""
    return {name.strip(): text for name, text in re.findall(rf"^{outcome:8} (.{{16}}) (.*)$", done.stdout, re.M)}


def facts(done: Result) -> dict[str, str]:
    """The verdict, and the lines after it."""
    return dict(re.findall(r"^([\w ]+): (.*)$", done.stdout[done.stdout.index("Verdict: ") :], re.M))


def assert_passed(done: Result) -> None:
    assert (done.returncode, list(checks(done, "ok"))) == (0, CHECKS), done.stdout + done.stderr
    assert facts(done)["Verdict"] == f"the libraries agree in all {len(CHECKS)} checks"


def assert_agreed_with_gaps(done: Result, gaps: str) -> None:
    """`gaps` is how the verdict ends, such as "cut short: counters"."""
    verdict = f"the libraries agree, but only {len(checks(done, 'ok'))} of {len(CHECKS)} checks were complete; {gaps}"
    assert (done.returncode, facts(done)["Verdict"]) == (0, verdict), done.stdout + done.stderr


def losses(done: Result) -> tuple[int, int, int]:
    """How many questions the C library lost, how many ours lost, and how many each was asked."""
    found = re.fullmatch(r"(\d+) of (\d+) questions on the C library, (\d+) of \2 on this one", facts(done)["Lost"])
    assert found, done.stdout
    return int(found[1]), int(found[3]), int(found[2])


def assert_could_not_run(done: Result, cause: str) -> None:
    assert done.returncode == 2 and re.match(f"could not run: .*{cause}", facts(done)["Verdict"]), done.stdout + done.stderr


@functools.cache
def spoiled_library() -> Path:
    source, archive = PROGRAMS / "spoiled.c", WORK / "spoiled.a"
    wrapped = set(re.findall(r"REAL\((\w+)\)\(", source.read_text()))
    run("objcopy", *(f"--redefine-sym={name}=real_{name}" for name in wrapped), PREFIX / "lib/libibmad.a", archive)
    as_ours = f"-Wl,-soname,libibmad.so.5,--version-script={ROOT}/libibmad.map"
    return compile_c("spoiled.so", "-shared", "-fPIC", source, as_ours, archive, "-libumad")
