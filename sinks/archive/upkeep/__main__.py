"""The process in which a running sink compacts. It reads its settings from standard input."""

import gc
import json
import logging
import os
import sys

from poolstream.core.errors import Failure
from poolstream.sinks.archive.config import ArchiveSettings, TableRetention
from poolstream.sinks.archive.upkeep.compaction import compact


def main() -> None:
    os.nice(10)
    gc.set_threshold(100_000, 10, 10)  # as for the commands; by default, looking for cycles is a sixth of the work
    logging.basicConfig(format="%(message)s")
    given = json.load(sys.stdin)
    retention = TableRetention.model_construct(**given["retention"])
    try:
        compact(ArchiveSettings.model_construct(path=given["path"], retention=retention), is_last=False)
    except Failure as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
