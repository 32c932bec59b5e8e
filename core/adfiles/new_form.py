"""`[ Name = value; ]` records, bare or in a `{ , }` list, as `condor_status -long:new` prints them."""

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import ParseError, Parser
from poolstream.core.text import line_of


def read(text: str) -> list[ads.Ad]:
    parser, found, in_list = Parser(text), [], False
    try:
        while parser.kind != "end" or in_list:
            if parser.take("}" if in_list else "{"):
                in_list = not in_list
            elif not parser.take(","):
                found.append(ads.from_syntax(parser.record(), ""))
    except ParseError as error:
        raise FormatError(line_of(text, error.offset), str(error)) from None
    return found
