"""Reads the exporter's output, once Prometheus's own checker has accepted it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .debian import unpacked
from .libraries import run

LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
SAMPLE = re.compile(rf"infiniband_(?P<name>\w+)\{{(?P<labels>(?:{LABEL},?)+)\}} (?P<value>[\d.]+)")

#: promtool takes the word in this gauge's name for Prometheus's type. docs/exporter.md tells users so.
STYLE_REMARK = "infiniband_counter_saturated metric name should not include type 'counter'"

#: A port's name in a test: its node's label, still escaped, and its number.
PortName = tuple[str, int]


def prometheus_program(name: str) -> Path:
    """The package is only unpacked, because installing it would start its server."""
    return unpacked("prometheus", lambda: ["prometheus"]) / "usr/bin" / name


@dataclass
class Metrics:
    #: Each port's values and labels, by their names. "saturated" lists the counters that have stopped.
    ports: dict[PortName, dict[str, Any]] = field(default_factory=dict)
    #: The same for the series that are not of a port.
    own: dict[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> dict[PortName, str]:
        """The reason for each port that failed."""
        assert all(port["port_failed"] == ("reason" in port) for port in self.ports.values())
        return {name: port["reason"] for name, port in self.ports.items() if port["port_failed"]}

    @property
    def down(self) -> set[PortName]:
        return {name for name, port in self.ports.items() if not port["link_up"]}

    def peer(self, node: str, number: int) -> PortName:
        port = self.ports[node, number]
        return port["peer_node"], int(port["peer_port"])


def parse_unchecked(text: str) -> Metrics:
    metrics = Metrics()
    for line in text.splitlines():
        if line.startswith("#"):
            continue
        sample = SAMPLE.fullmatch(line)
        assert sample, line
        labels = dict(re.findall(LABEL, sample["labels"]))
        if "guid" not in labels:
            assert "device" in labels and "local_port" in labels, line
            metrics.own |= {**labels, sample["name"]: float(sample["value"])}
            continue
        identity = {"guid": int(labels.pop("guid"), 16), "lid": int(labels.pop("lid"))}
        port = metrics.ports.setdefault((labels.pop("node"), int(labels.pop("port"))), identity)
        assert port.items() >= identity.items(), f"two ports have one name: {line}"
        if sample["name"] == "counter_saturated":
            port.setdefault("saturated", []).append(labels["counter"])
        else:
            assert sample["name"] not in port, f"a series is there twice: {line}"
            port |= {**labels, sample["name"]: int(sample["value"])}
    return metrics


def parse(text: str) -> Metrics:
    linted = run(prometheus_program("promtool"), "check", "metrics", input=text, check=False)
    remarks = (linted.stdout + linted.stderr).splitlines()
    assert remarks in ([], [STYLE_REMARK]) and linted.returncode == (3 if remarks else 0), linted
    return parse_unchecked(text)
