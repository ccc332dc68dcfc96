"""Reading the report of ibmad-check, and a spoiled library for it to find fault with."""

import functools
import re
from pathlib import Path

from .libraries import PREFIX, PROGRAMS, ROOT, WORK, Result, compile_c, run

IBMAD_CHECK = PREFIX / "bin/ibmad-check"
CHECKS = [
    "exports", "libraries", "open", "sample", "local port", "SMPs by route", "SMPs by LID", "counters", "fields and text",
    "paths", "absent node", "queued sweep", "SA table",
]
GET, GET_TABLE = 0x01, 0x12
#: The class and method of everything that it may send.
READS = {(0x01, GET), (0x81, GET), (0x04, GET), (0x03, GET), (0x03, GET_TABLE)}
M_KEY = "0x1122334455667788"


def checks(done: Result, outcome: str) -> dict[str, str]:
    """The line of each check that ended so."""
    return {name.strip(): text for name, text in re.findall(rf"^{outcome:8} (.{{16}}) (.*)$", done.stdout, re.M)}


def facts(done: Result) -> dict[str, str]:
    """The verdict, and the lines after it."""
    return dict(re.findall(r"^([\w ]+): (.*)$", done.stdout[done.stdout.index("Verdict: ") :], re.M))


def assert_passed(done: Result) -> None:
    assert (done.returncode, list(checks(done, "ok"))) == (0, CHECKS), done.stdout + done.stderr
    assert facts(done)["Verdict"] == f"the libraries agree in all {len(CHECKS)} checks"


def assert_could_not_run(done: Result, cause: str) -> None:
    assert done.returncode == 2 and re.match(f"could not run: .*{cause}", facts(done)["Verdict"]), done.stdout + done.stderr


@functools.cache
def spoiled_library() -> Path:
    source, archive = PROGRAMS / "spoiled.c", WORK / "spoiled.a"
    wrapped = set(re.findall(r"REAL\((\w+)\)\(", source.read_text()))
    run("objcopy", *(f"--redefine-sym={name}=real_{name}" for name in wrapped), PREFIX / "lib/libibmad.a", archive)
    as_ours = f"-Wl,-soname,libibmad.so.5,--version-script={ROOT}/libibmad.map"
    return compile_c("spoiled.so", "-shared", "-fPIC", source, as_ours, archive, "-libumad")
