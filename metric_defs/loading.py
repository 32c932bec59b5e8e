"""Find definition files and read them, reporting every fault at once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Self

from poolstream.core.ads.syntax import ParseError, Parser, RecordOf, parse
from poolstream.core.config import Definitions, Documents
from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.errors import SetupError, nearest
from poolstream.metric_defs import back_ends, file_text
from poolstream.metric_defs.checking import Checker
from poolstream.metric_defs.definition import BUILTIN as BUILTIN
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.diagnostics import Diagnostic, Diagnostics
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.names import Names

DEFAULT_PACKS = ("builtin:htcondor", "builtin:cctools", "builtin:view")
NOTHING_TO_APPLY = "there are no definitions to apply"
# HTCondor's default LOCAL_CONFIG_DIR_EXCLUDE_REGEXP.
_SKIPPED = re.compile(r"[.#].*|.*(~|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))", re.DOTALL)
_NEXT_DEFINITION = re.compile(r"(?:^|\][ \t]*,?)[ \t]*,?[ \t]*(\[)(?=\s*(?:\w+\s*=[^=]|[/#]))", re.MULTILINE)
_NAME = re.compile(r'\b(?:Name|Regex)\s*=\s*("[^"\n]{0,68}"|[^;\n]{1,70})', re.IGNORECASE)


def _declare(record: RecordOf, names: Names) -> Iterator[tuple[int, str]]:
    """Take the names of a `Let`, and yield each fault with its offset."""
    [(_, let)] = record.fields
    if not isinstance(let.node, RecordOf):
        yield let.offset, "Let must be a record, as in [ Let = [ MinMemory = 512 ] ]"
    for name, member in let.node.fields if isinstance(let.node, RecordOf) else ():
        try:
            names.declare(name, member.text)
        except ParseError as error:
            yield member.offset, f"Let {name}: {error}"


def _checked(checker: Checker, store: str, verbosity: int, findings: Diagnostics) -> list[Definition]:
    """Add to the findings, and return the definition if it is sound. `store` is the only one that it is for, if any."""
    definition = checker.definition()
    # condor_gangliad does not look at a definition that is too verbose, so a fault there may be years old.
    faults = findings.faults if definition.verbosity <= verbosity else findings.warnings
    for known, new in ((findings.warnings, checker.findings.warnings), (faults, checker.findings.faults)):
        if store:  # what the two stores' definitions have in common is reported once
            reported = {(finding.file, finding.line, finding.message) for finding in known}
            new = [finding for finding in new if (finding.file, finding.line, finding.message) not in reported]
        known.extend(new)
    if checker.findings.faults:
        return []
    wanted = back_ends.for_store(definition, store) if store else definition
    if wanted is None:
        return []
    findings.wording[wanted] = checker.written
    return [wanted]


def parse_definitions(text: str, file: str, verbosity: int, findings: Diagnostics, names: Names) -> list[Definition]:
    """Return the sound definitions of one file, at any verbosity."""
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def line_at(offset: int) -> int:
        return bisect_right(line_starts, offset)

    found, parser = [], Parser(text)
    names.begin_file()
    while parser.kind != "end":
        if parser.take(",") or parser.take(";"):
            continue
        start = parser.start
        try:
            if parser.token != "[":
                parser.fail("'[' to begin a definition")
            record = parser.record()
        except ParseError as error:
            following = _NEXT_DEFINITION.search(text, start + 1)
            end = following.start(1) if following else len(text)
            name = _NAME.search(text, start, end) if text[start] == "[" else None
            line, problem = line_at(error.offset), str(error)
            if error.offset >= end and text[start] == "[":  # the parser ran on into the next one
                line, problem = line_at(start), "the definition is not closed with ']'"
            problem += file_text.hint_for(text[line_starts[line - 1] :].partition("\n")[0])
            findings.faults.append(Diagnostic("syntax", problem, file, line, name[1].strip() if name else ""))
            parser = Parser(text, end)
            continue
        if [name.lower() for name, _ in record.fields] == ["let"]:
            findings.faults += (Diagnostic("keyword", why, file, line_at(at)) for at, why in _declare(record, names))
            continue
        for store, fields in back_ends.records_by_store(record).items():
            checker = Checker(fields, file, start, line_at, names)
            found += _checked(checker, store, verbosity, findings)
    return found


def _read_pack(path: str) -> bytes:
    files = resources.files("poolstream.metric_defs.packs").iterdir()
    packs = {BUILTIN + file.name.removesuffix(".metrics"): file for file in files if file.name.endswith(".metrics")}
    if path not in packs:
        close = nearest(path, packs, 0.8)
        hint = f"did you mean {close}?" if close else f"there are {', '.join(sorted(packs))}"
        raise FileNotFoundError(0, f"no such pack; {hint}")
    return packs[path].read_bytes()


def _files(paths: Iterable[str], findings: Diagnostics) -> Iterator[tuple[str, bytes]]:
    seen = set()
    for path in paths:
        names = [path]
        try:
            if not path.startswith(BUILTIN) and Path(path).is_dir():
                names = sorted(str(f) for f in Path(path).iterdir() if not (f.is_dir() or _SKIPPED.fullmatch(f.name)))
                if not names:
                    findings.warnings.append(Diagnostic("file", "the folder holds no definition files", path))
        except OSError as error:
            findings.faults.append(Diagnostic("file", str(error.strerror), path))
            continue
        for name in names:
            identity = name if name.startswith(BUILTIN) else Path(name).resolve()
            if identity in seen:  # its sums would come out doubled
                findings.warnings.append(Diagnostic("file", "named twice, and read once", name))
                continue
            seen.add(identity)
            try:
                yield name, _read_pack(name) if name.startswith(BUILTIN) else Path(name).read_bytes()
            except OSError as error:
                findings.faults.append(Diagnostic("file", str(error.strerror), name))


def _warn_of_twins(definitions: list[Definition], findings: Diagnostics) -> None:
    """Aggregates of one name share a group, which is meant within a file but seldom between two."""
    first: dict[tuple[str, ...], Definition] = {}
    for definition in definitions:
        if "Aggregate" in definition.texts and "Name" in definition.texts:
            parts = (definition.texts["Name"], definition.value, definition.requirements, *definition.labels.values())
            twin = first.setdefault(
                (*(e.key if e else "" for e in parts), *sorted(definition.target_types)), definition
            )
            if twin.file != definition.file:
                problem = f"repeats {twin.file}:{twin.line}, so each ad counts twice"
                findings.warnings.append(
                    Diagnostic("repeated", problem, definition.file, definition.line, definition.title)
                )


def _names(overrides: dict[str, str]) -> Names:
    try:
        for name in overrides:
            parse(overrides[name])
        name = "JobSite"
        return Names(overrides)
    except ParseError as error:
        raise SetupError(f"definitions.let.{name}: {error}") from None


def _document_rules(settings: Documents | None, names: Names) -> DocumentRules | None:
    if settings is None or not settings.kinds:
        return None
    listed = attribute_lists(settings)
    lists = {str(kind): listed[kind] for kind in settings.kinds}
    return DocumentRules(lists, names.derived, settings.whole_ad, settings.slot_interval)


@dataclass(frozen=True)
class LoadedFiles:
    """All that was read, faults or none. `definitions` has the sound ones at every verbosity."""

    rules: Ruleset
    definitions: list[Definition]
    findings: Diagnostics
    declared: set[str]  # the names that a `let` can change

    def sound(self) -> Self:
        """Raise SetupError with all the faults."""
        if self.findings.faults:
            raise SetupError(*map(str, self.findings.faults))
        return self


def _read_file(file: str, data: bytes, verbosity: int, findings: Diagnostics, names: Names) -> list[Definition]:
    try:
        text = file_text.text_of(data)
    except ValueError as error:
        findings.faults.append(Diagnostic("file", str(error), file))
        return []
    lost = "a string has a byte that is not UTF-8, which is read as U+FFFD; save the file as UTF-8"
    findings.warnings += (Diagnostic("file", lost, file, line) for line in file_text.undecoded_lines(text))
    before = len(findings.faults)
    found = parse_definitions(text, file, verbosity, findings, names)
    if all(definition.verbosity > verbosity for definition in found) and len(findings.faults) == before:
        why = f"no definitions at verbosity {verbosity} or lower" if found else "no definitions"
        findings.warnings.append(Diagnostic("file", f"the file holds {why}", file))
    return found


def undeclared(lets: Iterable[str], declared: set[str]) -> Iterator[Diagnostic]:
    for name in lets:
        if name.lower() not in map(str.lower, declared):
            close = nearest(name, declared)
            hint = f"did you mean {close}?" if close else f"there are {', '.join(sorted(declared))}"
            yield Diagnostic("setting", f"definitions.let.{name}: no Let declares this name; {hint}")


def survey(settings: Definitions, documents: Documents | None = None, partial: bool = False) -> LoadedFiles:
    """Read files, folders and packs; with no paths, the default packs.

    With `partial`, these are only some of a site's definitions, and its `let` may be meant for the others.
    """
    findings, definitions, names = Diagnostics(), [], _names(settings.let)
    for file, data in _files(list(settings.paths) or DEFAULT_PACKS, findings):
        definitions += _read_file(file, data, settings.verbosity, findings, names)
    definitions = back_ends.split_where_shared(definitions, findings.wording)
    if not (partial or findings.faults):
        findings.faults += undeclared(settings.let, names.declared)
    condition, constraint = None, settings.constraint
    try:
        condition = Expression.parse(constraint) if constraint.strip() else None
    except ParseError as error:
        problem = f"the constraint {constraint!r}, at character {error.offset + 1}: {error}"
        findings.faults.append(Diagnostic("setting", problem))
    wanted = [definition for definition in definitions if definition.verbosity <= settings.verbosity]
    _warn_of_twins(wanted, findings)
    rules = Ruleset(
        tuple(wanted),
        condition,
        settings.per_node,
        None if findings.faults else _document_rules(documents, names),
        names.derived,
        settings.silent_after,
        tuple(map(str, findings.warnings)),
    )
    return LoadedFiles(rules, definitions, findings, names.declared)


def load(settings: Definitions, documents: Documents | None = None, partial: bool = False) -> Ruleset:
    """Return the rules of a `survey`. Raise SetupError with all the faults."""
    rules = survey(settings, documents, partial).sound().rules
    if not rules.definitions:
        raise SetupError(*rules.warnings, NOTHING_TO_APPLY)
    return rules
