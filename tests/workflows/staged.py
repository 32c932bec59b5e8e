"""The invented run in stages, where each job waits for two of the stage before. As a program: JOBS TASKS_PER_JOB."""

import re
import sys
from itertools import takewhile

from tests.workflows import invented

STAGES = 8


def run(jobs, tasks_per_job):
    source, tasks, ends, attempts = invented._Run(seed=1), {}, {}, 0
    for line in takewhile(lambda line: "xwf.start" not in line, invented.run(jobs, tasks_per_job=tasks_per_job)):
        if found := re.search(r"wf\.map\.task_job .* job\.id=((\w+)_\d+) task\.id=(\S+)", line):
            tasks.setdefault(found[1], []).append((found[3], found[2]))
        yield line
    yield source.line(invented.START, "xwf.start", restart_count=0)
    names, size = list(tasks), -(-jobs // STAGES)
    for position, job in enumerate(names):
        first = position - position % size
        parents = source.rng.choices(names[first - size : first], k=2) if first else []
        for parent in parents:
            yield source.line(0, "job.edge", parent__job__id=parent, child__job__id=job)
            for task, _ in tasks[job]:
                yield source.line(0, "task.edge", parent__task__id=tasks[parent][0][0], child__task__id=task)
        ends[job] = max([invented.START + position // 5, *(ends[parent] for parent in parents)])
        for _ in range(2):
            attempts += 1
            ends[job], succeeded = yield from source.attempt(job, tasks[job], attempts, ends[job] + 5)
            if succeeded:
                break
    yield source.line(max(ends.values()) + 5, "xwf.end", restart_count=0, status=-1)


if __name__ == "__main__":
    sys.stdout.writelines(run(*map(int, sys.argv[1:])))
