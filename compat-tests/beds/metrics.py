"""Reading the exporter's output, once Prometheus's own checker has accepted it."""

import re

from .debian import unpacked
from .libraries import run

SAMPLE = r'infiniband_(\w+)\{guid="0x[0-9a-f]{16}",port="(\d+)",lid="(\d+)",node="((?:[^"\\\n]|\\["\\n])*)"\} (\d+)'

Ports = dict[tuple[str, int], dict[str, int]]


def parse(text: str) -> tuple[Ports, dict[str, float]]:
    """Each port's LID and metrics, by node and number, and the metrics of the sweep itself."""
    # Unpacked, because installing the package would start its server.
    linted = run(unpacked("prometheus", lambda: ["prometheus"]) / "usr/bin/promtool", "check", "metrics", input=text)
    assert linted.stdout + linted.stderr == ""
    ports: Ports = {}
    sweep = {}
    for line in text.splitlines():
        if sample := re.fullmatch(SAMPLE, line):
            metric, port, lid, node, value = sample.groups()
            ports.setdefault((node, int(port)), {"lid": int(lid)})[metric] = int(value)
        elif not line.startswith("#"):
            name, value = line.removeprefix("infiniband_sweep_").split()
            sweep[name] = float(value)
    return ports, sweep


def failed(ports: Ports) -> list[tuple[str, int]]:
    return sorted(port for port, metrics in ports.items() if metrics["port_failed"])
