"""A CCTools catalog, a manager of each kind, and a worker for each.

Managers can't be told to bind to loopback, so all of it runs in a network namespace that has nothing else. Relays
bring the catalog's two ports out to this one's loopback.
"""

import ctypes
import os
import select
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.services import fetch
from tests.services.certificates import Certificates
from tests.services.process import Process

CATALOG, SECURE = 19700, 19702
CLONE_NEWNET = 0x40000000
# Without -u, a catalog reports to a public one.
SCRIPT = f"""
ip link set lo up
hostname localhost
cd "$1"
catalog_server -I 127.0.0.1 -p {CATALOG} -u $CATALOG_HOST -H history -P {SECURE} -C server.pem -K server.pem &
until (exec 3<>/dev/tcp/127.0.0.1/{CATALOG + 1}) 2>/dev/null; do sleep 0.1; done
python "$2" wq 19710 "bob's-wq" &
python "$2" vine 19720 demo-vine &
sleep 3
mkdir w1 w2
work_queue_worker --cores 4 --memory 2000 --disk 2000 -s w1 127.0.0.1 19710 &
vine_worker --cores 4 --memory 2000 --disk 2000 -s w2 127.0.0.1 19720 &
wait
"""


class CCTools(Process):
    def __init__(self, folder):
        fetch.need("CCTools' network namespace", "unshare", "nsenter", "ip", root=True)
        self.certificates, self._relays = Certificates(folder), []
        env = {"PATH": f"{fetch.cctools()}/bin:{os.environ['PATH']}", "CATALOG_HOST": f"127.0.0.1:{CATALOG}"}
        apart = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        argv = [*apart, "bash", "-c", SCRIPT, "-", folder, fetch.HERE / "cctools_manager.py"]
        super().__init__(argv, folder / "cctools.log", env | {"TMPDIR": str(folder), "USER": "tester"})
        self.url, self.secure_url = f"http://{self._relay(CATALOG)}", f"https://{self._relay(SECURE)}"

    def __exit__(self, *_):
        for relay in self._relays:
            relay.shutdown()
            relay.server_close()
        self.kill()

    def _connect(self, port):
        def inside():
            with open(f"/proc/{self.child.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.create_connection(("127.0.0.1", port))

        with ThreadPoolExecutor(1) as thread:  # which stays in that namespace, and so is thrown away
            return thread.submit(inside).result()

    def _relay(self, port):
        connect = self._connect

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError), connect(port) as inner:
                    other = {inner: self.request, self.request: inner}
                    while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)

        self._relays.append(relay := ThreadingTCPServer(("127.0.0.1", 0), Handler))
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        return f"127.0.0.1:{relay.server_address[1]}"

    def status(self, program, *options):
        if os.readlink(f"/proc/{self.child.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
            return ""  # it has not moved into its namespace yet
        argv = ["nsenter", f"--net=/proc/{self.child.pid}/ns/net", program, *options]
        return subprocess.run(argv, env=os.environ | self.env, capture_output=True, text=True).stdout

    def summaries(self):
        """For each project, what the status tools say of it: waiting, running, complete and workers."""
        rows = [
            line.split() for tool in ("work_queue_status", "vine_status") for line in self.status(tool).splitlines()[1:]
        ]
        return {row[0]: tuple(map(int, row[3:])) for row in rows}

    def ready(self):
        return len(self.summaries()) == 2
