"""The archive's size, its memory, and a replay from it, on slots as large as the OSPool's."""

import gzip
from collections import Counter
from functools import lru_cache
from itertools import islice

from bench import agreement, gangliad
from bench.bus import advertise, dynamic_slots
from bench.measuring import cpu_of_call, medians_in_turn, say, watching_memory
from bench.pool import SLOTS, Pool, long_form
from bench.pool_days import MIDNIGHT, STEP, PoolDays
from poolstream.core import raw
from poolstream.core.adfiles.reader import parse_ads
from poolstream.core.config_values import DAY
from tests.helpers import cli, parse_points, write
from tests.sinks.archive import Shelf

KEYS = ("archive_bytes_per_ad", "archive_replay", "archive_mb")
_SMALL_POOL = 800
_SMALL_POOL_DUMPS = 48
_DUMPS_BY_DAY = (8, 2, 2)  # of the large pool
_ADS_A_BATCH = 1000
_PATIENCE = 1800
_NEW_DEFINITION = """[ Name = "CoresBySystem"; Value = Cpus; Aggregate = "SUM"; TargetType = "Machine";
    PrometheusLabels = strcat("system=", OpSysAndVer) ]"""


def _bytes_per_ad(lab, sample):
    slots = lab.scaled(_SMALL_POOL)
    say(f"{_SMALL_POOL_DUMPS} dumps of {slots} slots, into an archive")
    dumps = lab.folder()
    pool = PoolDays(sample, slots)
    count = 0
    for now in range(MIDNIGHT, MIDNIGHT + _SMALL_POOL_DUMPS * STEP, STEP):
        texts = [long_form(slot) + "\n" for slot in pool.dump(now)]
        count += len(texts)
        (dumps / f"{now}.long.gz").write_bytes(gzip.compress("".join(texts).encode(), compresslevel=1))
    shelf = Shelf(lab.folder())
    cli("replay", shelf.config, "--pool=ospool", "--files", dumps)
    cli("archive", "compact", shelf.config)
    [(stored,)] = shelf.query("SELECT count(*) FROM ad_changes WHERE key = 'lastheardfrom'")
    agreement.agree("the ads in the archive", {"count": stored}, {"count": count})
    size = sum(file.stat().st_size for file in shelf.path.rglob("*") if file.is_file())
    return {"archive_bytes_per_ad": size / count}


@lru_cache(maxsize=10**6)
def _value_of(text):
    if text.isdigit():
        return int(text)
    [ad] = parse_ads(f'MyType = "Machine"\nValue = {text}\n'.encode(), "the benchmark's ads", say)
    return ad["Value"]


def _as_ad(slot):
    """A host and its job may spell one attribute in two ways. An ad has it once, as a collector's would."""
    spellings = {name.lower(): name for name in slot}
    return {name: _value_of(slot[name]) for name in spellings.values()}


def _snapshot(slots, now, cores):
    """Return a poll's parts, and add its cores to `cores` by time and system."""
    chunks = []
    while batch := list(islice(slots, _ADS_A_BATCH)):
        ads = list(map(_as_ad, batch))
        for ad in ads:
            cores[now, ad["OpSysAndVer"]] += ad["Cpus"]
        chunks += raw.chunks("Machine", None, ads)
    return raw.snapshot("ospool", raw.COLLECTOR, str(now), now, chunks, raw.Summary())


def _is_compacted(shelf):
    with shelf.open() as archive:
        return not any(archive.raw_day(day).arrivals for day in archive.source_days())


def _replay_mb(site, *options):
    peaks = []
    replay = site.start("replay", "--archive", *options)
    replay.meant_to_run = False
    with watching_memory(replay, peaks):
        status = replay.child.wait()
    assert status == 0, replay.output()
    return max(peaks)


def _fill(site, shelf, pool, cores):
    """Return the peak memory of the sink with its compactions, and of a replay, after the first day and the last."""
    sink_mb = []
    replay_mb = []
    site.start("stream")
    sink = site.start("sink archive")
    for day, dumps in enumerate(_DUMPS_BY_DAY):
        say(f"  day {day + 1}")
        start = MIDNIGHT + day * DAY
        peaks = []
        with watching_memory(sink, peaks):
            for now in range(start, start + dumps * STEP, STEP):
                site.publish(_snapshot(pool.dump(now), now, cores))
            site.drain("stream", "sink-archive", seconds=_PATIENCE)
            site.wait_for(lambda: _is_compacted(shelf), "the sink to compact", _PATIENCE)
        sink_mb.append(max(peaks))
        replay_mb.append(_replay_mb(site))
    return {
        "archive_mb": max(sink_mb + replay_mb),
        "archive_sink_mb_first_day": sink_mb[0],
        "archive_sink_mb_last_day": sink_mb[-1],
        "archive_replay_mb_one_day": replay_mb[0],
        "archive_replay_mb_all_days": replay_mb[-1],
    }


def _unheard(slot):
    """A collector would take an ad that was last heard long ago for one that has expired."""
    return {name: text for name, text in slot.items() if name != "LastHeardFrom"}


def _replay_ratio(lab, shelf, last_slots, cores):
    """The replay runs in this process, so that its figure leaves the program's start out, as gangliad's does."""
    folder = lab.folder()
    printing = Shelf(folder, shelf.path, **{"sinks.file": {}})
    options = ["--defs", write(folder / "new.metrics", _NEW_DEFINITION), "--sink=file"]
    points = parse_points(printing.cli("replay", *options).stdout)
    ours = {(point["time"], point["labels"]["system"]): point["value"] for point in points if point["value"]}
    agreement.agree("the cores by system", ours, cores)

    def replay_first_day():
        printing.cli("replay", *options, "--to", MIDNIGHT + DAY - 1)

    with lab.condor.scratch_collector() as collector, gangliad.definitions(lab.condor) as definitions:
        Pool(collector)  # for its central daemons' ads
        advertise(collector, last_slots)
        with gangliad.Gangliad(collector, definitions, 2) as peer:
            peer.cycle()
            theirs, seconds = medians_in_turn(lambda _: peer.cycle(), lambda _: cpu_of_call(replay_first_day))
    seconds /= _DUMPS_BY_DAY[0]
    return {"archive_replay": theirs / seconds, "archive_replay_s": seconds, "gangliad_s_whole_slots": theirs}


def _large_pool(lab, sample):
    slots = lab.scaled(SLOTS)
    say(f"{sum(_DUMPS_BY_DAY)} whole polls of {slots} slots over {len(_DUMPS_BY_DAY)} days, through Kafka")
    pool = PoolDays(sample, slots)
    shelf = Shelf(lab.folder())
    cores = Counter()
    with lab.site(sinks={"archive": {"path": shelf.path}}, definitions={}, monitoring={"interval": 3600}) as site:
        yield _fill(site, shelf, pool, cores)
    if lab.wants("archive_replay"):
        last_slots = pool.dump(MIDNIGHT + len(_DUMPS_BY_DAY) * DAY)
        yield _replay_ratio(lab, shelf, map(_unheard, last_slots), cores)


def measure(lab):
    origin, sample = dynamic_slots()
    sample = [{"LastHeardFrom": slot["MyCurrentTime"]} | slot for slot in sample]
    yield {"archive_input": origin}
    if lab.wants("archive_bytes_per_ad"):
        yield _bytes_per_ad(lab, sample)
    if lab.wants("archive_replay", "archive_mb"):
        yield from _large_pool(lab, sample)
