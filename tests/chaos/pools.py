"""Invented pools whose counters rise and restart, and whose groups come and go."""

import json
import random

DEFINITIONS = """
[ Name = "TotalIdleJobs"; TargetType = "Scheduler" ]
[ Name = "CondorVersion"; TargetType = "Scheduler" ]
[ Name = "JobsStarted"; Derivative = true; TargetType = "Scheduler" ]
[ Name = "Pool starts"; Value = JobsStarted; Derivative = true; Aggregate = "SUM"; TargetType = "Scheduler" ]
[ Name = "Pool peak"; Value = JobsStarted; Derivative = true; Aggregate = "MAX"; Window = 120;
  TargetType = "Scheduler" ]
[ Name = strcat("Cores_", Team); Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]
[ Name = "Load"; Value = LoadAvg; Aggregate = "AVG"; TargetType = "Machine" ]
[ Name = "TotalCpus"; TargetType = "Machine_slot1" ]
[ Name = "Demand"; Value = IdleJobs; Aggregate = "SUM"; TargetType = "Submitter";
  PrometheusLabels = strcat("user=\\"", Name, "\\"") ]
[ Name = "Held"; Value = 1; Aggregate = "SUM"; TargetType = "Job" ]
[ Name = "HeldMemory"; Value = MemoryUsage; Aggregate = "SUM"; TargetType = "Job" ]
"""


class Pool:
    def __init__(self, folder, seed, start):
        self.folder, self.time, self._random = folder, start, random.Random(seed)
        self._schedds = [{"Name": f"ap{n}", "JobsStarted": 0, "DaemonStartTime": start} for n in range(3)]
        self.files = []
        folder.mkdir(parents=True)

    def _ads(self):
        chance = self._random
        for schedd in self._schedds:
            if chance.random() < 0.05:
                schedd |= {"JobsStarted": 0, "DaemonStartTime": self.time - 30}
            if chance.random() < 0.7 or "LastHeardFrom" not in schedd:  # else the collector serves the same ad again
                schedd |= {"LastHeardFrom": self.time, "JobsStarted": schedd["JobsStarted"] + chance.randrange(90)}
            if chance.random() < 0.9:
                version = f"v{schedd['DaemonStartTime']}"
                yield {"MyType": "Scheduler", "TotalIdleJobs": chance.randrange(500), "CondorVersion": version} | schedd
        for n in range(chance.randrange(4, 9)):
            slot = {"Name": f"slot1@g{n}", "Machine": f"ep{n % 5}", "SlotID": 1, "TotalCpus": 8 + n}
            usage = {"Team": chance.choice("abcdef"), "Cpus": chance.randrange(1, 9), "LoadAvg": chance.random()}
            yield {"MyType": "Machine", "LastHeardFrom": self.time} | slot | usage
        for user in chance.sample(["ann", "bo", "cy", "di"], 2):
            yield {"MyType": "Submitter", "Name": user, "ScheddName": "ap0", "IdleJobs": chance.randrange(99)}

    def record(self):
        """Write the next minute's snapshot, where both the producer and the comparison will read it."""
        self.time += 60
        unfinished = self.folder / ".unfinished"
        unfinished.write_text(json.dumps(list(self._ads())))
        self.files.append(unfinished.rename(self.folder / f"{self.time}.json"))
