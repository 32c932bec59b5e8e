"""The file that `poolstream defs test` reads, version 1."""

import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationError, model_validator

from poolstream.cli.defs.inputs import log, saved
from poolstream.core import ads
from poolstream.core.adfiles.reader import parse_ads, read_ads
from poolstream.core.config import Definitions, EvaluationSettings
from poolstream.core.config.toml_text import parse_toml
from poolstream.core.config_values import LocalPath, Section
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.core.points import Kind
from poolstream.core.text import decode
from poolstream.core.times import LATEST_TIME, parse_duration, parse_time
from poolstream.streams.defs_tools.expectations import Expected, PointSelector
from poolstream.streams.engine.own_points import DROP_REASONS

VERSION = 1
# A test reads no clock. These time a snapshot where neither it nor its ads give a time.
_FIRST_TIME = 1_700_000_000
_STEP = 60
_HEADER = re.compile(r"\s*\[\[\s*test\s*(\.\s*snapshot\s*)?\]\]")
_WANTED = {"model_type": "a table", "dict_type": "a table", "list_type": "a list", "float_type": "a number"}


def _value(given: Any) -> Any:
    if type(given) is bool:
        return int(given)
    if type(given) in (int, str) or (type(given) is float and math.isfinite(given)):
        return given
    raise ValueError("expected a finite number, a boolean or a string")


def _time(given: Any) -> str:
    """Check a time, or a duration after "+", and return it as text."""
    text = given.isoformat() if isinstance(given, date | time) else str(given)
    if text.startswith("+"):
        parse_duration(text[1:])
    else:
        parse_time(text)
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


class _SettingsTable(EvaluationSettings):
    """Settings that a file or a test may give. A test inherits from its file those that it leaves out."""

    defs: list[LocalPath] = []
    pool: Annotated[str, Field(min_length=1, max_length=100)] = "pool"
    tolerance: _Tolerance = None


class _TestTable(_SettingsTable):
    name: Annotated[str, Field(min_length=1)]
    snapshot: list[_SnapshotTable] = []

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not any(step.expect or step.absent or step.only or step.dropped for step in self.snapshot):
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
    """Finds the line of a key, since tomllib keeps no positions. What can't be found is put at its table's start."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        # The keys are () for the file, (test,) and (test, snapshot), numbered from 0.
        self._table_starts: dict[tuple[int, ...], int] = {(): 1}
        test = -1
        snapshot = -1
        for number, line in enumerate(self.lines, 1):
            header = _HEADER.match(line)
            if header is None:
                continue
            if header[1]:
                snapshot += 1
                self._table_starts[test, snapshot] = number
            else:
                test += 1
                snapshot = -1
                self._table_starts[(test,)] = number

    def _rest_of_table(self, start: int) -> Iterator[tuple[int, str]]:
        """Yield the numbered lines from `start` to the next test or snapshot, without comments."""
        for number, line in enumerate(self.lines[start - 1 :], start):
            if number > start and _HEADER.match(line):
                return
            if not line.lstrip().startswith("#"):
                yield number, line

    def _line_of_key(self, start: int, key: str) -> int:
        pattern = rf"\s*(\[+[\w.]*)?\b{re.escape(key)}\b"
        for number, line in self._rest_of_table(start):
            if re.match(pattern, line):
                return number
        return start

    def _line_of_point(self, start: int, index: int) -> int:
        """Each point in a list has one `name`, so count those."""
        name_lines = []
        for number, line in self._rest_of_table(start):
            for _ in re.finditer(r"(?:^|[{,])\s*name\s*=", line):
                name_lines.append(number)
        return name_lines[index] if index < len(name_lines) else start

    def of(self, *location: str | int) -> int:
        """Return the line of a location as pydantic gives it, such as "test", 0, "snapshot", 1, "expect", 2."""
        table: tuple[int, ...] = ()
        while len(location) > 1 and location[0] in ("test", "snapshot") and isinstance(location[1], int):
            table = (*table, location[1])
            location = location[2:]
        line = self._table_starts.get(table) or self._table_starts.get(table[:1], 1)
        if location:
            line = self._line_of_key(line, str(location[0]))
        if len(location) > 1 and isinstance(location[1], int):
            line = self._line_of_point(line, location[1])
        return line


def _fault(error: Any) -> str:
    keys = [step for step in error["loc"] if isinstance(step, str)]
    if error["type"] == "extra_forbidden":
        table = _TABLES[keys[-2]] if len(keys) > 1 else _FileTable
        valid = list(table.model_fields)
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
        text = decode(Path(path).read_bytes())
        lines = _Lines(text)
        content = parse_toml(text, path)
        version = content.get("version")
        if type(version) is not int or version != VERSION:
            found = "it has no version" if version is None else f"its version is {version!r}"
            raise SetupError(f"{path}:{lines.of('version')}: {found}; this release reads tests of version = {VERSION}")
        return _FileTable.model_validate(content, context=Path(path).parent), lines
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except ValidationError as invalid:
        faults = sorted((lines.of(*error["loc"]), _fault(error)) for error in invalid.errors())
        raise SetupError(*(f"{path}:{line}: {fault}" for line, fault in faults)) from None


def _ads_in_file(file: str, path: str, line: int) -> list[ads.Ad]:
    if file == "-":  # a file of that name, not standard input
        file = str(Path(file).absolute())
    try:
        return read_ads(file, log.warning)
    except Failure as failure:
        raise SetupError(f"{path}:{line}: {failure}") from None


def _inline_ads(text: str, path: str, lines: _Lines, line: int) -> list[ads.Ad]:
    # Empty lines go in front, so that an error names the line in the test file.
    starts_on_next_line = lines.lines[line - 1].rstrip().endswith(("'''", '"""'))
    lines_before = line if starts_on_next_line else line - 1
    padded = "\n" * lines_before + textwrap.dedent(text)
    try:
        return parse_ads(padded.encode(), path, log.warning)
    except Failure as failure:
        raise SetupError(str(failure)) from None


def _snapshot_time(given: str | None, found: list[ads.Ad], previous: int | None) -> int:
    if given and given.startswith("+"):
        base = _FIRST_TIME if previous is None else previous
        return base + parse_duration(given[1:])
    if given:
        return parse_time(given)
    default = _FIRST_TIME if previous is None else previous + _STEP
    return ads.newest_time(found) or default


def _check_time(moment: int, previous: int | None, place: str) -> None:
    if moment >= LATEST_TIME:
        problem = "is too late"
    elif previous is not None and moment <= previous:
        problem = "is not after the one before"
    else:
        return
    raise SetupError(f'{place}: this snapshot\'s time {problem}; give it a `time`, such as "+60s"')


def _steps(test: _TestTable, number: int, path: str, lines: _Lines) -> Iterator[Expected]:
    previous_time = None
    for index, snapshot in enumerate(test.snapshot):
        place = ("test", number, "snapshot", index)
        line = lines.of(*place)
        if snapshot.file:
            found = _ads_in_file(snapshot.file, path, lines.of(*place, "file"))
        else:
            found = _inline_ads(snapshot.ads or "", path, lines, lines.of(*place, "ads"))
        moment = _snapshot_time(snapshot.time, found, previous_time)
        _check_time(moment, previous_time, f"{path}:{line}")
        previous_time = moment

        points = []
        for position, point in enumerate(snapshot.expect):
            fields = point.model_dump(exclude_none=True)
            fields.setdefault("tolerance", test.tolerance)
            points.append(PointSelector(lines.of(*place, "expect", position), **fields))
        absent = []
        for position, unwanted in enumerate(snapshot.absent):
            absent.append(PointSelector(lines.of(*place, "absent", position), **dict(unwanted)))
        ready = saved(snapshot.file or "the snapshot", found, moment, test.pool)
        yield Expected(line, ready, points, absent, snapshot.only, snapshot.dropped)


def _with_inherited_settings(test: _TestTable, file: _FileTable) -> _TestTable:
    inherited = {key: getattr(file, key) for key in _SettingsTable.model_fields if key not in test.model_fields_set}
    inherited["let"] = file.let | test.let
    return test.model_copy(update=inherited)


def _definition_settings(test: _TestTable) -> Definitions:
    shared_keys = Definitions.model_fields.keys() & _SettingsTable.model_fields.keys()
    settings = {key: getattr(test, key) for key in shared_keys}
    return Definitions.model_construct(paths=test.defs, **settings)


def read_tests(path: str) -> list[DefinitionTest]:
    """Read a file of tests. Raise SetupError, with the file and line of each fault."""
    content, lines = _parsed(path)
    if not content.test:
        raise SetupError(f"{path}: there is no [[test]]")
    tests: dict[str, DefinitionTest] = {}
    for number, table in enumerate(content.test):
        line = lines.of("test", number)
        if table.name in tests:
            raise SetupError(f"{path}:{line}: another test is called {table.name!r}")
        test = _with_inherited_settings(table, content)
        steps = list(_steps(test, number, path, lines))
        tests[test.name] = DefinitionTest(path, line, test.name, _definition_settings(test), steps)
    return list(tests.values())
