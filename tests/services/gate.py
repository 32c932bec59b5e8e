"""Servers that stand in front of a real one, to cause the faults that it can't be made to show."""

import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import httpx


class HttpGate:
    """Passes each request on, unless `decide(request)` returns (status, headers, body) to answer with."""

    def __init__(self, upstream, certificates=None):
        self.requests, self.decide = [], lambda request: None
        gate = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                self.body, self.time = self.rfile.read(int(self.headers.get("content-length", 0))), time.monotonic()
                gate.requests.append(self)
                status, headers, body = gate.decide(self) or self.forward()
                self.send_response(status)
                for name, value in (headers | {"content-length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def forward(self, body=None):
                headers = {
                    name: value for name in ("content-type", "content-encoding") if (value := self.headers[name])
                }
                reply = client.request(self.command, upstream + self.path, content=body or self.body, headers=headers)
                return reply.status_code, {"content-type": reply.headers.get("content-type", "")}, reply.content

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        client = httpx.Client(timeout=60)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificates:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates.ca)
            context.load_cert_chain(certificates.server)
            context.verify_mode = ssl.CERT_REQUIRED
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(certificates)}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class GrpcGate:
    """Passes each export on, unless `decide(request, context)` returns a reply or aborts."""

    SERVICE = "opentelemetry.proto.collector.metrics.v1.MetricsService"

    def __init__(self, upstream):
        self.decide, self.metadata = lambda request, context: None, []
        self.forward = grpc.insecure_channel(upstream.removeprefix("http://")).unary_unary(f"/{self.SERVICE}/Export")
        handler = grpc.method_handlers_generic_handler(
            self.SERVICE, {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        )
        self._server = grpc.server(ThreadPoolExecutor(2), [handler])
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def _export(self, request, context):
        self.metadata.append(dict(context.invocation_metadata()))
        reply = self.decide(request, context)
        return self.forward(request) if reply is None else reply

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
