"""The file that `poolstream defs test` reads, version 1."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationError, model_validator

from poolstream.cli.defs.inputs import log, saved
from poolstream.core import ads
from poolstream.core.adfiles.reader import parse_ads, read_ads
from poolstream.core.config import Definitions
from poolstream.core.config.toml_text import parse_toml
from poolstream.core.config_values import Identifier, LocalPath, Seconds, Section, expression_text
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.core.points import Kind
from poolstream.core.text import decode
from poolstream.core.times import LATEST_TIME, parse_duration, parse_time
from poolstream.streams.defs_tools.expectations import Expected, PointSelector
from poolstream.streams.engine.own_points import DROP_REASONS

VERSION = 1
_FIRST_TIME, _STEP = 1_700_000_000, 60  # where neither a snapshot nor its ads have a time: a test reads no clock
_HEADER = re.compile(r"\s*\[\[\s*test\s*(\.\s*snapshot\s*)?\]\]")
_WANTED = {"model_type": "a table", "dict_type": "a table", "list_type": "a list", "float_type": "a number"}


def _value(given: Any) -> Any:
    if type(given) not in (int, float, bool, str) or (str(given) in ("nan", "inf", "-inf") and type(given) is float):
        raise ValueError("expected a finite number, a boolean or a string")
    return int(given) if type(given) is bool else given


def _time(given: Any) -> str:
    text = given.isoformat() if isinstance(given, date | time) else str(given)
    parse_duration(text[1:]) if text.startswith("+") else parse_time(text)
    return text


def _label(given: Any) -> Any:
    return str(given).lower() if type(given) in (int, float, bool) else given


_Tolerance = Annotated[float, Field(ge=0, lt=1)] | None


class _Absent(Section):
    name: str
    machine: str | None = None
    kind: Kind | None = None
    labels: dict[str, Annotated[str, BeforeValidator(_label)]] = {}
    store: Literal["opensearch", "otlp"] | None = None


class _Point(_Absent):
    value: Annotated[Any, PlainValidator(_value)]
    unit: str | None = None
    tolerance: _Tolerance = None


class _SnapshotTable(Section):
    time: Annotated[str, PlainValidator(_time)] | None = None
    ads: str | None = None
    file: LocalPath | None = None
    expect: list[_Point] = []
    absent: list[_Absent] = []
    only: list[str] = []
    dropped: dict[str, Annotated[int, Field(ge=0)]] = {}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.ads is None) == (self.file is None):
            raise ValueError('give either `ads` or `file`; for an empty pool, ads = ""')
        if unknown := sorted(self.dropped.keys() - DROP_REASONS.keys()):
            raise ValueError(f"dropped.{unknown[0]} is no reason; there are {', '.join(DROP_REASONS)}")
        return self


class _SettingsTable(Section):
    """Those of a file hold for each of its tests that has none of its own."""

    defs: list[LocalPath] = []
    verbosity: int = 0
    constraint: str = ""
    per_node: bool = True
    silent_after: Seconds = 180
    let: dict[Identifier, Annotated[str, BeforeValidator(expression_text)]] = {}
    pool: Annotated[str, Field(min_length=1, max_length=100)] = "pool"
    tolerance: _Tolerance = None


class _TestTable(_SettingsTable):
    name: Annotated[str, Field(min_length=1)]
    snapshot: list[_SnapshotTable] = []

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not any(s.expect or s.absent or s.only or s.dropped for s in self.snapshot):
            raise ValueError("it expects nothing; give a [[test.snapshot]] an `expect`, `absent`, `only` or `dropped`")
        return self


class _FileTable(_SettingsTable):
    version: int
    test: list[_TestTable] = []


_TABLES: dict[str, type[Section]] = {
    "test": _TestTable,
    "snapshot": _SnapshotTable,
    "expect": _Point,
    "absent": _Absent,
}


@dataclass(frozen=True)
class DefinitionTest:
    file: str
    line: int
    name: str
    settings: Definitions
    steps: list[Expected]


class _Lines:
    """Where things are, since tomllib keeps no positions. What can't be found is put at its table's start."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self._tables: dict[tuple[int, ...], int] = {(): 1}
        test = snapshot = -1
        for number, line in enumerate(self.lines, 1):
            if header := _HEADER.match(line):
                test, snapshot = (test, snapshot + 1) if header[1] else (test + 1, -1)
                self._tables[(test, snapshot) if header[1] else (test,)] = number

    def _from(self, start: int) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self.lines[start - 1 :], start):
            if number > start and _HEADER.match(line):
                return
            yield number, "" if line.lstrip().startswith("#") else line

    def of(self, *location: str | int) -> int:
        table: tuple[int, ...] = ()
        while len(location) > 1 and location[0] in ("test", "snapshot") and isinstance(location[1], int):
            table, location = (*table, location[1]), location[2:]
        start = self._tables.get(table) or self._tables.get(table[:1], 1)
        key = rf"\s*(\[+[\w.]*)?\b{re.escape(str(location[0]))}\b" if location else ""
        start = next((number for number, line in self._from(start) if re.match(key, line)), start)
        if len(location) > 1 and isinstance(location[1], int):  # each point has one name
            names = [n for n, line in self._from(start) for _ in re.findall(r"(?:^|[{,])\s*name\s*=", line)]
            return names[location[1]] if location[1] < len(names) else start
        return start


def _fault(error: Any) -> str:
    keys = [step for step in error["loc"] if isinstance(step, str)]
    if error["type"] == "extra_forbidden":
        valid = list((_TABLES[keys[-2]] if len(keys) > 1 else _FileTable).model_fields)
        close = nearest(keys[-1], valid)
        problem = "unknown key; " + (f"did you mean {close}?" if close else f"use {', '.join(valid)}")
    elif error["type"] == "missing":
        problem = "this key is required"
    elif error["type"] in _WANTED:
        problem = f"must be {_WANTED[error['type']]}"
    else:
        problem = error["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return f"{'.'.join(keys)}: {problem}"


def _parsed(path: str) -> tuple[_FileTable, _Lines]:
    try:
        lines = _Lines(text := decode(Path(path).read_bytes()))
        content = parse_toml(text, path)
        if type(version := content.get("version")) is not int or version != VERSION:
            found = "it has no version" if version is None else f"its version is {version!r}"
            raise SetupError(f"{path}:{lines.of('version')}: {found}; this release reads tests of version = {VERSION}")
        return _FileTable.model_validate(content, context=Path(path).parent), lines
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except ValidationError as invalid:
        faults = sorted((lines.of(*error["loc"]), _fault(error)) for error in invalid.errors())
        raise SetupError(*(f"{path}:{line}: {fault}" for line, fault in faults)) from None


def _ads(snapshot: _SnapshotTable, path: str, lines: _Lines, place: tuple[str | int, ...]) -> list[ads.Ad]:
    try:
        if snapshot.file:
            return read_ads(str(Path(snapshot.file).absolute()) if snapshot.file == "-" else snapshot.file, log.warning)
        line = lines.of(*place, "ads")
        skipped = line - (
            not lines.lines[line - 1].rstrip().endswith(("'''", '"""'))
        )  # so that its lines are the file's
        return parse_ads(("\n" * skipped + textwrap.dedent(snapshot.ads or "")).encode(), path, log.warning)
    except Failure as failure:
        raise SetupError(f"{path}:{lines.of(*place, 'file')}: {failure}" if snapshot.file else str(failure)) from None


def _moment(given: str | None, found: list[ads.Ad], before: int | None) -> int:
    if given and given.startswith("+"):
        return (_FIRST_TIME if before is None else before) + parse_duration(given[1:])
    return parse_time(given) if given else ads.newest_time(found) or (_FIRST_TIME if before is None else before + _STEP)


def _steps(test: _TestTable, number: int, path: str, lines: _Lines) -> Iterator[Expected]:
    moment, inherited = None, dict[str, Any](tolerance=test.tolerance)
    for index, snapshot in enumerate(test.snapshot):
        place = "test", number, "snapshot", index
        line, found = lines.of(*place), _ads(snapshot, path, lines, place)
        before, moment = moment, _moment(snapshot.time, found, moment)
        if (before is not None and moment <= before) or moment >= LATEST_TIME:
            problem = "is not after the one before" if moment < LATEST_TIME else "is too late"
            raise SetupError(f'{path}:{line}: this snapshot\'s time {problem}; give it a `time`, such as "+60s"')
        points = [
            PointSelector(lines.of(*place, "expect", n), **inherited | point.model_dump(exclude_none=True))
            for n, point in enumerate(snapshot.expect)
        ]
        absent = [
            PointSelector(lines.of(*place, "absent", n), **dict(point)) for n, point in enumerate(snapshot.absent)
        ]
        ready = saved(snapshot.file or "the snapshot", found, moment, test.pool)
        yield Expected(line, ready, points, absent, snapshot.only, snapshot.dropped)


def read_tests(path: str) -> list[DefinitionTest]:
    """Raise SetupError, with the file and line of each fault."""
    content, lines = _parsed(path)
    if not content.test:
        raise SetupError(f"{path}: there is no [[test]]")
    tests, names = [], Counter[str]()
    for number, own in enumerate(content.test):
        names[own.name] += 1
        if names[own.name] > 1:
            raise SetupError(f"{path}:{lines.of('test', number)}: another test is called {own.name!r}")
        inherited = {
            key: getattr(content, key) for key in _SettingsTable.model_fields if key not in own.model_fields_set
        }
        test = own.model_copy(update=inherited | {"let": content.let | own.let})
        shared = {
            key: getattr(test, key) for key in Definitions.model_fields.keys() & _SettingsTable.model_fields.keys()
        }
        settings = Definitions.model_construct(paths=test.defs, **shared)
        tests.append(
            DefinitionTest(path, lines.of("test", number), test.name, settings, list(_steps(test, number, path, lines)))
        )
    return tests
