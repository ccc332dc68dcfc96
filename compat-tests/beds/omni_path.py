"""An Omni-Path fabric in a guest: a switch with 48 hosts, four of which have adapters, and Debian's opa-fm and its tools."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .adapter import Adapters, bridge
from .debian import unpacked
from .guest import Guest, Process, read, wait_for
from .libraries import Result, Word

HOSTS = 48
#: Each adapter's host. opa-fm runs on the first, servers on the second, and clients on the third.
#: The fourth is only a limited member of the management partition.
ADAPTERS = {"opa0": "1", "opa1": "2", "opa2": "3", "opa3": "4"}


@functools.cache
def packages() -> Path:
    return unpacked("omni-path", lambda: ["opa-fm", "opa-basic-tools", "opa-fastfabric", "libibverbs1", "ibverbs-providers"])


def libraries() -> dict[str, str]:
    folder = packages() / "usr/lib/x86_64-linux-gnu"
    return {"LD_LIBRARY_PATH": f"{folder}:{folder}/libibverbs"}


def configuration(has_pa: bool, log: Path) -> str:
    """The stock one, for a small fabric, with no history on disk, a PA that registers itself soon, and a group with no members."""
    text = (packages() / "etc/opa-fm/opafm.xml").read_text(errors="replace")
    for pattern, value in [
        (r"(<SubnetSize>)\d+", 64), (r"(<ServiceLease>)\d+", 5), (r"(<ShortTermHistory>.*?<Enable>)\d", 0),
        (r"(^\s*<Pm>.*?<Start>)\d", int(has_pa)), (r"(^\s*<Shared>)", f"<LogFile>{log}</LogFile>"),
        (r"(<Monitor>AllTFIs</Monitor>\s*<Enable>)\d", 1),
    ]:
        text, count = re.subn(pattern, rf"\g<1>{value}", text, count=1, flags=re.S | re.M)
        assert count, f"opafm.xml has no {pattern}"
    return text


@dataclass(frozen=True)
class OmniPath(Adapters):
    manager: Process

    def pa_query(self, query: str, *arguments: Word) -> list[Word]:
        """The command for stock opapaquery on the clients' adapter. It counts adapters from 1, in the order of their names."""
        tool = packages() / "usr/sbin/opapaquery"
        return ["env", *map("=".join, libraries().items()), tool, "-h", 3, "-o", query, *arguments]

    def ask_pa(self, query: str, *arguments: Word) -> Result:
        return self.guest.run(None, *self.pa_query(query, *arguments), check=False)


@contextlib.contextmanager
def omni_path(guest: Guest, has_pa: bool) -> Iterator[OmniPath]:
    """opa-fm is always the subnet manager, and the performance administrator if asked to."""
    settings, log = guest.new_file(), guest.new_file()
    settings.write_text(configuration(has_pa, log))
    log.touch()
    guest.shell(f"mkdir -p /var/lib/opa-fm /etc/libibverbs.d; cp {packages()}/etc/libibverbs.d/hfi1verbs.driver /etc/libibverbs.d")
    manager: list[Word] = [packages() / "usr/lib/opa-fm/runtime/sm", "-e", "sm_0", "-X", settings, "-n"]
    with bridge(guest, "omni-path", ADAPTERS) as cables, guest.background(None, *manager, env=libraries()) as running:
        wait_for(lambda: running.has_ended or "DISCOVERY CYCLE END" in read(log), lambda: read(log)[-3000:])
        assert not running.has_ended, running.output + read(log)[-3000:]
        fabric = OmniPath(guest, cables, running)
        if has_pa:
            wait_for(lambda: not fabric.ask_pa("imageInfo").returncode, lambda: read(log)[-3000:])
        yield fabric
