"""A one-machine HTCondor pool."""

import fcntl
import subprocess

from tests.services import fetch
from tests.services.process import free_port


class CondorPool:
    def __init__(self):
        fetch.need("HTCondor", "unshare", root=True)
        self.root = fetch.debian()
        self.port = free_port(20)
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.lock = open(fetch.CACHE / "condor.lock", "w")
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise fetch.Unavailable("HTCondor's chroot is in use by another test run or by `make stack`") from None
        self.control("stop")  # one that a killed test run left behind
        self.control("start", self.port)
        return self

    def __exit__(self, *_):
        self.control("stop")
        self.lock.close()

    def control(self, verb, *words, stdin=""):
        argv = [fetch.HERE / "condor-pool", verb, self.root, *map(str, words)]
        result = subprocess.run(argv, input=stdin, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run(self, *words, stdin=""):
        return self.control("run", *words, stdin=stdin)

    def submit(self, description, user="alice"):
        """Submit jobs, and return their cluster's id."""
        command = ["runuser", "-u", user, "--", "env", "-C", f"/home/{user}", "condor_submit", "-terse", "-"]
        return int(self.run(*command, stdin=description).split(".")[0])

    def sleepers(self, count, seconds=600, user="alice"):
        lines = ["executable = /bin/sleep", f"arguments = {seconds}", "transfer_executable = false"]
        return self.submit("\n".join([*lines, "request_memory = 64", "request_disk = 1024", f"queue {count}\n"]), user)

    def running_jobs(self):
        return self.run("condor_q", "-allusers", "-af", "JobStatus").split().count("2")
