"""A one-machine HTCondor pool."""

import fcntl
import gzip
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.helpers import RECORDINGS
from tests.services import fetch
from tests.services.process import Process, free_port, listens, wait_for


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
        result = subprocess.run(argv, input=stdin, capture_output=True, text=True, errors="surrogateescape")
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

    def recorded_ads(self):
        return gzip.decompress((RECORDINGS / "collector-1.long.gz").read_bytes()).decode()

    def scratch_collector(self, **settings):
        return ScratchCollector(self, settings)


SCRATCH = {
    "RELEASE_DIR": "/usr",
    "NETWORK_HOSTNAME": "cm.example.org",
    "NETWORK_INTERFACE": "127.0.0.1",
    "BIND_ALL_INTERFACES": "false",
    "ENABLE_IPV6": "false",
    "USE_SHARED_PORT": "false",
    "WANT_UDP_COMMAND_SOCKET": "false",
    "CONDOR_DEVELOPERS": "NONE",
    "CONDOR_DEVELOPERS_COLLECTOR": "NONE",
    "COLLECTOR_NAME": "scratch",
    "CLASSAD_LIFETIME": "86400",
    "TRUST_DOMAIN": "example.org",
    "SEC_USE_FAMILY_SESSION": "false",
    **{f"SEC_DEFAULT_{what}": "OPTIONAL" for what in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")},
    **{f"ALLOW_{what}": "127.0.0.1" for what in ("READ", "WRITE", "DAEMON", "NEGOTIATOR")},
}
COMMANDS = {
    "Machine": "UPDATE_STARTD_AD",
    "StartD": "UPDATE_STARTD_AD",
    "Scheduler": "UPDATE_SCHEDD_AD",
    "Submitter": "UPDATE_SUBMITTOR_AD",
    "DaemonMaster": "UPDATE_MASTER_AD",
    "Negotiator": "UPDATE_NEGOTIATOR_AD",
    "Collector": "UPDATE_COLLECTOR_AD",
    "Accounting": "UPDATE_ACCOUNTING_AD",
}


class ScratchDaemon(Process):
    """A real daemon with a config and a folder of its own, and no master."""

    def __init__(self, pool, program, settings):
        self.pool, self.port = pool, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(dir=pool.root / "tmp"))
        inner = f"/tmp/{self.folder.name}"
        own = dict.fromkeys(("LOCAL_DIR", "LOG", "LOCK", "SPOOL"), inner) | {"COLLECTOR_HOST": self.address}
        own |= {"SEC_TOKEN_POOL_SIGNING_KEY_FILE": f"{inner}/key", "HISTORY": f"{inner}/history"}
        self.settings = SCRATCH | own | settings
        (self.folder / "config").write_text("".join(f"{key} = {value}\n" for key, value in self.settings.items()))
        self.env_words = ["env", f"CONDOR_CONFIG={inner}/config"]
        pool.run("chown", "-R", "condor:", inner)
        command = [*self.env_words, program, "-f", "-p", self.port]
        super().__init__([fetch.HERE / "condor-pool", "run", pool.root, *command], self.folder / "output")

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def ready(self):
        return listens(self.port)


class ScratchSchedd(ScratchDaemon):
    """Has no jobs, and serves whatever is in its `history` file."""

    def __init__(self, collector, name, settings):
        shared = {key: collector.settings[key] for key in ("COLLECTOR_HOST", "SEC_TOKEN_POOL_SIGNING_KEY_FILE")}
        super().__init__(
            collector.pool, "condor_schedd", {"SCHEDD_NAME": f"{name}@", "USE_PROCD": "false"} | shared | settings
        )
        self.collector, self.name, self.history = collector, f"{name}@", self.folder / "history"

    def ready(self):
        return self.name in self.collector.status("-schedd", "-af", "Name").split()


class ScratchCollector(ScratchDaemon):
    """Has no pool behind it, and holds the ads that it is given."""

    def __init__(self, pool, settings):
        super().__init__(pool, "condor_collector", settings)

    def schedd(self, name, **settings):
        return ScratchSchedd(self, name, settings)

    def status(self, *words):
        return self.pool.run(*self.env_words, "condor_status", *words)

    def token(self, identity):
        wait_for((self.folder / "key").exists, "the signing key")
        return self.pool.run(*self.env_words, "condor_token_create", "-identity", identity, "-authz", "READ")

    def advertise(self, text, wait=True):
        by_type, names = {}, set()
        for ad in text.strip().split("\n\n"):
            kind, name = (re.search(rf'(?m)^{key} = "(.*)"', ad)[1] for key in ("MyType", "Name"))
            by_type.setdefault(kind, []).append(ad if "MyAddress" in ad else f'{ad}\nMyAddress = "<127.0.0.1:9>"')
            names.add(f"{kind} {name}")
        for kind, some in by_type.items():
            command = ["condor_advertise", "-tcp", "-multiple", COMMANDS.get(kind, "UPDATE_AD_GENERIC")]
            self.pool.run(*self.env_words, *command, stdin="\n\n".join(some) + "\n")
        if wait:
            wait_for(lambda: names <= set(self.status("-any", "-af", "MyType", "Name").splitlines()), "the ads")
