"""`[ Name = value; ]` records, bare or in a `{ , }` list, as `condor_status -long:new` prints them."""

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import ParseError, Parser
from poolstream.core.text import line_of


def read(text: str) -> list[ads.Ad]:
    """Return the ads in the text, or raise FormatError."""
    parser = Parser(text)
    found = []
    in_list = False
    try:
        while in_list or parser.kind != "end":
            bracket = "}" if in_list else "{"
            if parser.take(bracket):
                in_list = not in_list
            elif not parser.take(","):
                found.append(ads.from_syntax(parser.record(), ""))
    except ParseError as error:
        raise FormatError(line_of(text, error.offset), str(error)) from None
    return found
