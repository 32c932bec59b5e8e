"""What systemd would do for the roles, and the undoing of faults whose time is up."""

import time


class Supervisor:
    def __init__(self, site):
        self._site = site
        self._roles = []
        self._due = []
        self.unplanned_ends = 0

    def keep_running(self, role, process):
        self._roles.append((role, process))

    def processes(self, role):
        return [process for other, process in self._roles if other == role]

    def retire(self, role):
        for process in self.processes(role):
            process.kill()
            self._roles.remove((role, process))

    def after(self, seconds, action):
        self._due.append((time.monotonic() + seconds, action))

    def supervise(self, seconds):
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            for when, action in list(self._due):
                if when < now:
                    self._due.remove((when, action))
                    action()
            for _, process in self._roles:
                if not process.running():
                    if process.meant_to_run:
                        self.unplanned_ends += 1
                    process.start()
            time.sleep(0.1)

    def until(self, condition, what):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting for {what}{self._site.logs()}"
            self.supervise(0.5)
