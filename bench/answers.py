"""`job` and `waste` as whole commands, and the served pages, on archives of a million jobs."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles
from urllib.parse import quote

from bench import agreement, year
from bench.measuring import RUNS, peak_mb, say
from tests.helpers import PROGRAM, cli
from tests.services.process import Process, answers, free_port, wait_for, web

KEYS = ("job_s", "waste_s", "page_s", "viewers_p95_s", "serve_mb")
_RANGES = ("1h", "24h", "30d", "365d")
_VIEWERS = 50
_REFRESH = 15
_REFRESHES = 4


def _timed(function, *arguments):
    began = time.monotonic()
    result = function(*arguments)
    return time.monotonic() - began, result


def _command(shelf, command, *words):
    runs = [_timed(cli, command, shelf.config, *words, "--format=json") for _ in range(RUNS)]
    return median(seconds for seconds, _ in runs), json.loads(runs[0][1].stdout)


def _a_job(shelf):
    query = """SELECT GlobalJobId, Owner, "group", split_part(LastRemoteHost, '@', -1) FROM jobs
        WHERE NumShadowStarts = 2 AND "group" IS NOT NULL AND outcome = 'succeeded' ORDER BY time DESC LIMIT 1"""
    return shelf.query(query)[0]


def _commands(lab):
    shelf = year.month_of_jobs(lab)
    job, *_ = _a_job(shelf)
    job_s, story = _command(shelf, "job", job.split("#")[1])
    agreement.agree("the job's story", {"attempts": len(story["attempts"])}, {"attempts": 2})
    waste_s, waste = _command(shelf, "waste")
    [(jobs,)] = shelf.query("SELECT count(*) FROM jobs WHERE core_hours > 0")
    agreement.agree("the jobs of the month", {"jobs": waste["total"]["jobs"]}, {"jobs": jobs})
    return {"job_s": job_s, "waste_s": waste_s, "waste_jobs": jobs}


def _fetch(url):
    response = web.get(url, timeout=60)
    assert response.status_code == 200, f"{url}: {response.text}"
    return response


def _slowest_page(base, paths):
    """Each run asks for a range that is a second longer, so that no answer is one that the server has kept."""
    seconds = {}
    for path in paths:
        for name in _RANGES:
            length = {"h": 3600, "d": 86400}[name[-1]] * int(name[:-1])
            joiner = "&" if "?" in path else "?"
            urls = [f"{base}/api{path}{joiner}from={length + run}s" for run in range(RUNS)]
            seconds[f"{path} for {name}"] = median(_timed(_fetch, url)[0] for url in urls)
        say(f"  {path}: " + ", ".join(f"{seconds[f'{path} for {name}']:.2f}" for name in _RANGES))
    slowest = max(seconds, key=seconds.get)
    return seconds[slowest], slowest


def _viewers(base):
    """They come evenly over one refresh, and each then refreshes as a page does."""

    def watch(number):
        time.sleep(number * _REFRESH / _VIEWERS)
        waits = []
        for _ in range(_REFRESHES):
            waits.append(_timed(_fetch, f"{base}/api/")[0])
            time.sleep(_REFRESH)
        return waits

    with ThreadPoolExecutor(_VIEWERS) as threads:
        waits = [wait for some in threads.map(watch, range(_VIEWERS)) for wait in some]
    return quantiles(waits, n=20)[-1]


def _pages(lab):
    shelf = year.year_of_points(lab)
    job, user, group, host = _a_job(shelf)
    paths = ["/", f"/pools/{year.POOL}", f"/groups/{group}", f"/users/{user}", f"/jobs/{quote(job)}", f"/hosts/{host}"]
    paths += [f"/usage?pool={year.POOL}", f"/usage?group={group}", f"/usage?user={user}&by=group"]
    paths += [f"/waste?group={group}", f"/waste?user={user}&by=batch"]
    paths += ["/metrics", "/metrics/htcondor.site.cores", "/metrics/htcondor.schedd.jobs?by=machine", "/search?q=user1"]
    base = f"http://127.0.0.1:{free_port()}"
    argv = [PROGRAM, "serve", shelf.config, "--listen", base.removeprefix("http://")]
    with Process(argv, lab.folder() / "serve.log") as server:
        wait_for(lambda: answers(f"{base}/api/openapi.json"), "the server")
        [(cores,)] = shelf.query(
            f"SELECT sum(value) FROM points WHERE name = 'htcondor.pool.cores' AND epoch(time) = {year.END - 60}"
        )
        shown = _fetch(f"{base}/api/").json()["overview"]["site"]["cores"]["value"]
        agreement.agree("the site's cores", {"cores": shown}, {"cores": cores})
        page_s, slowest = _slowest_page(base, paths)
        figures = {"page_s": page_s, "slowest_page": slowest}
        figures["queue_part_s"], _ = _timed(_fetch, f"{base}/api/queue?user={user}")
        if lab.wants("viewers_p95_s"):
            figures["viewers_p95_s"] = _viewers(base)
        return figures | {"serve_mb": peak_mb(server)}


def measure(lab):
    if lab.wants("job_s", "waste_s"):
        yield _commands(lab)
    if lab.wants("page_s", "viewers_p95_s", "serve_mb"):
        yield _pages(lab)
