"""Start, wait for and stop a child process."""

import os
import socket
import subprocess
import threading
import time
from itertools import cycle, islice

import httpx

# Seconds that a test waits for anything. This is to end a hang: a busy machine is many times slower than an idle one.
PATIENCE = 180
# For plain HTTP. `httpx.get` would load every authority's certificate at each call.
web = httpx.Client(verify=False, limits=httpx.Limits(max_keepalive_connections=0))

_PORTS_A_WORKER = 5000


def _ports():
    """Each worker of a test run has a range of its own, so that two can't pick a port that neither has taken yet."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw3").removeprefix("gw"))
    first = 10000 + worker % 4 * _PORTS_A_WORKER
    ports = cycle(range(first, first + _PORTS_A_WORKER))
    return islice(ports, int.from_bytes(os.urandom(2)) % _PORTS_A_WORKER, None)


_unused_ports = _ports()
_picking = threading.Lock()


def free_port(span=1):
    """Return the first of `span` free ports. They lie below the range that outgoing connections mostly use."""
    while True:
        with _picking:
            ports = list(islice(_unused_ports, span))
        if ports != sorted(ports):
            continue
        try:
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return ports[0]


def wait_for(condition, what, seconds=PATIENCE):
    """Return the first true result of `condition`."""
    began = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(min(1, 0.05 + waited / 15))  # asking takes CPU from what is awaited
    return result


def answers(url):
    try:
        return web.get(url, timeout=2).is_success
    except httpx.TransportError:
        return False


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A child with its output in a file. As a context manager it runs from ready to stopped."""

    def __init__(self, argv, log, env=None):
        self.argv, self.log, self.env = [str(word) for word in argv], log, env or {}
        self.child, self.meant_to_run = None, False
        self._reservations = []

    def __enter__(self):
        try:
            return self.start().wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        for reservation in self._reservations:
            reservation.close()

    def reserve_ports(self, first, span):
        """Keep outgoing connections off a server's ports while it is down, or it could not start again.

        Some machines give them any port. A socket that is bound and does not listen lets the server bind too.
        """
        for port in range(first, first + span):
            reservation = socket.socket()
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind(("127.0.0.1", port))
            self._reservations.append(reservation)

    def ready(self):
        return True

    def start(self):
        with open(self.log, "a") as log:
            self.child = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | self.env
            )
        self.meant_to_run = True
        return self

    def output(self):
        return self.log.read_text(errors="replace")

    def running(self):
        return self.child is not None and self.child.poll() is None

    def wait_until(self, condition, what, seconds=PATIENCE):
        """Like `wait_for`, but fail at once, with the log, if the process ends."""

        def check():
            if result := condition():
                return result
            assert self.running(), f"{self.log.name} ended before {what}:\n{self.output()[-3000:]}"
            return None

        return wait_for(check, lambda: f"{what}; {self.log.name} ends:\n{self.output()[-3000:]}", seconds)

    def wait_until_ready(self):
        self.wait_until(self.ready, "readiness", 240)
        return self

    def stop(self):
        """Ask the process to end, and return its exit status."""
        self.meant_to_run = False
        self.child.terminate()
        return self.child.wait(PATIENCE)

    def kill(self):
        self.meant_to_run = False
        if self.child:
            self.child.kill()
            self.child.wait()
