"""Debian's mstflint and PCP's InfiniBand agent behave the same on either library, under ibsim."""

import re

import pytest

from beds.debian import unpacked
from beds.fabric import simulated_fabric
from beds.libraries import OURS, distribution, program
from beds.transcripts import without_pids

# {adapter} is the LID of a host that answers for its configuration space, and {silent} that of one that does not.
MSTFLINT = [
    "mstmcra lid-{adapter} 0x20 0x1234", "mstmcra lid-{adapter} 0x20", "mstmcra lid-{adapter} 0x40,512",
    "mstmwrite lid-{adapter} 0x24 7", "mstmread lid-{adapter} 0x24", "mstflint -d lid-{adapter} query",
    "mstregdump lid-{adapter}", "mstconfig -d lid-{adapter} query", "mstlink -d lid-{adapter}",
    "mstflint -d lid-{silent} query", "mstmcra lid-{silent} 0x20", "mstflint -d lid-999 query",
]


def on_both(observe):
    """Runs `observe` for each library on a fresh fabric, and returns what both showed.

    These programs load the library themselves. Only ours writes a capture file, which is a second proof of which one ran.
    """
    observed = []
    for library in (OURS, distribution()):
        with simulated_fabric() as fabric:
            capture = fabric.folder / "capture"

            def run(*command, env={}, **options):
                done = fabric.with_whole_mads().run(library, *command, env={**env, "LIBIBMAD_CAPTURE": str(capture)}, timeout=60, **options)
                assert capture.exists() == (library is OURS)
                capture.unlink(missing_ok=True)
                return done

            observed.append(observe(fabric, run))
    assert observed[0] == observed[1]
    return observed[0]


def test_mstflint():
    def observe(fabric, run):
        lids = {"adapter": fabric.lid(5), "silent": fabric.lid(4)}
        with fabric.with_whole_mads().server(OURS, program("config_space.c"), host=5):
            runs = [run(*command.format(**lids).split(), check=False) for command in MSTFLINT]
        return [(done.returncode, done.stdout, without_pids(done.stderr)) for done in runs]

    runs = on_both(observe)
    assert runs[1][:2] == (0, "0x00001234\n") and len(runs[2][1].splitlines()) == 128 and runs[-1][0] != 0


@pytest.mark.parametrize("settings, writes", [({}, 3), ({"LIBIBMAD_MAX_TRIES": "1"}, 1)], ids=["its_own_tries", "capped"])
def test_an_operator_can_have_mstflint_write_only_once(fabric, settings, writes):
    """mstflint sets 3 tries, so a write whose reply is lost arrives three times unless LIBIBMAD_MAX_TRIES caps them."""
    fabric, log = fabric.with_whole_mads(), fabric.folder / "writes"
    device = f"lid-{fabric.lid(5)}"
    with fabric.server(OURS, program("config_space.c"), log, host=5):
        assert fabric.run(OURS, "mstmwrite", device, "0x24", 7, env=settings, check=False).returncode
        # The adapter takes requests in order, so it has seen every write once it has answered this read.
        assert fabric.run(OURS, "mstmcra", device, "0x24").stdout == "0x00000007\n"
    assert log.read_text() == "written\n" * writes


def test_pcps_agent():
    pcp = unpacked("pcp", lambda: ["pcp", "pcp-conf", "pcp-pmda-infiniband", "libpcp3", "libpcp-pmda3"])
    agent = pcp / "usr/lib/pcp/pmdas/infiniband"
    names = (agent / "pmns").read_text()
    groups = re.findall(r"^(infiniband\.\S+) \{(.*?)\}", names, re.S | re.M)
    metrics = [f"{group}.{leaf}" for group, body in groups for leaf in re.findall(r"(\w+)\s+IB:", body)]

    def observe(fabric, run):
        (fabric.folder / "names").write_text("#define IB 91\nroot { infiniband }\n" + names)
        (fabric.folder / "pcp.conf").write_text(re.sub(r"(?m)^(PCP_\w+_DIR)=", rf"\1={pcp}", (pcp / "etc/pcp.conf").read_text()))
        fabric.console('PerformanceSet "Host2"[1] PortCounters.SymbolErrorCounter=77')
        script = f"open pipe {agent}/pmdaib -d 91 -l ./agent.log -c ./absent\ngetdesc on\n" + "".join(f"fetch {metric}\n" for metric in metrics)
        libraries = ":".join(str(file.parent) for file in pcp.glob("usr/lib/**/libpcp*.so.3"))
        settings = {"PCP_CONF": str(fabric.folder / "pcp.conf"), "LD_LIBRARY_PATH": libraries}
        fetched = run(pcp / "usr/bin/dbpmda", "-n", "names", input=script, env=settings).stdout
        values = dict(re.findall(r"\((infiniband\S+)\): numval: 1 .*\n.*value (.*)", fetched))
        return {metric: int(value) > 0 if metric.endswith(("bytes", "packets")) else value for metric, value in values.items()}

    values = on_both(observe)
    assert len(values) > 30 and values["infiniband.port.total.errors.symbol"] == "77" and values["infiniband.port.in.bytes"]
