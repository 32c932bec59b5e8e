"""A parser for ClassAd expressions. HTCondor's own shows neither the tree nor the place of an error."""

import enum
import re
import sys
from dataclasses import dataclass
from typing import Final, NoReturn

MAX_DEPTH = 200
# Parsing and evaluating take several Python frames for each level of an expression.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 6000))


class Error(enum.Enum):
    """The ClassAd value `error`. The value `undefined` is None."""

    ERROR = "error"


ERROR: Final = Error.ERROR
Scalar = bool | int | float | str | Error | None


@dataclass(frozen=True, slots=True)
class Literal:
    value: Scalar


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    absolute: bool = False


@dataclass(frozen=True, slots=True)
class Select:
    base: "Node"
    name: str


@dataclass(frozen=True, slots=True)
class Subscript:
    base: "Node"
    index: "Node"


@dataclass(frozen=True, slots=True)
class Unary:
    operator: str
    operand: "Node"


@dataclass(frozen=True, slots=True)
class OperatorChain:
    """Binary operators of one precedence. It is flat, since real START expressions join thousands of terms."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]


@dataclass(frozen=True, slots=True)
class Conditional:
    condition: "Node"
    then: "Node"
    otherwise: "Node"


@dataclass(frozen=True, slots=True)
class Fallback:
    """`preferred ?: otherwise`"""

    preferred: "Node"
    otherwise: "Node"


@dataclass(frozen=True, slots=True)
class Call:
    function: str  # in lower case
    arguments: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Member:
    """An item of a list, or the value of a record's attribute, with its source."""

    node: "Node"
    text: str
    offset: int


@dataclass(frozen=True, slots=True)
class ListOf:
    items: tuple[Member, ...]


@dataclass(frozen=True, slots=True)
class RecordOf:
    fields: tuple[tuple[str, Member], ...]


Node = (
    Literal | Attribute | Select | Subscript | Unary | OperatorChain | Conditional | Fallback | Call | ListOf | RecordOf
)


class ParseError(Exception):
    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem)
        self.offset = offset


class TooDeep(ParseError):
    """The expression may be valid, but nests deeper than MAX_DEPTH."""


_TOKEN = re.compile(
    r"""(?:\s+|//[^\n]*|\#[^\n]*|/\*.*?\*/)*+
    (?: (?P<number>(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>[A-Za-z_]\w*)
      | (?P<string>"(?:[^"\\]++|\\.)*+")
      | (?P<quoted>'(?:[^'\\\n]++|\\.)*+')
      | (?P<symbol>=\?=|=!=|>>>|<<|>>|<=|>=|==|!=|&&|\|\||\?:|/(?!\*)|[-+*%<>!~&|^?:;,.=()\[\]{}])
      | (?P<end>\Z)
      | (?P<stray>/\*|.) )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_LEVELS = ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
_WORD_VALUES: dict[str, Scalar] = {"true": True, "false": False, "undefined": None, "error": ERROR}
_ESCAPE = re.compile(rb"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)
_ESCAPED = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_UNCLOSED = {'"': "a string is not closed", "'": "a quoted name is not closed", "/*": "a comment is not closed"}


def read_number(text: str) -> int | float:
    """An integer beyond 64 bits becomes a real, where HTCondor would read 0."""
    if len(text) <= 20 and text.lstrip("+-").isdigit():
        whole = int(text)
        if -(2**63) <= whole < 2**63:
            return whole
    return float(text)


def _escaped(match: re.Match[bytes]) -> bytes:
    code = match[1]
    if code[0] in b"01234567":
        return bytes([int(code, 8)])
    return _ESCAPED.get(code, code)


def unescape(text: str) -> str:
    """Read the inside of a string literal. An octal escape stands for one byte of UTF-8."""
    if "\\" not in text:
        return text
    return _ESCAPE.sub(_escaped, text.encode()).decode(errors="replace")


class Parser:
    """Reads expressions from `text`, one token ahead: `kind`, `token` and `start` describe that token."""

    def __init__(self, text: str, offset: int = 0) -> None:
        self._text = text
        self._end = offset
        self._depth = 0
        self._string_over_lines: int | None = None
        self.advance()

    def advance(self) -> None:
        self._previous_end = self._end
        match = _TOKEN.match(self._text, self._end)
        assert match and match.lastgroup  # the last two alternatives leave nothing unmatched
        self.kind: str = match.lastgroup
        self.token: str = match[self.kind]
        self.start, self._end = match.span(self.kind)
        if self.kind == "name" and self.token.lower() in _WORD_OPERATORS:
            self.kind = "symbol"
            self.token = _WORD_OPERATORS[self.token.lower()]
        elif self.kind == "string" and "\n" in self.token and self._string_over_lines is None:
            self._string_over_lines = self.start

    def take(self, symbol: str) -> bool:
        """Advance past the token if it is this symbol, and say whether it was."""
        found = self.token == symbol
        if found:
            self.advance()
        return found

    def fail(self, wanted: str) -> NoReturn:
        """Raise the ParseError that best explains why the token is not what was wanted."""
        if self._string_over_lines is not None:  # all that follows a missing quote is misread
            raise ParseError(_UNCLOSED['"'], self._string_over_lines)
        if self.kind == "stray" and self.token in _UNCLOSED:
            raise ParseError(_UNCLOSED[self.token], self.start)
        if self.kind == "end":
            raise ParseError(f"expected {wanted}, but the text ends", self._previous_end)
        raise ParseError(f"expected {wanted}, found {self.token[:40]!r}", self.start)

    def _expect(self, symbol: str, wanted: str = "") -> None:
        if not self.take(symbol):
            self.fail(wanted or repr(symbol))

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooDeep(f"an expression nests deeper than the limit of {MAX_DEPTH} levels", self.start)

    def expression(self) -> Node:
        self._descend()
        node = self._binary(0)
        if self.take("?"):
            if self.take(":"):
                node = Fallback(node, self.expression())
            else:
                then = self.expression()
                self._expect(":")
                node = Conditional(node, then, self.expression())
        self._depth -= 1
        return node

    def record(self) -> RecordOf:
        self._string_over_lines = None
        self._expect("[")
        fields: list[tuple[str, Member]] = []
        while not self.take("]"):
            name = self._name("an attribute's name or ']'")
            self._expect("=", f"'=' after {name}")
            fields.append((name, self._member()))
            if self.token != "]":
                self._expect(";", f"';' or ']' after the value of {name}")
            while self.take(";"):
                pass
        return RecordOf(tuple(fields))

    def _member(self) -> Member:
        start = self.start
        node = self.expression()
        return Member(node, self._text[start : self._previous_end], start)

    def _binary(self, lowest: int) -> Node:
        """Read operands joined by binary operators whose precedence is `lowest` or higher."""
        node = self._unary()
        depth = self._depth
        while (level := _PRECEDENCE.get(self.token, -1)) >= lowest:
            self._descend()
            rest = []
            while _PRECEDENCE.get(self.token) == level:
                operator = self.token
                self.advance()
                rest.append((operator, self._binary(level + 1)))
            node = OperatorChain(node, tuple(rest))
        self._depth = depth
        return node

    def _unary(self) -> Node:
        operator = self.token
        if operator not in ("-", "+", "!", "~") or self._at_negative_number():
            return self._postfix()
        self._descend()
        self.advance()
        node = Unary(operator, self._unary())
        self._depth -= 1
        return node

    def _at_negative_number(self) -> bool:
        return self.token == "-" and self._text[self._end : self._end + 1] in tuple("0123456789.")

    def _postfix(self) -> Node:
        node = self._primary()
        depth = self._depth
        while self.token in (".", "[", "?:"):
            self._descend()
            if self.take("."):
                node = Select(node, self._name("an attribute's name"))
            elif self.take("?:"):  # written without a space, it binds tighter than any other operator
                node = Fallback(node, self._postfix())
            else:
                self.advance()
                node = Subscript(node, self.expression())
                self._expect("]")
        self._depth = depth
        return node

    def _primary(self) -> Node:
        if self._at_negative_number():
            self.advance()
            return self._number("-") if self.kind == "number" else Unary("-", self._primary())
        if self.kind == "number":
            return self._number("")
        if self.kind == "string":
            pieces = []
            while self.kind == "string":
                pieces.append(self._unquoted())
            return Literal("".join(pieces))
        if self.kind == "name" and self.token.lower() in _WORD_VALUES:
            value = _WORD_VALUES[self.token.lower()]
            self.advance()
            return Literal(value)
        if self.kind in ("name", "quoted"):
            name = self._name("a name")
            if self.take("("):
                return Call(name.lower(), tuple(member.node for member in self._members(")")))
            return Attribute(name)
        if self.take("."):
            return Attribute(self._name("an attribute's name"), absolute=True)
        if self.take("("):
            node = self.expression()
            self._expect(")")
            return node
        if self.take("{"):
            return ListOf(self._members("}"))
        if self.token != "[":
            self.fail("a value")
        return self.record()

    def _members(self, closer: str) -> tuple[Member, ...]:
        if self.take(closer):
            return ()
        members = [self._member()]
        while self.take(",") or (closer == ")" and self.take(";")):  # HTCondor lets ';' part arguments
            members.append(self._member())
        self._expect(closer, f"',' or {closer!r}")
        return tuple(members)

    def _number(self, sign: str) -> Literal:
        value = read_number(sign + self.token)
        self.advance()
        return Literal(value)

    def _name(self, wanted: str) -> str:
        if self.kind == "quoted":
            return self._unquoted()
        if self.kind != "name":
            self.fail(wanted)
        name = self.token
        self.advance()
        return name

    def _unquoted(self) -> str:
        text = unescape(self.token[1:-1])
        if "\0" in text:
            raise ParseError("a string holds a NUL character", self.start)
        self.advance()
        return text


def parse(text: str) -> Node:
    """Return the tree of a text that is one whole expression, or raise ParseError."""
    parser = Parser(text)
    node = parser.expression()
    if parser.kind != "end":
        parser.fail("an operator or the end")
    return node


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Select(base) | Unary(_, base):
            return (base,)
        case Subscript(left, right) | Fallback(left, right):
            return left, right
        case OperatorChain(first, rest):
            return first, *(operand for _, operand in rest)
        case Conditional(condition, then, otherwise):
            return condition, then, otherwise
        case Call(_, arguments):
            return arguments
        case ListOf(items):
            return tuple(item.node for item in items)
        case RecordOf(fields):
            return tuple(member.node for _, member in fields)
    return ()


def walk(node: Node) -> list[Node]:
    """Return `node` and all that is under it."""
    nodes = [node]
    for visited in nodes:  # the list grows as it is walked
        nodes += children(visited)
    return nodes
