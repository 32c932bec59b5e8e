"""The live pipeline and replay beside condor_gangliad, and the same pipeline on a pool ten times as large."""

import json
import operator
import re
import time
from collections import Counter
from statistics import median, quantiles

from bench import agreement, default_setup, gangliad, idle, large
from bench.deployment import POOL, SLOT_DOCUMENTS, Deployment, LocalDeployment, documents_in, points_at
from bench.measuring import RUNS, medians_in_turn, run_for_cpu, say
from bench.pool import SLOTS, Pool
from bench.recordings import Recordings
from tests.helpers import PROGRAM, pool_points

KEYS = (
    "pipeline_v2", "pipeline_v0", "replay_v2", "pipeline_v2_documents", "bus_bytes_per_slot", "idle_cpu_s_per_minute",
    "poll_to_store_s", "growth_10x", "producer_mb_200k", "run_v2", "pipeline_default", *large.KEYS,
)  # fmt: skip
_SHORT_REPLAY, _LONG_REPLAY = 4, 44  # snapshots
_TURNS = 15  # of both sides, since one cycle's cost varies twofold
_REPLAY_TURNS = 9
_WITH_IDLE_TIME = ("pipeline_v2", "pipeline_v0", "pipeline_v2_documents", "run_v2", "pipeline_default")


def _steady(deployment, figure):
    return median(getattr(cycle, figure) for cycle in deployment.cycles[1:])


def _published_by_gangliad(pool, folder, verbosity):
    """Logging each metric is slow, so this is not the gangliad that is timed."""
    with gangliad.Gangliad(pool.collector, folder, verbosity, logging=True) as peer:
        peer.cycle()
        return peer.published()


def _cycles(pool, peer, deployments):
    """Run a cycle for warming up and then the measured ones. Return the peer's CPU time in each of those."""
    seconds = []
    for _ in range(_TURNS + 1):
        pool.change()
        seconds.append(peer.cycle())
        cycles = [deployment.cycle() for deployment in deployments]
        ours = ", ".join(f"{cycle.producer_cpu:.2f} + {cycle.worker_cpu:.2f}" for cycle in cycles)
        say(f"  gangliad {seconds[-1]:.2f} s; producer + worker {ours} s")
    return seconds[1:]


def _ratio(key, theirs, deployment, idle_seconds):
    """Of a minute with one cycle. The range is that of the middle half of the turns."""
    ours = [cycle.cpu + idle_seconds for cycle in deployment.cycles[1:]]
    low, _, high = quantiles(map(operator.truediv, theirs, ours))
    return {key: median(theirs) / median(ours), f"{key}_range": f"{low:.2f} to {high:.2f}"}


def _costs(deployment, name):
    return {f"{role}_s_{name}": _steady(deployment, f"{role}_cpu") for role in ("producer", "worker")}


def _replay_seconds(lab, peer, deployment, published):
    """CPU time a snapshot, the peer's and ours: the difference of a long replay and a short one, which start alike."""
    site = deployment.site
    last = deployment.cycles[-1].time
    path = site.folder / "replayed.jsonl"
    site.cli("replay", "--from", last, "--to", last, config=site.variant("replay", **{"sinks.file": {"path": path}}))
    agreement.with_gangliad(map(json.loads, path.read_text().splitlines()), published)

    recordings = Recordings([cycle.parts for cycle in deployment.cycles])
    times = [last - 60 * age for age in reversed(range(_LONG_REPLAY))]
    copy = lab.site(**{table: site.tables[table] for table in ("definitions", "documents")})
    copy.publish(*(recordings.snapshot(number, POOL, moment) for number, moment in enumerate(times)))

    def replay(count):
        words = [PROGRAM, "replay", copy.config, "--from", times[0], "--to", times[count - 1], "--dry-run"]
        seconds, output = run_for_cpu(words)
        points = int(re.findall(r"(\d+) points and", output)[-1])
        enough = {"points": count * len(published)}
        agreement.agree("a replay's count, at least gangliad's", {"points": points}, enough, int.__ge__)
        return seconds

    short, theirs, long = medians_in_turn(
        lambda _: replay(_SHORT_REPLAY), lambda _: peer.cycle(), lambda _: replay(_LONG_REPLAY), runs=_REPLAY_TURNS
    )
    return theirs, (long - short) / (_LONG_REPLAY - _SHORT_REPLAY)


def _verbosity_2(lab, pool, folder, idle_seconds):
    say(f"{pool.slots} slots at verbosity 2")
    definitions = {"paths": [folder], "verbosity": 2}
    of_both = idle_seconds["produce"] + idle_seconds["stream"]
    with (
        gangliad.Gangliad(pool.collector, folder, 2) as peer,
        Deployment(lab, pool, definitions) as plain,
        Deployment(lab, pool, definitions, SLOT_DOCUMENTS) as documented,
        LocalDeployment(lab, pool, definitions) as local,
    ):
        deployments = [plain, *[documented] * lab.wants("pipeline_v2_documents")]
        theirs = _cycles(pool, peer, deployments + [local] * lab.wants("run_v2"))
        published = _published_by_gangliad(pool, folder, 2)
        for deployment in deployments:
            agreement.with_gangliad(points_at(deployment.site, deployment.cycles[-1].time), published)
        figures = _ratio("pipeline_v2", theirs, plain, of_both) | _costs(plain, "v2")
        figures |= {"gangliad_s_v2": median(theirs), "points_v2": len(published)}
        figures["bus_bytes_per_slot"] = _bus_bytes(plain) / pool.slots
        if local.cycles:
            agreement.with_gangliad(local.last_points(), published)
            figures |= _ratio("run_v2", theirs, local, idle_seconds["run"]) | {"run_s_v2": _steady(local, "cpu")}
        if documented.cycles:
            polls = len({part.header.time for part in documented.site.raw_parts()})
            agreement.agree("slot documents", {"count": documents_in(documented.site)}, {"count": polls * pool.slots})
            figures |= _ratio("pipeline_v2_documents", theirs, documented, of_both) | _costs(documented, "documents")
            figures["bus_bytes_per_slot_documents"] = _bus_bytes(documented) / pool.slots
        if lab.wants("replay_v2"):
            say("  replay")
            theirs, seconds = _replay_seconds(lab, peer, plain, published)
            figures |= {"replay_v2": theirs / seconds, "gangliad_s_replay": theirs, "replay_s_v2": seconds}
        return figures


def _bus_bytes(deployment):
    """Of a cycle, on all topics, with keys and headers."""
    site = deployment.site
    topics = [*site.topics.raw(), site.topics.metrics, site.topics.documents]
    messages = [message for topic in topics for message in site.kafka.read(topic)]
    total = sum(len(m.key()) + len(m.value()) + sum(len(name) + len(v) for name, v in m.headers()) for m in messages)
    return total / len({part.header.time for part in site.raw_parts()})


def _verbosity_0(lab, pool, folder, idle_seconds):
    say(f"{pool.slots} slots at verbosity 0")
    with gangliad.Gangliad(pool.collector, folder, 0) as peer, Deployment(lab, pool, {"paths": [folder]}) as ours:
        theirs = _cycles(pool, peer, [ours])
        agreement.with_gangliad(points_at(ours.site, ours.cycles[-1].time), _published_by_gangliad(pool, folder, 0))
        ratio = _ratio("pipeline_v0", theirs, ours, idle_seconds["produce"] + idle_seconds["stream"])
        return ratio | {"gangliad_s_v0": median(theirs)} | _costs(ours, "v0")


def _default_setup(lab, pool, folder, idle_seconds):
    with gangliad.Gangliad(pool.collector, folder, 2) as peer:
        peer.cycle()  # for warming up
        theirs, ours = default_setup.seconds_a_minute(lab, pool, peer, idle_seconds["run"])
    return {"pipeline_default": theirs / ours, "gangliad_s_default": theirs, "run_s_default": ours}


def _poll_to_store(lab, pool):
    """By the wall clock, with the default pack: from a poll's start until a search finds its aggregates."""
    say("the delay from poll to stored point")
    store = lab.opensearch
    delays = []
    with Deployment(lab, pool, {}, **{"sinks.opensearch": {"endpoint": store.url, "index_prefix": "delay"}}) as ours:
        ours.site.start("sink opensearch")

        def wait_until_stored(cycle):
            def cores():
                found = store.documents("delay-metrics-*", name="htcondor.pool.cores", **{"@timestamp": moment})
                return sum(point["value"] for point in found)

            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(cycle.time))
            ours.site.wait_for(lambda: cores() == pool.cores, "the pool's cores in OpenSearch")
            delays.append(cycle.began and time.monotonic() - cycle.began)

        while len(measured := list(filter(None, delays[1:]))) < RUNS:
            ours.cycle(then=wait_until_stored)
    return {"poll_to_store_s": median(measured)}


def _tenfold(lab, pool, folder, small):
    say(f"growing the pool to {10 * lab.scaled(SLOTS)} slots")
    pool.grow(10 * lab.scaled(SLOTS))
    with Deployment(lab, pool, {"paths": [folder], "verbosity": 2}) as ours:
        for run in range(RUNS + 1):
            if run:
                pool.change()
            cycle = ours.cycle(memory=bool(run))
            say(f"  producer + worker {cycle.producer_cpu:.2f} + {cycle.worker_cpu:.2f} s")
        by_state = [p for p in pool_points(points_at(ours.site, cycle.time)) if re.fullmatch(r"Cpus\w+", p["name"])]
        agreement.agree("cores against the input", {POOL: sum(p["value"] for p in by_state)}, {POOL: pool.cores})
        growth = _steady(ours, "cpu") / 10 / (small["producer_s_v2"] + small["worker_s_v2"])
        return {"growth_10x": growth, "producer_mb_200k": max(ours.producer_peaks), **_costs(ours, "200k")}


def measure(lab):
    """One collector serves them all, growing from each to the next."""
    with lab.condor.scratch_collector() as collector, gangliad.definitions(lab.condor) as folder:
        pool = Pool(collector)
        small = {}
        idle_seconds = Counter()
        if lab.wants("idle_cpu_s_per_minute", *_WITH_IDLE_TIME):
            idle_seconds = idle.seconds_a_minute(lab, collector)
            yield {"idle_cpu_s_per_minute": max(idle_seconds.values())}
            yield {f"idle_s_{role.replace(' ', '_')}": seconds for role, seconds in idle_seconds.items()}
        pool.grow(lab.scaled(SLOTS))
        if lab.wants(
            *set(KEYS) - {"pipeline_v0", "pipeline_default", "poll_to_store_s", "idle_cpu_s_per_minute", *large.KEYS}
        ):
            small = _verbosity_2(lab, pool, folder, idle_seconds)
            yield {key: value for key, value in small.items() if idle_seconds or not key.startswith(_WITH_IDLE_TIME)}
        if lab.wants("pipeline_default"):
            yield _default_setup(lab, pool, folder, idle_seconds)
        if lab.wants("pipeline_v0"):
            yield _verbosity_0(lab, pool, folder, idle_seconds)
        if lab.wants("poll_to_store_s"):
            yield _poll_to_store(lab, pool)
        if lab.wants(*large.KEYS):
            yield from large.measure(lab, pool)
        if lab.wants("growth_10x", "producer_mb_200k"):
            yield _tenfold(lab, pool, folder, small)
