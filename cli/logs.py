"""Everything but results goes to standard error, a line at a time."""

import logging
import time

from poolstream.core.text import printable


class _Formatter(logging.Formatter):
    def __init__(self, timed: bool) -> None:
        super().__init__()
        self._timed = timed

    def formatMessage(self, record: logging.LogRecord) -> str:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ ", time.gmtime(record.created)) if self._timed else ""
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        origin = "" if record.name == "poolstream" else f"{record.name}: "
        return f"{when}{level}{origin}{printable(record.message)}"


def set_up(timed: bool, verbose: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(timed))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("poolstream").setLevel(logging.INFO)
    # These repeat every second what we say once, with its cause. None is ever at DEBUG, which shows secrets.
    for chatty in ("librdkafka", "aiokafka", "faust", "mode"):
        logging.getLogger(chatty).setLevel(logging.INFO if verbose else logging.CRITICAL)
