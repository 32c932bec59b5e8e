"""`poolstream defs test`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from poolstream.cli.defs.cases import DefinitionTest, read_tests
from poolstream.cli.defs.inputs import (
    DefsOptions,
    definition_json,
    fits_any,
    log,
    point_text,
    show,
    show_json,
    value_text,
)
from poolstream.core.errors import SetupError, nearest
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import did_you_mean
from poolstream.metric_defs.loading import BUILTIN, NOTHING_TO_APPLY, LoadedFiles, read_definitions
from poolstream.metric_defs.reference import could_give, fixed_name
from poolstream.streams.defs_tools.expectations import Mismatch, judge
from poolstream.streams.defs_tools.trials import OWN, counted

# How many are shown in the text.
_POINTS = 10
_UNREACHED = 10


class _LoadedTest(NamedTuple):
    test: DefinitionTest
    loaded: LoadedFiles


class _TestOutcome(NamedTuple):
    test: DefinitionTest
    mismatches: list[Mismatch]


def _files(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        found = sorted(Path(path).rglob("[!.]*.test.toml")) if Path(path).is_dir() else [Path(path)]
        if not found:
            raise SetupError(f"{path}: the folder holds no *.test.toml")
        yield from map(str, found)


def _always_absent(test: DefinitionTest, loaded: LoadedFiles) -> Iterator[str]:
    """Yield a fault for each `absent` name that no definition can give, as it is probably misspelled."""
    for step in test.steps:
        for wanted in step.absent:
            if wanted.name.startswith(OWN):
                continue
            if any(could_give(definition, wanted.name) for definition in loaded.definitions):
                continue
            names = [fixed_name(definition) for definition in loaded.definitions]
            hint = did_you_mean(nearest(wanted.name, [name for name in names if name]))
            yield f"{test.file}:{wanted.line}: no definition can give {wanted.name}, so it is always absent{hint}"


def _faults_of(test: DefinitionTest, loaded: LoadedFiles) -> list[str]:
    """A fault that has no line of its own is put at the test's."""
    place = f"{test.file}:{test.line}"
    if loaded.findings.faults:
        return [str(fault) if fault.line else f"{place}: {fault}" for fault in loaded.findings.faults]
    if not loaded.definitions:
        return [f"{place}: {NOTHING_TO_APPLY}"]
    return list(_always_absent(test, loaded))


def _load_tests(paths: Sequence[str], defs: Sequence[str], options: DefsOptions) -> list[_LoadedTest]:
    """Read everything before any test runs, and raise SetupError with all the faults."""
    tests = []
    faults: list[str] = []
    loaded_by_settings: dict[str, LoadedFiles] = {}
    for file in dict.fromkeys(_files(paths)):
        try:
            for test in read_tests(file):
                settings = options.over(test.settings, defs)
                key = repr(settings)
                if key not in loaded_by_settings:
                    loaded_by_settings[key] = read_definitions(settings)
                loaded = loaded_by_settings[key]
                faults += _faults_of(test, loaded)
                tests.append(_LoadedTest(test, loaded))
        except SetupError as error:
            faults += error.faults
    if faults:
        raise SetupError(*dict.fromkeys(faults))
    warnings: list[str] = []
    for loaded in loaded_by_settings.values():
        warnings += loaded.rules.warnings
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return tests


def _place(definition: Definition) -> tuple[str, int, str]:
    """Identify a definition across tests, which may reach its file by other paths, or change its digest by a `let`."""
    file = definition.file if definition.file.startswith(BUILTIN) else str(Path(definition.file).resolve())
    return file, definition.line, definition.title


def _failure_lines(test: DefinitionTest, mismatches: list[Mismatch]) -> Iterator[str]:
    yield f"FAIL  {test.name}"
    for mismatch in mismatches:
        yield f"  {test.file}:{mismatch.line}: at {format_time(mismatch.time)}, {mismatch.problem}"
        wanted = mismatch.expected
        if wanted:
            line = f"    - {wanted} = {value_text(wanted.value)} {wanted.unit or ''}".rstrip()
            if wanted.tolerance:
                line += f" (tolerance {wanted.tolerance})"
            yield line
        for point in mismatch.got[:_POINTS]:
            yield f"    + {point_text(point)}"
        if len(mismatch.got) > _POINTS:
            yield f"    + and {len(mismatch.got) - _POINTS} more"
        for reason in mismatch.reasons:
            yield f"    {reason}"


def _print_json(outcomes: list[_TestOutcome], definitions: int, unreached: list[Definition]) -> None:
    tests = [
        {"name": test.name, "file": test.file, "line": test.line, "passed": not mismatches, "failures": mismatches}
        for test, mismatches in outcomes
    ]
    listed = [definition_json(definition) for definition in unreached]
    show_json({"tests": tests, "definitions": definitions, "unreached": listed})


def _print_unreached(unreached: list[Definition], cover: bool) -> None:
    shown = unreached if cover else unreached[:_UNREACHED]
    show(["", "No point that was as expected came from:"])
    show(f"  {definition}" for definition in shown)
    if len(unreached) > len(shown):
        show([f"  and {len(unreached) - len(shown)} more, which --cover shows"])


def run_tests(
    paths: Sequence[str], defs: Sequence[str], options: DefsOptions, globs: Sequence[str], cover: bool, as_json: bool
) -> int:
    """Run the tests whose names fit `globs`, print the results, and return the exit status."""
    chosen = [one for one in _load_tests(paths, defs, options) if fits_any(one.test.name, globs)]
    if not chosen:
        raise SetupError(f"no test's name fits {' or '.join(globs)}; a pattern such as '*rate*' must fit all of it")
    outcomes = []
    definitions: dict[tuple[str, int, str], Definition] = {}
    reached_places: set[tuple[str, int, str]] = set()
    for test, loaded in chosen:
        mismatches, reached = judge(loaded, test.steps)
        outcomes.append(_TestOutcome(test, mismatches))
        definitions.update({_place(definition): definition for definition in loaded.definitions})
        reached_places.update(_place(definition) for definition in reached)
        if not as_json:
            show(_failure_lines(test, mismatches) if mismatches else [f"ok    {test.name}"])

    unreached = [definition for place, definition in definitions.items() if place not in reached_places]
    failed = [outcome for outcome in outcomes if outcome.mismatches]
    if as_json:
        _print_json(outcomes, len(definitions), unreached)
    else:
        if unreached and (cover or not globs):
            _print_unreached(unreached, cover)
        share = f"{len(definitions) - len(unreached)} of {counted(len(definitions), 'definition')} reached"
        show(["", f"{len(outcomes) - len(failed)} passed, {len(failed)} failed; {share}"])
    return 1 if failed or (cover and unreached) else 0
