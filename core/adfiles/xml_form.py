"""The XML that `condor_status -xml` prints."""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import ParseError, TooDeep, parse, read_number, unescape

_PROLOGUE = re.compile(r"<\?xml[^>]*\?>|<!DOCTYPE[^>\[]*>")


@dataclass
class _Element:
    attributes: dict[str, str]
    text: list[str] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)


def _expression(source: str) -> Any:
    try:
        return ads.from_syntax(parse(source), source)
    except TooDeep:
        return ads.EXPRESSION + source


def _value(tag: str, element: _Element) -> Any:
    text = "".join(element.text)
    match tag:
        case "s":
            return unescape(text).replace("\0", "\ufffd")  # HTCondor escapes it as a literal first, then as XML
        case "i":
            return read_number(text.strip())
        case "r":
            return ads.from_real(float(text))
        case "b":
            return {"t": True, "f": False}[element.attributes["v"][:1]]
        case "un":
            return None
        case "er":
            return ads.EXPRESSION + "error"
        case "e":
            return _expression(text)
        case "at" | "rt":
            return _expression(f'{"absTime" if tag == "at" else "relTime"}("{text}")')
        case "a":
            [value] = element.values
            return element.attributes["n"], value
        case "c":
            return ads.from_pairs(element.values)
        case "l" | "classads" | "listings":
            return element.values
    raise ValueError("HTCondor writes no such element")


def read(text: str) -> list[ads.Ad]:
    parser = expat.ParserCreate()
    stack = [_Element({})]
    found: list[ads.Ad] = []

    def fail(problem: str) -> NoReturn:
        raise FormatError(parser.CurrentLineNumber, problem)

    def end(tag: str) -> None:
        try:
            value = _value(tag, stack.pop())
        except (ValueError, KeyError, TypeError, AttributeError, ParseError) as error:
            fail(f"can't read <{tag}>: {error}")
        if len(stack) == 2 and tag != "classads":
            fail(f"expected <classads>, found <{tag}>")
        if len(stack) != 3:
            stack[-1].values.append(value)
        elif tag == "c":
            found.append(value)
        else:
            fail(f"expected an ad, <c>, found <{tag}>")

    parser.StartElementHandler = lambda _, attributes: stack.append(_Element(attributes))
    parser.CharacterDataHandler = lambda data: stack[-1].text.append(data)
    parser.EndElementHandler = end
    # One root of our own takes several listings in a row, and leaves no place where an entity could be declared.
    body = _PROLOGUE.sub(lambda match: "\n" * match[0].count("\n"), text)
    try:
        parser.Parse(f"<listings>{body}</listings>", True)
    except expat.ExpatError as error:
        raise FormatError(error.lineno, f"not valid XML: {expat.ErrorString(error.code)}") from None
    return found
