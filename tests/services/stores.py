"""OpenSearch, VictoriaMetrics and the OpenTelemetry Collector."""

import json
import os
import shutil
import subprocess

from tests.services import fetch
from tests.services.certificates import Certificates
from tests.services.process import Process, answers, free_port, listens, wait_for, web

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


def not_as_root(folder, prefix):
    """A command prefix for OpenSearch, which refuses to run as root."""
    if os.geteuid() != 0:
        return []
    if subprocess.run([*AS_NOBODY, "test", "-r", prefix, "-a", "-r", folder]).returncode == 0:
        subprocess.run(["chown", "-R", "nobody", folder], check=True)
        return AS_NOBODY
    return ["unshare", "--user", "--map-user=65534", "--map-group=65534"]  # the files lie in root's private folders


class OpenSearch(Process):
    admin = None  # the name and password that `call` uses

    def __init__(self, folder, prefix=None, more_settings=None):
        prefix, port = prefix or fetch.opensearch(), free_port(2)
        self.url = f"http://127.0.0.1:{port}"
        shutil.copytree(prefix / "libexec/opensearch/config", folder / "config", dirs_exist_ok=True)
        options = folder / "config/jvm.options"
        into_the_install = ("Xlog:gc", "HeapDumpOnOutOfMemoryError")
        kept = [line for line in options.read_text().splitlines() if not any(o in line for o in into_the_install)]
        options.write_text("\n".join(kept))
        (folder / "tmp").mkdir()
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": port + 1,
            "path.data": folder / "data",
            "path.logs": folder / "logs",
            "http.max_content_length": "6mb",  # small enough for a test to exceed
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            **(more_settings or {}),
        }
        argv = [*not_as_root(folder, prefix), prefix / "bin/opensearch", *(f"-E{k}={v}" for k, v in settings.items())]
        env = {
            "OPENSEARCH_JAVA_HOME": f"{prefix}/lib/jvm",
            "OPENSEARCH_PATH_CONF": f"{folder}/config",
            "OPENSEARCH_TMPDIR": f"{folder}/tmp",
            "OPENSEARCH_JAVA_OPTS": "-Xms768m -Xmx768m -XX:TieredStopAtLevel=1",
        }
        super().__init__(argv, folder / "opensearch.log", env)
        self.reserve_ports(port, 2)

    def ready(self):
        return answers(f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s")

    def call(self, method, path, body=None):
        def served():
            """An index that a sink has just made answers 503 until its shard has started."""
            reply = web.request(method, f"{self.url}/{path}", json=body, timeout=60, auth=self.admin)
            return reply.status_code != 503 and reply

        reply = wait_for(served, f"OpenSearch to serve {path}")
        assert reply.is_success, reply.text
        return reply.json()

    def documents(self, indices, **terms):
        """Every stored document whose fields equal `terms`."""
        self.call("POST", f"{indices}/_refresh")
        query = {"bool": {"filter": [{"term": {field: value}} for field, value in terms.items()]}}
        found, after = [], {}
        while True:
            body = {"size": 10000, "query": query, "sort": ["_id"], **after}
            hits = self.call("POST", f"{indices}/_search", body)["hits"]["hits"]
            found += [hit["_source"] for hit in hits]
            if len(hits) < 10000:
                return found
            after = {"search_after": hits[-1]["sort"]}


class VictoriaMetrics(Process):
    def __init__(self, folder):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.otlp = f"{self.url}/opentelemetry"
        flags = [f"-httpListenAddr={address}", f"-storageDataPath={folder}/data", "-retentionPeriod=100y"]
        flags += ["-search.latencyOffset=0s", "-search.disableCache", "-dedup.minScrapeInterval=1ms"]
        super().__init__([fetch.debian() / "usr/bin/victoria-metrics", *flags], folder / "victoria.log")

    def ready(self):
        return answers(f"{self.url}/health")

    def series(self, selector):
        """Each matching series as (labels, {epoch seconds: value}). A stale marker's value is None."""
        web.get(f"{self.url}/internal/force_flush", timeout=60).raise_for_status()
        reply = web.get(f"{self.url}/api/v1/export", params={"match[]": selector, "start": 1}, timeout=60)
        found = {}
        for row in map(json.loads, reply.raise_for_status().text.splitlines()):
            samples = found.setdefault(tuple(sorted(row["metric"].items())), {})
            samples.update(zip((ms // 1000 for ms in row["timestamps"]), row["values"]))
        return [(dict(labels), samples) for labels, samples in found.items()]


class OtelCollector(Process):
    """Receives OTLP over HTTP and gRPC, plain and with mutual TLS, and answers once the store behind has."""

    def __init__(self, folder, store):
        self.port = free_port(4)
        self.certificates = Certificates(folder)
        http, grpc, secure_http, secure_grpc = (f"127.0.0.1:{self.port + n}" for n in range(4))
        self.endpoints = {"http/protobuf": f"http://{http}", "grpc": f"http://{grpc}"}
        self.secure_endpoints = {"http/protobuf": f"https://{secure_http}", "grpc": f"https://{secure_grpc}"}
        server = str(self.certificates.server)
        tls = {"cert_file": server, "key_file": server, "client_ca_file": str(self.certificates.ca)}
        small = {"max_request_body_size": 2**20}, {"max_recv_msg_size_mib": 1}  # for a test to exceed
        config = {
            "receivers": {
                "otlp": {"protocols": {"http": {"endpoint": http} | small[0], "grpc": {"endpoint": grpc} | small[1]}},
                "otlp/tls": {
                    "protocols": {
                        "http": {"endpoint": secure_http, "tls": tls},
                        "grpc": {"endpoint": secure_grpc, "tls": tls},
                    }
                },
            },
            "exporters": {
                "otlp_http": {
                    "endpoint": store.otlp,
                    "sending_queue": {"enabled": False},
                    "retry_on_failure": {"enabled": False},
                }
            },
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"metrics": {"receivers": ["otlp", "otlp/tls"], "exporters": ["otlp_http"]}},
            },
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        argv = [fetch.otel_collector() / "build/otelcol", "--config", folder / "config.yaml"]
        super().__init__(argv, folder / "otelcol.log")

    def ready(self):
        return all(listens(self.port + n) for n in range(4))
