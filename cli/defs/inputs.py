"""What the `defs` commands share: their settings, their ads, and their way of printing."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import click

from poolstream.cli.running.runtime import need_archive
from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.config import Definitions
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import COLLECTOR
from poolstream.core.text import printable
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.loading import NOTHING_TO_APPLY, LoadedFiles, read_definitions
from poolstream.producers.files.dumps import saved_poll
from poolstream.producers.files.saved_epochs import SavedEpochs
from poolstream.streams.defs_tools.trials import Point, SavedSnapshot, series_of

log = logging.getLogger("poolstream")

EVERY_VERBOSITY = 2**63


@dataclass(frozen=True)
class DefsOptions:
    """The options that the `defs` commands share with `eval`. One that is given wins over the config."""

    config: str | None = None
    verbosity: int | None = None
    lets: tuple[str, ...] = ()
    constraint: str | None = None
    no_per_node: bool = False
    pool: str | None = None
    times: tuple[int, ...] = ()
    archive: bool = False

    def settings(self, paths: Sequence[str], verbosity: int = 0) -> Definitions:
        base = load_config(self.config).definitions if self.config else Definitions.model_construct(verbosity=verbosity)
        return self.over(base, paths)

    def over(self, base: Definitions, paths: Sequence[str]) -> Definitions:
        """Return `base`, changed by the paths and options that were given."""
        lets = dict(base.let)
        for assignment in self.lets:
            name, _, source = assignment.partition("=")
            lets[name.strip()] = source
        changes: dict[str, Any] = {"let": lets}
        if paths:
            changes["paths"] = list(paths)
        if self.verbosity is not None:
            changes["verbosity"] = self.verbosity
        if self.constraint is not None:
            changes["constraint"] = self.constraint
        if self.no_per_node:
            changes["per_node"] = False
        return base.model_copy(update=changes)


def read_files(settings: Definitions, partial: bool = False) -> LoadedFiles:
    """Load definitions and log the warnings. Raise SetupError for a fault, or if there are none at any verbosity."""
    found = read_definitions(settings, partial=partial).sound()
    if not found.definitions:
        raise SetupError(*found.rules.warnings, NOTHING_TO_APPLY)
    for warning in found.rules.warnings:
        log.warning("%s", warning)
    return found


def saved(name: str, found: list[ads.Ad], moment: int, pool: str) -> SavedSnapshot:
    """Make a snapshot of some ads."""
    found = SavedEpochs().joined(found)
    parts = replace(saved_poll(found, moment), source=None).parts(pool, COLLECTOR)
    types: Counter[str] = Counter()
    attributes: dict[str, set[str]] = defaultdict(set)
    for ad in found:
        ad_type = ads.type_of(ad)
        types[ad_type] += 1
        attributes[ad_type].update(ad)
    return SavedSnapshot(name, moment, parts, types, dict(attributes))


def _from_archive(files: Sequence[str], options: DefsOptions, count: int) -> list[SavedSnapshot]:
    if files:
        raise click.UsageError("give either files of ads or --archive")
    if options.config is None:
        raise click.UsageError("--archive reads the archive of --config")
    need_archive("--archive")
    from poolstream.cli.defs.archived import archived_snapshots

    return archived_snapshots(options.config, options.pool, options.times, count)


def read_snapshots(files: Sequence[str], options: DefsOptions, in_order: bool = True) -> list[SavedSnapshot]:
    """Time them as `eval` does. A file that is of no use is wrong usage here, since 1 is the status of a finding."""
    if options.archive:
        return _from_archive(files, options, count=2 if in_order else 1)  # a rate needs two
    if in_order and not files:
        raise click.UsageError("Missing argument 'FILE...': name a file of ads, or give --config and --archive")
    if len(options.times) > len(files):
        raise click.UsageError("there are more --at times than files")
    pool = "pool" if options.pool is None else options.pool
    if not pool or not pool.isprintable():
        raise click.UsageError("--pool must be printable text")
    snapshots: list[SavedSnapshot] = []
    for number, file in enumerate(files):
        try:
            found = read_ads(file, log.warning)
        except Failure as failure:
            raise SetupError(str(failure)) from None
        name = "standard input" if file == "-" else file
        if not found:
            log.warning("%s: holds no ads", name)
        previous_time = snapshots[-1].time if snapshots else -1
        if number < len(options.times):
            moment = options.times[number]
        else:
            moment = ads.newest_time(found) or max(int(time.time()), previous_time + 1)
        if in_order and moment <= previous_time:
            problem = f"its time, {format_time(moment)}, is not after that of {snapshots[-1].name}"
            raise SetupError(f"{name}: {problem}; name the oldest first, or give each file its time with --at")
        snapshots.append(saved(name, found, moment, pool))
    return snapshots


def value_text(value: Any) -> str:
    """With every digit, so that two values which differ look so."""
    return json.dumps(value, ensure_ascii=False)


def point_text(point: Point) -> str:
    value = value_text(point["value"])
    return f"{series_of(point)} {point['machine']} {point['kind']} = {value} {point['unit']}".rstrip()


def definition_json(definition: Definition) -> dict[str, object]:
    """Return the keys by which JSON output names a definition."""
    return {"file": definition.file, "line": definition.line, "definition": definition.title}


def fits_any(name: str, globs: Sequence[str]) -> bool:
    """With no globs, every name fits."""
    return not globs or any(fnmatchcase(name, glob) for glob in globs)


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=vars))
