"""The XML that `condor_status -xml` prints."""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import ParseError, TooDeep, parse, read_number, unescape

_PROLOGUE = re.compile(r"<\?xml[^>]*\?>|<!DOCTYPE[^>\[]*>")
# How many elements are open around a <classads> and around an ad. The two outermost are this reader's own.
_LISTING_DEPTH = 2
_AD_DEPTH = 3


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
    """Return what an element that has just ended stands for."""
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
        case "at":
            return _expression(f'absTime("{text}")')
        case "rt":
            return _expression(f'relTime("{text}")')
        case "a":
            [value] = element.values
            return element.attributes["n"], value
        case "c":
            return ads.from_pairs(element.values)
        case "l" | "classads" | "listings":
            return element.values
    raise ValueError("HTCondor writes no such element")


def read(text: str) -> list[ads.Ad]:
    """Return the ads of one or more listings, or raise FormatError."""
    parser = expat.ParserCreate()
    stack = [_Element({})]
    found: list[ads.Ad] = []

    def fail(problem: str) -> NoReturn:
        raise FormatError(parser.CurrentLineNumber, problem)

    def start_element(_tag: str, attributes: dict[str, str]) -> None:
        stack.append(_Element(attributes))

    def add_text(data: str) -> None:
        stack[-1].text.append(data)

    def end_element(tag: str) -> None:
        try:
            value = _value(tag, stack.pop())
        except (ValueError, KeyError, TypeError, AttributeError, ParseError) as error:
            fail(f"can't read <{tag}>: {error}")
        if len(stack) == _LISTING_DEPTH and tag != "classads":
            fail(f"expected <classads>, found <{tag}>")
        if len(stack) != _AD_DEPTH:
            stack[-1].values.append(value)
        elif tag == "c":
            found.append(value)
        else:
            fail(f"expected an ad, <c>, found <{tag}>")

    parser.StartElementHandler = start_element
    parser.CharacterDataHandler = add_text
    parser.EndElementHandler = end_element
    # A root element of our own allows several listings in a row, and makes any declaration of an entity an error.
    body = _PROLOGUE.sub(lambda match: "\n" * match[0].count("\n"), text)
    try:
        parser.Parse(f"<listings>{body}</listings>", True)
    except expat.ExpatError as error:
        raise FormatError(error.lineno, f"not valid XML: {expat.ErrorString(error.code)}") from None
    return found
