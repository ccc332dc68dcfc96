"""What a binary's headers say about how it was built."""

import functools
import re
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


@functools.cache
def is_big_endian(path: Path) -> bool:
    return "big endian" in run("readelf", "--file-header", path).stdout
