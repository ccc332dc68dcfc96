"""What a binary's headers say about how it was built."""

import functools
import re
import tempfile
from pathlib import Path

from .libraries import run


def build_id(file: Path) -> str | None:
    found = re.search(r"Build ID: (\w+)", run("readelf", "--notes", file).stdout)
    return found and found[1]


def hardening(file: Path) -> set[str]:
    headers = run("readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", file).stdout
    present = {
        "position independence": "file type is DYN" in headers and "TEXTREL" not in headers,
        "read-only relocations": "GNU_RELRO" in headers,
        "immediate binding": "BIND_NOW" in headers,
        "no executable stack": re.search(r"GNU_STACK.* RW  ", headers),
        "no writable code": " RWE " not in headers,
        "no search path": not re.search(r"\(R(UN)?PATH\)", headers),
        "stack protector": "__stack_chk_fail" in headers,
        "build id": build_id(file),
    }
    return {name for name, is_present in present.items() if is_present}


def with_stack_protector(file: Path, debug_file: Path) -> set[str]:
    """Returns the crates that have a function which reads x86-64's stack canary.

    Generic functions do not count, since they are compiled with the flags of the crate that uses them.
    """
    with tempfile.NamedTemporaryFile() as whole:
        run("eu-unstrip", "--output", whole.name, file, debug_file)
        functions = run("objdump", "--disassemble", "--demangle", whole.name).stdout.split("\n\n")
    names = (re.match(r"\w+ <<?(\w+)::[\w:>]+:\n", code) for code in functions if "%fs:0x28" in code)
    return {name[1] for name in names if name}


@functools.cache
def is_big_endian(path: Path) -> bool:
    return "big endian" in run("readelf", "--file-header", path).stdout
