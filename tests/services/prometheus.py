"""Prometheus and the Collector in front of it, each with its settings from compose/ and addresses on loopback."""

import subprocess

import yaml

from tests.helpers import ROOT
from tests.services import fetch
from tests.services.process import Process, answers, free_port, listens, web

COMPOSE = ROOT / "compose"


def promtool(*words):
    result = subprocess.run([fetch.prometheus() / "promtool", *words], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def replaced(text, *pairs):
    for old, new in pairs:
        assert old in text, old
        text = text.replace(old, str(new))
    return text


class Prometheus(Process):
    def __init__(self, folder):
        self.address = f"127.0.0.1:{free_port()}"
        flags = "\n".join(yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]["prometheus"]["command"])
        flags = replaced(flags, ("=/etc/prometheus", f"={COMPOSE}/prometheus"), ("=/prometheus", f"={folder}/data"))
        argv = [fetch.prometheus() / "prometheus", *flags.splitlines(), f"--web.listen-address={self.address}"]
        super().__init__(argv, folder / "prometheus.log")

    def ready(self):
        return answers(f"http://{self.address}/-/ready")

    def api(self, path, **parameters):
        reply = web.get(f"http://{self.address}/api/v1/{path}", params=parameters, timeout=60)
        assert reply.is_success, reply.text
        return reply.json()["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]


class ComposeCollector(Process):
    def __init__(self, folder, prometheus):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        addresses = ("0.0.0.0:4318", f"127.0.0.1:{self.port}"), ("prometheus:9090", prometheus.address)
        (folder / "otelcol.yaml").write_text(replaced((COMPOSE / "otelcol.yaml").read_text(), *addresses))
        argv = [fetch.otel_collector() / "build/otelcol", "--config", folder / "otelcol.yaml"]
        super().__init__(argv, folder / "otelcol.log")

    def ready(self):
        return listens(self.port)
