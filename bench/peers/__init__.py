"""The peers that are no dependencies of the project. Each is fetched once, into a folder of its own.

The other files here are scripts for those folders' Pythons.
"""

import sys
from pathlib import Path

from tests.services.fetch import cached, need

HERE = Path(__file__).parent


def _python_with(package, release):
    def install(folder):
        yield [sys.executable, "-m", "venv", folder]
        yield [folder / "bin/pip", "install", f"{package}=={release}"]

    return cached(f"{package}-{release}", install) / "bin/python"


def pegasus_python():
    return _python_with("pegasus-wms", "5.1.3")


def exporter_python():
    return _python_with("opentelemetry-exporter-otlp-proto-http", "1.46.1")


def adstash():
    def install(folder):
        need("condor_adstash", "micromamba")
        packages = ["htcondor=25.7.2", "opensearch-py=2", "python=3.11"]
        yield ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", *packages]

    return cached("adstash-25.7.2", install)
