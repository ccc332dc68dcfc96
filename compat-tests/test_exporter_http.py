"""The exporter's HTTP server on loopback, its alert rules, and a real Prometheus."""

import contextlib
import gzip
import http.client
import json
import re
import socket
import subprocess
from pathlib import Path

import pytest

from beds.exporter import PORTS, Watcher, exporter, watching
from beds.fabric import wait_until
from beds.libraries import PROGRAMS, ROOT, distribution, run, shared_object
from beds.metrics import parse, prometheus_program

LISTEN = ("--listen", "127.0.0.1:0")
RULES = ROOT / "crates/ibmad-exporter/dist/alerts.yml"
RULE_TESTS = ROOT / "crates/ibmad-exporter/tests/alerts.yml"


def fetch(address, path="/metrics", method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=120)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        return response, response.read()


def test_a_scrape_gets_the_latest_sweep_and_makes_none(fabric):
    with watching(fabric, *LISTEN, "-i", 3600) as (watcher, _):
        watcher.healthy()
        plain, text = fetch(watcher.address)
        packed, packed_text = fetch(watcher.address, "/metrics?a=b", Accept_Encoding="br, gzip")
        assert text == gzip.decompress(packed_text) == watcher.file.read_bytes()
        assert (plain.getheader("Content-Encoding"), packed.getheader("Content-Encoding")) == (None, "gzip")
        assert plain.getheader("Content-Type") == "text/plain; version=0.0.4; charset=utf-8"
        others = [fetch(watcher.address, *request) for request in (["/"], ["/x"], ["/metrics", "POST"], ["/metrics", "HEAD"])]
        assert [response.status for response, _ in others] == [200, 404, 405, 200] and others[-1][1] == b""
        with contextlib.suppress(ConnectionError):
            assert fetch(watcher.address, Long="x" * 100_000)[0].status == 431
        taken = fabric.run(distribution(), exporter(), "--listen", f"127.0.0.1:{watcher.address[1]}", check=False, timeout=60)
        assert taken.returncode == 1 and "cannot listen on" in taken.stderr


def test_there_are_no_metrics_before_the_first_sweep_has_ended(fabric):
    silence = {"preload": [shared_object(PROGRAMS / "silent_node.c")], "env": {"SILENT_LID": str(fabric.lid(5))}}
    with watching(fabric, *LISTEN, "-i", 3600, "-t", 3600000, **silence) as (watcher, _):
        assert fetch(watcher.address)[0].status == 503


def test_idle_clients_neither_lock_others_out_nor_stop_sweeps(fabric):
    with watching(fabric, *LISTEN) as (watcher, process), contextlib.ExitStack() as clients:
        watcher.healthy()
        for number in range(300):
            client = clients.enter_context(socket.create_connection(watcher.address, timeout=120))
            client.sendall(b"GET /metr" * (number % 2))
        assert len(parse(fetch(watcher.address)[1].decode()).ports) == PORTS
        assert len(list(Path(f"/proc/{process.pid}/fd").iterdir())) < 64 + 20
        watcher.after("sweep_timestamp_seconds")


def test_clients_that_do_not_read_cost_no_copy_of_the_text(tmp_path, monkeypatch):
    """The fabric is a fake one, so large that its text does not fit into a socket's buffers."""
    monkeypatch.syspath_prepend(ROOT / "benches")
    from fake_fabric import FatTree

    def resident_bytes():
        return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])

    log = tmp_path / "log"
    command = [exporter(), *LISTEN, "-i", "3600"]
    with subprocess.Popen(command, env=FatTree().environment(), stderr=log.open("w")) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        address = Watcher(tmp_path, log.read_text, lambda: process.poll() is not None).address
        wait_until(lambda: fetch(address)[0].status == 200, "the first sweep")
        size, before = len(fetch(address)[1]), resident_bytes()
        for _ in range(50):
            client = stack.enter_context(socket.create_connection(address, timeout=120))
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"
        assert len(fetch(address)[1]) == size > 6_000_000
        assert resident_bytes() - before < 50 * size / 20


def test_the_alert_rules_pass_their_tests():
    run(prometheus_program("promtool"), "check", "rules", "--lint-fatal", RULES)
    run(prometheus_program("promtool"), "test", "rules", RULE_TESTS)
    alerts = set(re.findall(r"- alert: (\w+)", RULES.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text()))
    assert alerts == set(re.findall(r"`(Infiniband\w+)`", (ROOT / "docs/exporter.md").read_text()))


@pytest.fixture
def free_address():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        return reserved.getsockname()


def test_prometheus_fires_an_alert_for_a_pulled_cable(fabric, tmp_path, free_address):
    """The rules are those that are installed, so this takes their minute of waiting."""

    def ask(path):
        with contextlib.suppress(ConnectionError):
            response, body = fetch(free_address, f"/api/v1/{path}")
            return json.loads(body)["data"] if response.status == 200 else None

    def firing():
        return {alert["annotations"]["summary"] for alert in ask("alerts")["alerts"] if alert["state"] == "firing"}

    with watching(fabric, *LISTEN, "-i", 1) as (watcher, _), contextlib.ExitStack() as stack:
        settings = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "infiniband", "static_configs": [{"targets": [f"127.0.0.1:{watcher.address[1]}"]}]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        command = [prometheus_program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        server = stack.enter_context(subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{free_address[1]}"], cwd=tmp_path))
        stack.callback(server.kill)
        watcher.until(lambda _: len((ask("query?query=infiniband_link_up==1") or {}).get("result", [])) == PORTS)
        assert firing() == set()
        fabric.console('Unlink "Host5"[1]')
        watcher.until(lambda _: firing())
        assert firing() == {"The link from Leaf2 port 2 to Host5 port 1 is down."}
