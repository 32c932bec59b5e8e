"""Find definition files and read them, reporting every fault at once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
from poolstream.metric_defs.derived import NOT_IN_OLD_SNAPSHOTS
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


class _FileReader:
    """Reads the definitions of one file, and adds what is wrong with them to `findings`."""

    def __init__(self, text: str, file: str, verbosity: int, findings: Diagnostics, names: Names) -> None:
        self._text = text
        self._file = file
        self._verbosity = verbosity
        self._findings = findings
        self._names = names
        self._is_pack = file.startswith(BUILTIN)
        # A site's file can't do without an attribute that it names itself.
        named = set() if self._is_pack else set(re.findall(r"\w+", text.lower()))
        self._optional = NOT_IN_OLD_SNAPSHOTS - named
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def definitions(self) -> list[Definition]:
        self._names.begin_file(self._is_pack)
        definitions = []
        for start, record in self._records():
            if [name.lower() for name, _ in record.fields] == ["let"]:
                self._declare(record)
                continue
            for store, fields in back_ends.records_by_store(record).items():
                definition = self._check(fields, start, store)
                if definition:
                    definitions.append(definition)
        return definitions

    def _line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def _records(self) -> Iterator[tuple[int, RecordOf]]:
        """Yield each record with its offset. After a syntax error, go on at what looks like the next definition."""
        parser = Parser(self._text)
        while parser.kind != "end":
            if parser.take(",") or parser.take(";"):
                continue
            start = parser.start
            try:
                if parser.token != "[":
                    parser.fail("'[' to begin a definition")
                record = parser.record()
            except ParseError as error:
                following = _NEXT_DEFINITION.search(self._text, start + 1)
                end = following.start(1) if following else len(self._text)
                self._report_syntax_error(error, start, end)
                parser = Parser(self._text, end)
                continue
            yield start, record

    def _report_syntax_error(self, error: ParseError, start: int, end: int) -> None:
        line = self._line_at(error.offset)
        problem = str(error)
        title = ""
        if self._text[start] == "[":
            name = _NAME.search(self._text, start, end)
            if name:
                title = name[1].strip()
            if error.offset >= end:  # the parser ran on into the next definition
                line = self._line_at(start)
                problem = "the definition is not closed with ']'"
        line_text = self._text[self._line_starts[line - 1] :].partition("\n")[0]
        problem += file_text.hint_for(line_text)
        self._findings.faults.append(Diagnostic("syntax", problem, self._file, line, title))

    def _keyword_fault(self, offset: int, problem: str) -> None:
        self._findings.faults.append(Diagnostic("keyword", problem, self._file, self._line_at(offset)))

    def _declare(self, record: RecordOf) -> None:
        """Declare the names of a record that holds only a `Let`."""
        [(_, let)] = record.fields
        if not isinstance(let.node, RecordOf):
            self._keyword_fault(let.offset, "Let must be a record, as in [ Let = [ MinMemory = 512 ] ]")
            return
        for name, member in let.node.fields:
            try:
                self._names.declare(name, member.text)
            except ParseError as error:
                self._keyword_fault(member.offset, f"Let {name}: {error}")

    def _check(self, record: RecordOf, start: int, store: str) -> Definition | None:
        """Return the definition if it is sound. `store` is the only one that it is for, if any."""
        checker = Checker(record, self._file, start, self._line_at, self._names)
        definition = replace(checker.definition(), optional=self._optional)
        _add_findings(self._findings.warnings, checker.findings.warnings, store)
        if checker.findings.faults:
            # condor_gangliad does not look at a definition that is too verbose, so a fault there may be years old.
            applies = definition.verbosity <= self._verbosity
            _add_findings(self._findings.faults if applies else self._findings.warnings, checker.findings.faults, store)
            return None
        wanted = back_ends.for_store(definition, store) if store else definition
        if wanted:
            self._findings.wording[wanted] = checker.written
        return wanted


def _add_findings(known: list[Diagnostic], new: list[Diagnostic], store: str) -> None:
    if store:  # what the two stores' definitions have in common is reported once
        reported = {(finding.file, finding.line, finding.message) for finding in known}
        new = [finding for finding in new if (finding.file, finding.line, finding.message) not in reported]
    known.extend(new)


def parse_definitions(text: str, file: str, verbosity: int, findings: Diagnostics, names: Names) -> list[Definition]:
    """Return the sound definitions of one file, at any verbosity."""
    return _FileReader(text, file, verbosity, findings, names).definitions()


def _read_pack(path: str) -> bytes:
    files = resources.files("poolstream.metric_defs.packs").iterdir()
    packs = {BUILTIN + file.name.removesuffix(".metrics"): file for file in files if file.name.endswith(".metrics")}
    if path not in packs:
        close = nearest(path, packs, 0.8)
        hint = f"did you mean {close}?" if close else f"there are {', '.join(sorted(packs))}"
        raise FileNotFoundError(0, f"no such pack; {hint}")
    return packs[path].read_bytes()


def _files_at(path: str, findings: Diagnostics) -> list[str]:
    """Return the files of a folder, without those that HTCondor skips. Any other path stands for itself."""
    try:
        if path.startswith(BUILTIN) or not Path(path).is_dir():
            return [path]
        files = [str(entry) for entry in Path(path).iterdir() if not (entry.is_dir() or _SKIPPED.fullmatch(entry.name))]
    except OSError as error:
        findings.faults.append(Diagnostic("file", str(error.strerror), path))
        return []
    if not files:
        findings.warnings.append(Diagnostic("file", "the folder holds no definition files", path))
    return sorted(files)


def _files(paths: Iterable[str], findings: Diagnostics) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file and pack, once."""
    seen = set()
    for path in paths:
        for name in _files_at(path, findings):
            is_pack = name.startswith(BUILTIN)
            identity = name if is_pack else Path(name).resolve()
            if identity in seen:  # its sums would come out doubled
                findings.warnings.append(Diagnostic("file", "named twice, and read once", name))
                continue
            seen.add(identity)
            try:
                data = _read_pack(name) if is_pack else Path(name).read_bytes()
            except OSError as error:
                findings.faults.append(Diagnostic("file", str(error.strerror), name))
                continue
            yield name, data


def _warn_of_twins(definitions: list[Definition], findings: Diagnostics) -> None:
    """Aggregates of one name share a group, which is meant within a file but seldom between two."""
    first_by_meaning: dict[tuple[str, ...], Definition] = {}
    for definition in definitions:
        if "Aggregate" not in definition.texts or "Name" not in definition.texts:
            continue
        parts = (definition.texts["Name"], definition.value, definition.requirements, *definition.labels.values())
        keys = [expression.key if expression else "" for expression in parts]
        meaning = (*keys, *sorted(definition.target_types))
        twin = first_by_meaning.setdefault(meaning, definition)
        if twin.file != definition.file:
            problem = f"repeats {twin.file}:{twin.line}, so each ad counts twice"
            findings.warnings.append(
                Diagnostic("repeated", problem, definition.file, definition.line, definition.title)
            )


def _names(overrides: dict[str, str]) -> Names:
    for name, source in overrides.items():
        try:
            parse(source)
        except ParseError as error:
            raise SetupError(f"definitions.let.{name}: {error}") from None
    return Names(overrides)


def _constraint(source: str, findings: Diagnostics) -> Expression | None:
    if not source.strip():
        return None
    try:
        return Expression.parse(source)
    except ParseError as error:
        problem = f"the constraint {source!r}, at character {error.offset + 1}: {error}"
        findings.faults.append(Diagnostic("setting", problem))
        return None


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
    text = file_text.text_of(data)
    lost = "a string has a byte that is not UTF-8, which is read as U+FFFD; save the file as UTF-8"
    findings.warnings += (Diagnostic("file", lost, file, line) for line in file_text.undecoded_lines(text))
    before = len(findings.faults)
    found = parse_definitions(text, file, verbosity, findings, names)
    if all(definition.verbosity > verbosity for definition in found) and len(findings.faults) == before:
        why = f"no definitions at verbosity {verbosity} or lower" if found else "no definitions"
        findings.warnings.append(Diagnostic("file", f"the file holds {why}", file))
    return found


def undeclared(lets: Iterable[str], declared: set[str]) -> Iterator[Diagnostic]:
    """Yield a fault for each of the config's `let` names that no file declares."""
    for name in lets:
        if name.lower() not in map(str.lower, declared):
            close = nearest(name, declared)
            hint = f"did you mean {close}?" if close else f"there are {', '.join(sorted(declared))}"
            yield Diagnostic("setting", f"definitions.let.{name}: no Let declares this name; {hint}")


def read_definitions(settings: Definitions, documents: Documents | None = None, partial: bool = False) -> LoadedFiles:
    """Read files, folders and packs; with no paths, the default packs.

    With `partial`, these are only some of a site's definitions, and its `let` may be meant for the others.
    """
    findings = Diagnostics()
    names = _names(settings.let)
    definitions = []
    for file, data in _files(list(settings.paths) or DEFAULT_PACKS, findings):
        definitions += _read_file(file, data, settings.verbosity, findings, names)
    definitions = back_ends.split_where_shared(definitions, findings.wording)
    if not (partial or findings.faults):
        findings.faults += undeclared(settings.let, names.declared)
    constraint = _constraint(settings.constraint, findings)
    wanted = [definition for definition in definitions if definition.verbosity <= settings.verbosity]
    _warn_of_twins(wanted, findings)
    rules = Ruleset(
        definitions=tuple(wanted),
        constraint=constraint,
        per_node=settings.per_node,
        documents=None if findings.faults else _document_rules(documents, names),
        derived=names.derived,
        silent_after=settings.silent_after,
        warnings=tuple(map(str, findings.warnings)),
    )
    return LoadedFiles(rules, definitions, findings, names.declared)


def load(settings: Definitions, documents: Documents | None = None, partial: bool = False) -> Ruleset:
    """Return the rules of a `survey`. Raise SetupError with all the faults."""
    rules = read_definitions(settings, documents, partial).sound().rules
    if not rules.definitions:
        raise SetupError(*rules.warnings, NOTHING_TO_APPLY)
    return rules
