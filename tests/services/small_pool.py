"""A second HTCondor pool, with tight limits, in which each reason for a job to wait can be made to happen."""

import signal

from tests.services.condor import ScratchDaemon
from tests.services.process import PATIENCE, wait_for

SETTINGS = {
    "DAEMON_LIST": "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD",
    "LIBEXEC": "/usr/libexec/condor",
    "EXECUTE": "$(LOCAL_DIR)/execute",
    "RUN": "$(LOCAL_DIR)",
    "PROCD_ADDRESS": "$(LOCK)/procd",
    "SCHEDD_ADDRESS_FILE": "$(LOG)/schedd_address",
    "COLLECTOR_ADDRESS_FILE": "$(LOG)/collector_address",
    "UID_DOMAIN": "example.org",
    "ALLOW_ADMINISTRATOR": "127.0.0.1",
    "MAIL": "/bin/true",
    "BASE_CGROUP": "",
    "DISCARD_SESSION_KEYRING_ON_STARTUP": "false",
    "SINGULARITY": "",
    "DOCKER": "",
    "RUNBENCHMARKS": "false",
    "NUM_CPUS": 4,
    "MEMORY": 8000,
    "NUM_SLOTS_TYPE_1": 1,
    "SLOT_TYPE_1": "100%",
    "SLOT_TYPE_1_PARTITIONABLE": "true",
    "CLAIM_WORKLIFE": 0,
    "GROUP_NAMES": "physics",
    "GROUP_QUOTA_physics": 1,
    "GROUP_ACCEPT_SURPLUS": "false",
    "LICENSE_LIMIT": 1,
    "MAX_JOBS_RUNNING": 100,
    "NEGOTIATOR_INTERVAL": 1,
    "NEGOTIATOR_CYCLE_DELAY": 1,
    "NEGOTIATOR_MIN_INTERVAL": 1,
    "NEGOTIATOR_UPDATE_INTERVAL": 1,
    "SCHEDD_MIN_INTERVAL": 1,
    "SCHEDD_INTERVAL": 1,
    "UPDATE_INTERVAL": 1,
}


class SmallPool(ScratchDaemon):
    """One partitionable slot of four cores. It shares only the chroot with the main pool."""

    def __init__(self, chroot):
        super().__init__(chroot, "condor_master", SETTINGS)
        del self.argv[-2:]  # the port is the collector's, not the master's
        chroot.run("sh", "-ec", "for user in alice bob carol; do id $user || useradd -m $user; done")
        (self.folder / "execute").mkdir()
        self.folder.chmod(0o755)  # for the users who submit
        self.run("chown", "condor:", f"{self.settings['LOCAL_DIR']}/execute")

    def kill(self):
        self.child.send_signal(signal.SIGQUIT)  # the master stops its daemons and their jobs
        self.child.wait(PATIENCE)

    def run(self, *words, stdin=""):
        return self.pool.run(*self.env_words, *words, stdin=stdin)

    def ready(self):
        if not super().ready():
            return False
        return {"Machine", "Scheduler", "Negotiator"} <= set(self.run("condor_status", "-any", "-af", "MyType").split())

    def submit(self, *lines, user="alice", count=1):
        """Submit jobs that sleep, and return their cluster's id."""
        sleeper = ["executable = /bin/sleep", "arguments = 600", "transfer_executable = false"]
        description = "\n".join([*sleeper, "request_memory = 64", "request_disk = 1024", *lines, f"queue {count}\n"])
        command = ["runuser", "-u", user, "--", "env", "-C", f"/home/{user}", "condor_submit", "-terse", "-"]
        return int(self.run(*command, stdin=description).split(".")[0])

    def reconfigure(self, daemon, **settings):
        with open(self.folder / "config", "a") as config:
            config.writelines(f"{key} = {value}\n" for key, value in settings.items())
        self.run("condor_reconfig", "-daemon", daemon)

    def empty(self):
        self.run("sh", "-c", "condor_rm -all || true")  # it fails if there are no jobs
        wait_for(lambda: not self.run("condor_q", "-allusers", "-af", "ClusterId"), "the queue to empty")
        wait_for(lambda: self.run("condor_status", "-af", "Cpus").split() == ["4"], "the slot to be whole again")

    def wait_for_busy_cores(self, count):
        def busy_cores():
            return sum(map(int, self.run("condor_status", "-constraint", 'Activity == "Busy"', "-af", "Cpus").split()))

        wait_for(lambda: busy_cores() == count, f"{count} busy cores")
