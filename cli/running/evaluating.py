"""`poolstream eval`: the engine on saved files."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.backoff import Backoff
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.raw import COLLECTOR
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import BUILTIN
from poolstream.producers.files.dumps import saved_poll
from poolstream.sinks.sink import Sink
from poolstream.streams.engine import Engine
from poolstream.streams.engine.own_points import DROP_REASONS
from poolstream.streams.reporting import describe_ads, describe_ignored

log = logging.getLogger("poolstream")


def evaluate(files: Sequence[str], times: Sequence[int], pool: str, rules: Ruleset, sink: Sink) -> None:
    engine, backoff = Engine(rules), Backoff(sink.name, threading.Event())
    drops: Counter[str] = Counter()
    fruitful: set[str] = set()
    for number, file in enumerate(files):
        found = read_ads(file, log.warning)
        if not found:
            log.warning("%s: holds no ads", file)
        now = max(int(time.time()), engine.newest((pool, COLLECTOR)) + 1)
        moment = times[number] if number < len(times) else ads.newest_time(found) or now
        if rules.documents:  # each ad is a document, whatever came before it
            engine.forget((pool, COLLECTOR))
        said: set[str] = set()  # a finished job is evaluated with its chunk, and again at the end
        for part in replace(saved_poll(found, moment), source=None).parts(pool, COLLECTOR):
            try:
                output = engine.process(part)
            except BadMessage as bad:
                raise Failure(f"{file}: {bad}") from None
            if output.ignored and part.header.last:
                log.warning(
                    "%s: %s; --at gives each file its time", file, describe_ignored(part.header, output.ignored)
                )
            for line in describe_ads(output):
                if line not in said:
                    said.add(line)
                    log.warning("%s: %s", file, line)
            fruitful.update(family.metric.definition for batch in output.batches for family in batch.families)
            # What comes with the last part is made of several ads.
            for result in output.batches if not rules.documents else () if part.header.last else output.documents:
                sink.deliver(result, backoff)
            if output.complete:
                drops += output.complete.drops
        sink.flush()
    if not rules.documents:
        _explain(rules, drops, fruitful)


def _explain(rules: Ruleset, drops: Counter[str], fruitful: set[str]) -> None:
    for reason, words in DROP_REASONS.items():
        if drops[reason]:
            log.info("no point in %d %s: %s", drops[reason], "case" + "s" * (drops[reason] > 1), words)
    if drops["duplicate"]:
        log.info("points labelled `duplicate`, as another had the same name and machine: %d", drops["duplicate"])
    giving = {definition.file for definition in rules.definitions if definition.digest in fruitful}
    for file in dict.fromkeys(definition.file for definition in rules.definitions):
        if file not in giving and not (giving and file.startswith(BUILTIN)):
            log.warning("%s: none of its definitions gave a point for these ads", file)
