"""Run a site's commands as they are deployed: as another user, in a root folder and a mount namespace of their own."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import ROOT
from tests.services import fetch
from tests.services.process import PATIENCE, Process, free_port
from tests.services.site import write_config

_INSTALLED = "/opt/poolstream"
_HEALTH_PORT = "8080"
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
_SYSTEM_FILES = ("/etc/alternatives", "/etc/hosts", "/etc/ld.so.cache", "/etc/nsswitch.conf", "/etc/ssl")
# The editable install links to the repository's files.
_OUR_FOLDERS = ("build", "cli", "core", "metric_defs", "producers", "sinks", "streams", "views")


def need_sandbox():
    fetch.need("A deployment's conditions", "unshare", "chroot", "setpriv", "prlimit", root=True)


class _Root:
    """A root folder, and the commands that fill it."""

    def __init__(self, folder):
        self.folder = folder
        self.commands = [["mount", "-t", "tmpfs", "-o", "mode=755", "root", folder]]

    def make_folder(self, path, uid=0):
        self.commands.append(["install", "-d", "-o", uid, f"{self.folder}{path}"])

    def mount(self, path, *arguments):
        self.commands.append(["mount", "--mkdir", *arguments, f"{self.folder}{path}"])

    def bind(self, source, path, writable=False):
        if os.path.isfile(source):
            self.commands.append(["install", "-D", "-m", "644", source, f"{self.folder}{path}"])
        else:
            self.mount(path, "--bind", "-o", "rw" if writable else "ro", source)

    def write(self, path, line):
        self.commands.append(["sh", "-c", 'echo "$0" >"$1"', line, f"{self.folder}{path}"])

    def make_read_only(self):
        self.commands.append(["mount", "-o", "remount,bind,ro", self.folder])

    def entering(self, argv):
        """Return the command that makes the mounts and then becomes `argv`, with the same process id."""
        commands = [["umask", "022"], *self.commands, ["exec", "chroot", self.folder, *argv]]
        script = "\n".join(shlex.join(map(str, command)) for command in commands)
        return ["unshare", "--mount", "sh", "-ec", script]


class Deployment:
    """`conditions_of` is `in_compose` or `under_systemd`. The commands can also read the folders in `readable`."""

    def __init__(self, site, conditions_of, readable=()):
        self._site = site
        self._conditions_of = conditions_of
        self._readable = readable
        self._health_ports = {}
        self._config_folder = site.folder / "deployed-config"
        self._config_folder.mkdir()
        self._config_folder.chmod(0o755)
        self.configure()

    def configure(self, **changes):
        """Write the site's config, with some tables replaced. It leaves the state folder to the deployment."""
        tables = self._site.tables | {"producer": {}} | changes
        write_config(self._config_folder / "site.toml", tables).chmod(0o644)

    def volume(self, name):
        return self._site.folder / "volumes" / name

    def _root(self, conditions):
        root = _Root(Path(tempfile.mkdtemp(prefix="root-", dir=self._site.folder)))
        root.make_folder("/tmp")
        root.make_folder(conditions.home, conditions.uid)
        for path in conditions.private_folders + conditions.shared_folders:
            root.mount(path, "-t", "tmpfs", "-o", "mode=1777", "temporary")
        root.mount("/proc", "-t", "proc", "proc")
        root.mount("/dev", "--rbind", "/dev")

        # Each is mounted by itself, since another user may not be able to enter the folders above it.
        ours = [ROOT / name for name in _OUR_FOLDERS]
        for path in (*_SYSTEM_FOLDERS, *_SYSTEM_FILES, sys.base_prefix, sys.prefix, *ours, *self._readable):
            if os.path.exists(path):
                root.bind(path, path)
        root.bind(sys.prefix, _INSTALLED)
        root.bind(self._config_folder, conditions.config_folder)
        for path, source in conditions.copied.items():
            root.bind(ROOT / source, path)
        root.write("/etc/passwd", f"poolstream:x:{conditions.uid}:{conditions.uid}::{conditions.home}:/bin/sh")

        for path, (name, writable) in conditions.volumes.items():
            self.volume(name).mkdir(mode=0o700, parents=True, exist_ok=True)
            os.chown(self.volume(name), conditions.uid, conditions.uid)
            root.bind(self.volume(name), path, writable)
        if conditions.read_only_root:
            root.make_read_only()
        return root

    def _command(self, name, argv, variables=None):
        conditions = self._conditions_of(name)
        # Each container has its own ports, and here all share the host's.
        port = self._health_ports.setdefault(name, str(free_port()))
        argv = [re.sub(rf"\b{_HEALTH_PORT}\b", port, word) for word in argv]
        environment = conditions.environment | {"HOME": conditions.home} | (variables or {})
        # The hard limit is the soft one here, so that no role gets by only through raising it.
        words = ["prlimit", f"--nofile={conditions.open_files}"]
        words += ["setpriv", f"--reuid={conditions.uid}", f"--regid={conditions.uid}", "--clear-groups"]
        words += ["--no-new-privs", "--bounding-set=-all"]
        words += ["env", "--ignore-environment", f"--chdir={conditions.working_directory}"]
        words += [f"{variable}={value}" for variable, value in environment.items()]
        return self._root(conditions).entering(words + argv)

    def start(self, name, *options):
        """Start a service or a unit, with any options after its own."""
        own = self._conditions_of(name).argv
        if "$OPTIONS" in own[-1]:
            argv = self._command(name, own, {"OPTIONS": " ".join(options)})
        else:
            argv = self._command(name, [*own, *options])
        log = self._site.folder / f"{name}-{len(self._site.processes)}.log"
        process = Process(argv, log).start()
        self._site.processes.append(process)
        return process

    def finish(self, name, *options):
        """Run one that ends by itself, and return its output."""
        process = self.start(name, *options)
        process.meant_to_run = False
        assert process.child.wait(PATIENCE) == 0, process.output()
        return process.output()

    def execute(self, name, *argv):
        """Run another command under a service's conditions, as `docker compose exec` does."""
        return subprocess.run(self._command(name, argv), capture_output=True, text=True, timeout=PATIENCE)

    def passes_health_check(self, name):
        return self.execute(name, *self._conditions_of(name).health_check).returncode == 0
