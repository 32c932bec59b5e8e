"""An invented Pegasus run, as monitord's bp events: clusters, grid jobs, evictions, retries and POST verdicts."""

import random
import time
import uuid

START = 1_780_000_000


class _Run:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.id = str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def line(self, when, event, **fields):
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime(when))
        text = " ".join(f"{key.replace('__', '.')}={value}" for key, value in fields.items())
        return f"ts={stamp} event=stampede.{event} level=Info xwf.id={self.id} {text}".rstrip() + "\n"

    def attempt(self, job, tasks, number, now):
        """Yield one attempt's lines, and return its end and whether it succeeded."""
        rng, ids, sequence = self.rng, {"job__id": job, "job_inst__id": number}, iter(range(1, 100))
        site = rng.choice(("campus", "cloud"))

        def state(event, **fields):
            return self.line(now, f"job_inst.{event}", **ids, js__id=next(sequence), sched__id=f"{number}.0", **fields)

        yield self.line(now, "job_inst.submit.start", **ids, js__id=1, sched__id=f"{number}.0", site=site)
        yield state("submit.end", status=0)
        if site == "cloud":
            now += rng.randint(1, 30)
            yield state("grid.submit.end", status=0)
        for evicted in [True] * (rng.random() < 0.15) + [False]:
            now += rng.randint(1, 900)
            yield state("main.start", stdout__file="out", stderr__file="err")
            if evicted:
                now += rng.randint(10, 300)
                yield state("main.term", status=-1)
        began, clock, status = now, now + 1.0, 0
        for position, (task, step) in enumerate(tasks, 1):
            duration, code = round(rng.uniform(1, 200), 3), 256 * (rng.random() < 0.04)
            yield self.line(
                int(clock), "inv.end", **ids, inv__id=position, task__id=task, transformation=step,
                start_time=int(clock), dur=duration, remote_cpu_time=round(duration * 0.8, 3), exitcode=code,
                executable="/bin/step",
            )  # fmt: skip
            clock, status = clock + duration, status or code
        now = int(clock) + 2
        yield state("main.term", status=0)
        host = rng.randrange(6)
        place = {"hostname": f"{site}{host}.example.org", "ip": f"192.0.2.{host + 1}", "site": site}
        yield self.line(now, "job_inst.host.info", **ids, **place)
        cluster = {"cluster__start": began, "cluster__dur": round(clock - began, 3)} if len(tasks) > 1 else {}
        yield state(
            "main.end", site=site, local__dur=now - began, multiplier_factor=rng.choice((1, 1, 4)), exitcode=status,
            status=-bool(status), stdout__file="out", stderr__file="err", **cluster,
        )  # fmt: skip
        yield state("post.start")
        post_began, now = now, now + rng.randint(1, 8)
        verdict = 256 * bool(status or rng.random() < 0.08)
        yield state("post.term")
        yield self.line(
            now, "inv.end", **ids, inv__id=-2, transformation="dagman::post", start_time=post_began,
            dur=now - post_began, exitcode=verdict, executable="/bin/check",
        )  # fmt: skip
        yield state("post.end", status=-bool(verdict), exitcode=verdict)
        return now, not verdict


def run(jobs=40, seed=1, tasks_per_job=6, start=START):
    invented = _Run(seed)
    rng, line = invented.rng, invented.line
    yield line(
        start, "wf.plan", root__xwf__id=invented.id, dax__label="survey", dax__version="5.0", dax__file="survey.yml",
        dag__file__name="survey-0.dag", submit__hostname="submit.example.org", submit__dir="/home/alice/run0001",
        planner__version="5.1.3", argv="--submit", user="alice",
    )  # fmt: skip
    yield line(start, "static.start")
    plan = {}
    for j in range(jobs):
        step = rng.choice(("align", "filter", "stack"))
        plan[f"{step}_{j}"] = [(f"ID{j}_{t}", step) for t in range(rng.randint(1, tasks_per_job))]
    for job, tasks in plan.items():
        for task, step in tasks:
            yield line(start, "task.info", task__id=task, type=1, type_desc="compute", transformation=step)
        yield line(
            start, "job.info", job__id=job, submit_file=f"{job}.sub", type=1, type_desc="compute",
            clustered=int(len(tasks) > 1), max_retries=1, executable="/bin/step", task_count=len(tasks),
        )  # fmt: skip
    for job, tasks in plan.items():
        yield from (line(start, "wf.map.task_job", job__id=job, task__id=task) for task, _ in tasks)
    yield line(start, "static.end")
    yield line(start + 5, "xwf.start", restart_count=0)
    attempts, last, failed = 0, start, False
    for position, (job, tasks) in enumerate(plan.items()):
        now = start + 10 + position * 20
        for _ in range(2):
            attempts += 1
            now, succeeded = yield from invented.attempt(job, tasks, attempts, now + 5)
            if succeeded:
                break
        last, failed = max(last, now), failed or not succeeded
    yield line(last + 5, "xwf.end", restart_count=0, status=-failed)
