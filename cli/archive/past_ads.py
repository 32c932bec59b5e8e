"""`poolstream ads`: what `condor_status` or `condor_q` would have printed at a past moment."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from poolstream.cli.archive.snapshots import SNAPSHOT_SOURCES, announce, chosen_pool, whole_polls, why_none
from poolstream.cli.printing import counted
from poolstream.core.adfiles.writing import as_json, as_long
from poolstream.core.ads import Ad
from poolstream.core.ads.syntax import ERROR, ParseError
from poolstream.core.ads.types import AD_TYPES, JOB, MACHINE, STARTD, AdType, ad_type_named
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import COLLECTOR
from poolstream.core.text import printable, table
from poolstream.metric_defs.derived.codes import status_name
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.past import PastPoll
from poolstream.sinks.archive.raw_log.restoring import Needs
from poolstream.sinks.archive.reading import open_archive

log = logging.getLogger("poolstream")

# People mean slots by "startd", so the daemon's own ad goes by another name.
_NICKNAMES = {"startd": MACHINE, "startdaemon": STARTD, "queue": JOB, "submittor": ad_type_named("Submitter")}
_TYPES = {ad_type.nickname or ad_type.key: ad_type for ad_type in AD_TYPES} | _NICKNAMES
_COLUMNS = {
    MACHINE: {
        "NAME": "Name",
        "STATE": "State",
        "ACTIVITY": "Activity",
        "CORES": "Cpus",
        "MEMORY": "Memory",
        "USER": "RemoteOwner ?: RemoteUser",
    },
    JOB: {
        "SCHEDD": "ScheddName",
        "ID": 'strcat(ClusterId, ".", ProcId)',
        "OWNER": "Owner",
        "STATUS": status_name("JobStatus"),
        "CORES": "RequestCpus",
        "MEMORY": "RequestMemory",
        "COMMAND": "Cmd",
    },
}
_OTHER_COLUMNS = {"TYPE": "MyType ?: type", "NAME": "Name", "MACHINE": "Machine"}
_NUMBER_COLUMNS = ("CORES", "MEMORY")
_MOST_NAMES = 10  # in a warning


def _ad_type(name: str) -> AdType | None:
    """None stands for all of a collector's ads."""
    key = name.lower()
    if key == "any":
        return None
    ad_type = _TYPES.get(key) or _TYPES.get(key.removesuffix("s")) or ad_type_named(name)
    if ad_type.source not in SNAPSHOT_SOURCES:
        raise SetupError(f"--type {name}: those are events, which no snapshot has; `poolstream query` finds them")
    return ad_type


def _constraint(source: str | None) -> Expression | None:
    if source is None:
        return None
    try:
        constraint = Expression.parse(source)
    except ParseError as error:
        raise SetupError(f"--constraint {source!r}, at character {error.offset + 1}: {error}") from None
    if constraint.unknown_functions:
        raise SetupError(f"--constraint {source!r}: there is no function {constraint.unknown_functions[0]}")
    return constraint


def _needs(expressions: list[Expression]) -> Needs | None:
    if any(expression.reads_any for expression in expressions):
        return None
    names = frozenset(name.lower() for expression in expressions for name in expression.spelled)
    return Needs(names, attributes_read_by)


class _Selection:
    """The ads of a poll that are of a type and meet a constraint."""

    def __init__(self, poll: PastPoll, ad_type: AdType | None, constraint: Expression | None) -> None:
        self._poll = poll
        self._type_name = ad_type.name if ad_type else None
        self._constraint = constraint
        self.errors = 0  # ads for which the constraint is `error`
        self.trimmed = 0  # attributes that did not fit a message

    def _is_met_by(self, constraint: Expression, ad: Ad) -> bool:
        """As in HTCondor's tools, any number but 0 is true."""
        value = constraint.of(ad, self._poll.time)
        if value is ERROR:
            self.errors += 1
        return isinstance(value, int | float) and value != 0

    def ads(self, needs: Needs | None = None) -> Iterator[Ad]:
        """The constraint is tried on the few attributes that it reads. Only the ads that meet it are restored."""
        places = None
        if self._constraint:
            places = {}
            for header, some in self._poll.chunks(self._type_name, _needs([self._constraint])):
                if met := [place for place, ad in enumerate(some) if self._is_met_by(self._constraint, ad)]:
                    places[header] = met
        for header, some in self._poll.chunks(self._type_name, needs, places=places):
            self.trimmed += header.trimmed
            yield from some


def _write(text: str) -> None:
    """HTCondor reads UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode())


def _print_long(ads: Iterable[Ad]) -> None:
    left_out: Counter[str] = Counter()
    for ad in ads:
        _write(as_long(ad, lambda name: left_out.update([name])) + "\n")
    if left_out:
        names = ", ".join(repr(name[:100]) for name, _ in left_out.most_common(_MOST_NAMES))
        log.warning("left out, for a name that only --format json can hold: %s", names)


def _print_json(ads: Iterable[Ad]) -> None:
    _write("[\n")
    separator = ""
    for ad in ads:
        _write(f"{separator}{as_json(ad)}\n")
        separator = ",\n"
    _write("]\n")


def _cell(value: Any) -> str:
    if isinstance(value, str | int | float):
        return printable(str(value))[:200]
    return ""


def _print_table(selection: _Selection, columns: dict[str, str], time: int) -> None:
    expressions = [Expression.parse(source) for source in columns.values()]
    rows = []
    for ad in selection.ads(_needs(expressions)):
        rows.append([_cell(expression.of(ad, time)) for expression in expressions])
    right = [number for number, title in enumerate(columns) if title in _NUMBER_COLUMNS]
    print(table(list(columns), rows, right), end="")


def _check_has_type(poll: PastPoll, ad_type: AdType) -> None:
    if ad_type.key in map(str.lower, poll.ad_types):
        return
    held = ", ".join(sorted(poll.ad_types)) or "no ads at all"
    if ad_type not in AD_TYPES:
        raise SetupError(
            f"--type {ad_type.name}: use slot, schedd or job, or a type of that snapshot, which has {held}"
        )
    log.info("it has no %s ads; it has %s", ad_type.name, held)


def print_ads(config_path: str, pool: str | None, at: int, type_name: str, condition: str | None, form: str) -> None:
    ad_type = _ad_type(type_name)
    constraint = _constraint(condition)
    source = ad_type.source if ad_type else COLLECTOR
    with open_archive(needed_archive(load_config(config_path))) as archive:
        pool = chosen_pool(archive, pool)
        poll = next(whole_polls(archive, pool, source, at, ad_type.name if ad_type else None), None)
        if poll is None:
            raise Failure(why_none(archive, pool, source, at))
        announce(poll, pool, at)
        if ad_type:
            _check_has_type(poll, ad_type)

        selection = _Selection(poll, ad_type, constraint)
        if form == "table":
            columns = _COLUMNS.get(ad_type, _OTHER_COLUMNS) if ad_type else _OTHER_COLUMNS
            _print_table(selection, columns, poll.time)
        elif form == "json":
            _print_json(selection.ads())
        else:
            _print_long(selection.ads())
    if selection.errors:
        log.warning("the constraint is `error` for %s, and so not met", counted(selection.errors, "ad"))
    if selection.trimmed:
        log.warning("%s did not fit a message, and had been dropped", counted(selection.trimmed, "attribute"))
