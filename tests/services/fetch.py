"""Download or build each service once. `python -m tests.services.fetch` does them all."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("POOLSTREAM_SERVICES", HERE.parents[1] / ".services")).resolve()
COLLECTOR_BUILDER = "go.opentelemetry.io/collector/cmd/builder@v0.165.0"
SECURITY_PLUGIN = "org.opensearch.plugin:opensearch-security:2.19.1.0:zip"
PROMETHEUS = "github.com/prometheus/prometheus@v0.313.7"  # the module of release 3.13.7


class Unavailable(Exception):
    """This machine can't run the service, so its tests are skipped."""


def need(service, *programs, root=False):
    if root and os.geteuid() != 0:
        raise Unavailable(f"{service} needs root")
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{service} needs {program} on PATH")


def cached(name, install):
    """Return the service's folder, after filling it with `install` if no earlier call finished."""
    folder, done = CACHE / name, CACHE / f"{name}.done"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.log", "a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if not done.exists():
            print(f"fetching {name} into {CACHE}", file=sys.stderr)
            for command in install(folder):
                if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                    raise RuntimeError(f"could not fetch {name}:\n{Path(log.name).read_text()[-3000:]}")
            done.touch()
    return folder


def kafka():
    need("Kafka", "java")

    def install(folder):
        need("Kafka", "mvn")
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        yield ["mvn", "--batch-mode", "--file", HERE / "kafka/pom.xml", *copy]

    return cached("kafka-4.4.0", install)


def opensearch():
    def install(folder):
        need("OpenSearch", "micromamba")
        yield ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "opensearch=3.5.0"]
        (folder / "libexec/opensearch/plugins").mkdir(exist_ok=True)  # it won't start without

    return cached("opensearch-3.5.0", install)


def secured_opensearch():
    """With the security plugin. This is the newest version for which both are packaged; it needs a Java before 24."""

    def install(folder):
        need("OpenSearch with its security plugin", "micromamba", "mvn")
        yield ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "opensearch=2.19.1", "openjdk=21"]
        plugin = folder / "libexec/opensearch/plugins/opensearch-security"
        unpack = ["dependency:unpack", f"-Dartifact={SECURITY_PLUGIN}", f"-DoutputDirectory={plugin}"]
        # Maven leaves its markers in the working directory.
        yield ["env", f"--chdir={folder}", "mvn", "--batch-mode", *unpack]

    return cached("opensearch-2.19.1-security", install)


def cctools():
    def install(folder):
        need("CCTools", "micromamba")
        yield ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "ndcctools=7.16"]

    return cached("cctools-7.16", install)


def debian():
    """A Debian 13 chroot with HTCondor and VictoriaMetrics."""

    def install(folder):
        need("The chroot with HTCondor and VictoriaMetrics", "debootstrap", root=True)
        yield [HERE / "condor-pool", "install", folder]

    return cached("debian-13", install)


def otel_collector():
    def install(folder):
        need("The OpenTelemetry Collector", "go")
        folder.mkdir(exist_ok=True)
        manifest = (HERE / "otelcol/manifest.yaml").read_text()
        (folder / "manifest.yaml").write_text(manifest.replace("dist:\n", f"dist:\n  output_path: {folder}/build\n"))
        yield ["env", f"GOBIN={folder}", "go", "install", COLLECTOR_BUILDER]
        yield [folder / "builder", "--config", folder / "manifest.yaml"]

    return cached("otelcol-0.165.0", install)


def prometheus():
    """With promtool. It is built here, since conda-forge's and Debian's take no OTLP."""

    def install(folder):
        need("Prometheus", "go")
        folder.mkdir(exist_ok=True)
        yield ["go", "-C", folder, "mod", "download", PROMETHEUS]
        modules = subprocess.run(["go", "env", "GOMODCACHE"], capture_output=True, text=True, check=True).stdout.strip()
        build = ["build", "-tags=remove_all_sd", "-ldflags=-s -w", "-o", folder, "./cmd/prometheus", "./cmd/promtool"]
        yield ["env", "GOWORK=off", "go", "-C", f"{modules}/{PROMETHEUS}", *build]

    return cached("prometheus-3.13.7", install)


def docker_compose():
    def install(folder):
        need("Docker Compose", "micromamba")
        yield ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "docker-compose=5.5.1"]

    return cached("docker-compose-5.5.1", install)


if __name__ == "__main__":
    for service in (kafka, opensearch, secured_opensearch, cctools, debian, otel_collector, prometheus, docker_compose):
        try:
            service()
        except Unavailable as reason:
            print(f"skipping: {reason}", file=sys.stderr)
