"""What an ad's own expressions may cost. A step is about the time that one operator takes."""

import re
from dataclasses import dataclass
from functools import lru_cache

CHARACTERS_PER_TOKEN = 24  # so many take as long to search for tokens as one token takes to parse


@dataclass(frozen=True, slots=True, eq=False)
class Budget:
    steps: int
    steps_per_token: int  # for parsing, which is charged even if the text is in a cache

    @property
    def longest_source(self) -> int:
        """No longer text can be paid for, whatever it holds."""
        return (self.steps + 1) * CHARACTERS_PER_TOKEN // self.steps_per_token


# Users write job ads, and can make each one's texts its own. The attributes of one job that definitions
# and documents name share this.
JOB = Budget(4_000, steps_per_token=10)
# A job's policy is long in real pools, and is read only where a site asks for it. Those attributes share this instead.
JOB_POLICY = Budget(16_000, steps_per_token=10)
POLICY_ATTRIBUTES = frozenset(
    """requirements rank leavejobinqueue periodichold periodicholdreason periodicholdsubcode periodicrelease
    periodicremove periodicremovereason periodicvacate onexithold onexitholdreason onexitholdsubcode
    onexitremove""".split()
)
# The rest of a job's attributes share this. They are read by `Regex` or under a computed name.
JOB_UNNAMED = Budget(16_000, steps_per_token=10)
# For each attribute of any other ad. Its texts come from a config file, so that many ads share the work of parsing.
DAEMON = Budget(30_000, steps_per_token=1)
# For each attribute that a startd copies from its job into the slot's ad, by default.
COPIED_FROM_JOB = Budget(600, steps_per_token=10)
COPIED_ATTRIBUTES = frozenset(
    """imagesize executablesize jobuniverse niceuser cpususage residentsetsize proportionalsetsizekb memoryusage
    diskusage stdoutmtime stderrmtime scratchdirfilecount""".split()
)

SHORT_SOURCE = 1000  # characters of an expression that is worth a place in the large caches
# Nearly every job has these, so they are always in the cache.
_HTCONDOR_DEFAULTS = frozenset(
    [
        "ifthenelse(MemoryUsage =!= undefined,MemoryUsage,(ImageSize + 1023) / 1024)",
        "ifthenelse(MemoryUsage isnt undefined,MemoryUsage,(ImageSize + 1023) / 1024)",
        "((ResidentSetSize + 1023) / 1024)",
        "DiskUsage",
    ]
)
_TOKENS_TO_BEGIN = 8  # starting on a text takes as long as this many
# The parser's tokens, found many times sooner. Strings and comments must end where they do for the parser.
_TOKEN = re.compile(
    r""" \w+ | "(?:[^"\\]++|\\.)*+"? | '(?:[^'\\]++|\\.)*+'? | //[^\n]* | \#[^\n]* | /\*.*?(?:\*/|\Z)
    | =[?!]= | [=!<>]= | && | \|\| | \S """,
    re.VERBOSE | re.DOTALL,
)
_CALL_OR_RECORD = re.compile(r"\w\(|\[")


def _price(source: str, most: int) -> int:
    """In tokens. An escape in a string takes a quarter of a token's time, and a call or a record two more."""
    if source in _HTCONDOR_DEFAULTS:
        return 0
    for_escapes = source.count("\\") // 4
    if for_escapes > most:
        return for_escapes
    _, tokens = _TOKEN.subn("", source, count=most + 1)
    for_nesting = len(_CALL_OR_RECORD.findall(source)) if tokens <= most else 0
    return _TOKENS_TO_BEGIN + tokens + for_escapes + 2 * for_nesting


_price_of_short = lru_cache(maxsize=4096)(_price)
_price_of_long = lru_cache(maxsize=32)(_price)


def tokens_to_parse(source: str, most: int) -> int:
    """Counting stops once the price is over `most`, which is all that can be paid."""
    most = min(most, len(source))
    return _price_of_short(source, most) if len(source) < SHORT_SOURCE else _price_of_long(source, most)
