"""Find definition files and read them, reporting every fault at once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

from poolstream.core.attribute_lists import attribute_lists
from poolstream.core.classad_syntax import ParseError, Parser, RecordOf, parse
from poolstream.core.config import Definitions, Documents
from poolstream.core.errors import SetupError, nearest
from poolstream.core.text import decode
from poolstream.metric_defs.checking import Checker, Findings
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.names import Names

BUILTIN = "builtin:"
DEFAULT_PACKS = ("builtin:htcondor", "builtin:cctools")
# HTCondor's default LOCAL_CONFIG_DIR_EXCLUDE_REGEXP.
_SKIPPED = re.compile(r"[.#].*|.*(~|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))", re.DOTALL)
_NEXT_DEFINITION = re.compile(r"(?:^|\][ \t]*,?)[ \t]*,?[ \t]*(\[)(?=\s*(?:\w+\s*=[^=]|[/#]))", re.MULTILINE)
_NAME = re.compile(r"\b(?:Name|Regex)\s*=\s*([^;\n]{1,70})", re.IGNORECASE)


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


def parse_definitions(text: str, file: str, verbosity: int, findings: Findings, names: Names) -> list[Definition]:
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
            title = f"{name[1].strip()}: " if name else ""
            if error.offset >= end and text[start] == "[":  # the parser ran on into the next one
                findings.faults.append(f"{file}:{line_at(start)}: {title}the definition is not closed with ']'")
            else:
                findings.faults.append(f"{file}:{line_at(error.offset)}: {title}{error}")
            parser = Parser(text, end)
            continue
        if [name.lower() for name, _ in record.fields] == ["let"]:
            findings.faults += (f"{file}:{line_at(at)}: {problem}" for at, problem in _declare(record, names))
            continue
        checker = Checker(record, file, start, line_at, names)
        definition = checker.definition()
        findings.warnings += checker.findings.warnings
        # condor_gangliad does not look at a definition that is too verbose, so a fault there may be years old.
        (findings.faults if definition.verbosity <= verbosity else findings.warnings).extend(checker.findings.faults)
        if not checker.findings.faults:
            found.append(definition)
    return found


def _read_pack(path: str) -> bytes:
    files = resources.files("poolstream.metric_defs.packs").iterdir()
    packs = {BUILTIN + file.name.removesuffix(".metrics"): file for file in files if file.name.endswith(".metrics")}
    if path not in packs:
        close = nearest(path, packs, 0.8)
        hint = f"did you mean {close}?" if close else f"there are {', '.join(sorted(packs))}"
        raise FileNotFoundError(0, f"no such pack; {hint}")
    return packs[path].read_bytes()


def _files(paths: Iterable[str], findings: Findings) -> Iterator[tuple[str, bytes]]:
    seen = set()
    for path in paths:
        names = [path]
        try:
            if not path.startswith(BUILTIN) and Path(path).is_dir():
                names = sorted(str(f) for f in Path(path).iterdir() if not (f.is_dir() or _SKIPPED.fullmatch(f.name)))
                if not names:
                    findings.warnings.append(f"{path}: the folder holds no definition files")
        except OSError as error:
            findings.faults.append(f"{path}: {error.strerror}")
            continue
        for name in names:
            identity = name if name.startswith(BUILTIN) else Path(name).resolve()
            if identity in seen:  # its sums would come out doubled
                findings.warnings.append(f"{name}: named twice, and read once")
                continue
            seen.add(identity)
            try:
                yield name, _read_pack(name) if name.startswith(BUILTIN) else Path(name).read_bytes()
            except OSError as error:
                findings.faults.append(f"{name}: {error.strerror}")


def _warn_of_twins(definitions: list[Definition], findings: Findings) -> None:
    """Aggregates of one name share a group, which is meant within a file but seldom between two."""
    first: dict[tuple[str, ...], Definition] = {}
    for definition in definitions:
        if "Aggregate" in definition.texts and "Name" in definition.texts:
            parts = (definition.texts["Name"], definition.value, definition.requirements, *definition.labels.values())
            twin = first.setdefault(
                (*(e.key if e else "" for e in parts), *sorted(definition.target_types)), definition
            )
            if twin.file != definition.file:
                findings.warnings.append(f"{definition}: repeats {twin.file}:{twin.line}, so each ad counts twice")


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


def load(settings: Definitions, documents: Documents | None = None, partial: bool = False) -> Ruleset:
    """Read files, folders and packs; with no paths, the default packs. Raise SetupError with all the faults.

    With `partial`, these are only some of a site's definitions, and its `let` may be meant for the others.
    """
    findings, definitions, names = Findings(), [], _names(settings.let)
    paths, verbosity, constraint = settings.paths, settings.verbosity, settings.constraint
    for file, data in _files(list(paths) or DEFAULT_PACKS, findings):
        before = len(findings.faults)
        found = parse_definitions(decode(data), file, verbosity, findings, names)
        wanted = [definition for definition in found if definition.verbosity <= verbosity]
        if not wanted and len(findings.faults) == before:
            why = f"no definitions at verbosity {verbosity} or lower" if found else "no definitions"
            findings.warnings.append(f"{file}: the file holds {why}")
        definitions += wanted
    for name in () if partial or findings.faults else settings.let:
        if name.lower() not in map(str.lower, names.declared):
            close = nearest(name, names.declared)
            hint = f"did you mean {close}?" if close else f"there are {', '.join(sorted(names.declared))}"
            findings.faults.append(f"definitions.let.{name}: no Let declares this name; {hint}")
    condition = None
    try:
        condition = Expression.parse(constraint) if constraint.strip() else None
    except ParseError as error:
        findings.faults.append(f"the constraint {constraint!r}, at character {error.offset + 1}: {error}")
    if findings.faults:
        raise SetupError(*findings.faults)
    if not definitions:
        raise SetupError(*findings.warnings, "there are no definitions to apply")
    _warn_of_twins(definitions, findings)
    wanted_documents = _document_rules(documents, names)
    return Ruleset(
        tuple(definitions),
        condition,
        settings.per_node,
        wanted_documents,
        names.derived,
        settings.silent_after,
        tuple(findings.warnings),
    )
