"""`poolstream defs test`."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from poolstream.cli.defs.cases import DefinitionTest, read_tests
from poolstream.cli.defs.inputs import DefsOptions, log, point_text, show, show_json, value_text
from poolstream.core.errors import SetupError, nearest
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.loading import BUILTIN, NOTHING_TO_APPLY, LoadedFiles, survey
from poolstream.metric_defs.reference import could_give, fixed_name
from poolstream.streams.defs_tools.expectations import Mismatch, judge
from poolstream.streams.defs_tools.trials import OWN, counted

_POINTS, _UNREACHED = 10, 10  # shown in the text


def _files(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        found = sorted(Path(path).rglob("[!.]*.test.toml")) if Path(path).is_dir() else [Path(path)]
        if not found:
            raise SetupError(f"{path}: the folder holds no *.test.toml")
        yield from map(str, found)


def _vacuous(test: DefinitionTest, found: LoadedFiles) -> Iterator[str]:
    """A misspelled name would be absent whatever the definitions did."""
    for wanted in (wanted for step in test.steps for wanted in step.absent):
        if not (wanted.name.startswith(OWN) or any(could_give(d, wanted.name) for d in found.definitions)):
            close = nearest(wanted.name, filter(None, map(fixed_name, found.definitions)))
            hint = f"; did you mean {close}?" * bool(close)
            yield f"{test.file}:{wanted.line}: no definition can give {wanted.name}, so it is always absent{hint}"


def _prepared(
    paths: Sequence[str], defs: Sequence[str], options: DefsOptions
) -> list[tuple[DefinitionTest, LoadedFiles]]:
    """Read everything before any test runs, and raise SetupError with all the faults."""
    prepared, faults, surveys = [], list[str](), dict[str, LoadedFiles]()
    for file in dict.fromkeys(_files(paths)):
        try:
            for test in read_tests(file):
                settings = options.over(test.settings, defs)
                if (key := repr(settings)) not in surveys:
                    surveys[key] = survey(settings)
                found, place = surveys[key], f"{test.file}:{test.line}: "
                faults += (str(fault) if fault.line else f"{place}{fault}" for fault in found.findings.faults)
                if not found.findings.faults:
                    faults += _vacuous(test, found) if found.definitions else [place + NOTHING_TO_APPLY]
                prepared.append((test, found))
        except SetupError as error:
            faults += error.faults
    if faults:
        raise SetupError(*dict.fromkeys(faults))
    for warning in dict.fromkeys(warning for found in surveys.values() for warning in found.rules.warnings):
        log.warning("%s", warning)
    return prepared


def _place(definition: Definition) -> tuple[str, int, str]:
    """Tests in two folders spell the way to one file differently, and a `let` changes a digest."""
    file = definition.file if definition.file.startswith(BUILTIN) else str(Path(definition.file).resolve())
    return file, definition.line, definition.title


def _failure_lines(test: DefinitionTest, mismatches: list[Mismatch]) -> Iterator[str]:
    yield f"FAIL  {test.name}"
    for mismatch in mismatches:
        yield f"  {test.file}:{mismatch.line}: at {format_time(mismatch.time)}, {mismatch.problem}"
        if wanted := mismatch.expected:
            within = f" (tolerance {wanted.tolerance})" * bool(wanted.tolerance)
            yield f"    - {wanted} = {value_text(wanted.value)} {wanted.unit or ''}".rstrip() + within
        yield from (f"    + {point_text(point)}" for point in mismatch.got[:_POINTS])
        yield from [f"    + and {len(mismatch.got) - _POINTS} more"] * (len(mismatch.got) > _POINTS)
        yield from (f"    {reason}" for reason in mismatch.reasons)


def run_tests(
    paths: Sequence[str], defs: Sequence[str], options: DefsOptions, globs: Sequence[str], cover: bool, as_json: bool
) -> int:
    prepared = _prepared(paths, defs, options)
    chosen = [pair for pair in prepared if not globs or any(fnmatchcase(pair[0].name, glob) for glob in globs)]
    if not chosen:
        raise SetupError(f"no test's name fits {' or '.join(globs)}; a pattern such as '*rate*' must fit all of it")
    every = {_place(definition): definition for _, found in chosen for definition in found.definitions}
    unreached, results = dict(every), list[tuple[DefinitionTest, list[Mismatch]]]()
    for test, found in chosen:
        mismatches, reached = judge(found, test.steps)
        results.append((test, mismatches))
        for definition in reached:
            unreached.pop(_place(definition), None)
        if not as_json:
            show(_failure_lines(test, mismatches) if mismatches else [f"ok    {test.name}"])
    failed = sum(bool(mismatches) for _, mismatches in results)
    if as_json:
        tests = [{"name": t.name, "file": t.file, "line": t.line, "passed": not m, "failures": m} for t, m in results]
        left = [{"file": d.file, "line": d.line, "definition": d.title} for d in unreached.values()]
        show_json({"tests": tests, "definitions": len(every), "unreached": left})
    else:
        listed = [f"  {definition}" for definition in unreached.values()][: None if cover else _UNREACHED]
        listed += [f"  and {len(unreached) - len(listed)} more, which --cover shows"] * (len(listed) < len(unreached))
        show(["", "No point that was as expected came from:", *listed] if listed and (cover or not globs) else [])
        share = f"{len(every) - len(unreached)} of {counted(len(every), 'definition')} reached"
        show(["", f"{len(results) - failed} passed, {failed} failed; {share}"])
    return int(bool(failed or (cover and unreached)))
