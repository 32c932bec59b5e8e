"""The invented run, with edges: its jobs are dealt into stages, and each waits for two of the stage before."""

import random
import re
from itertools import pairwise

from tests.workflows import invented


def run(jobs, tasks_per_job, stages=8):
    lines = list(invented.run(jobs, tasks_per_job=tasks_per_job))
    head, rng, tasks = lines[1].replace("static.start", "{}.edge").rstrip(), random.Random(1), {}
    for line in lines:
        if found := re.search(r"wf\.map\.task_job .* job\.id=(\S+) task\.id=(\S+)", line):
            tasks.setdefault(found[1], []).append(found[2])
    names, size = list(tasks), -(-jobs // stages)
    for earlier, later in pairwise(names[first : first + size] for first in range(0, jobs, size)):
        for child in later:
            for parent in rng.choices(earlier, k=2):
                lines.append(f"{head.format('job')} parent.job.id={parent} child.job.id={child}\n")
                edge = f"{head.format('task')} parent.task.id={tasks[parent][0]}"
                lines += [f"{edge} child.task.id={task}\n" for task in tasks[child]]
    return lines
