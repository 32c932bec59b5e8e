"""`poolstream workflow report`: a run's page, from its files."""

import importlib.util
import logging
from pathlib import Path

from poolstream.cli.viewing.workflow_files import reading, write
from poolstream.core.errors import Failure, SetupError
from poolstream.views.pages import shell, workflow

log = logging.getLogger("poolstream")


def report(path: str, wanted: str | None, output: str) -> None:
    shell.chart_library()  # fail before a long read
    if importlib.util.find_spec("networkx") is None:
        raise SetupError(shell.NEEDS_CENTRAL)
    target = Path(output)
    if target.exists() and Path(path).exists() and target.samefile(path):
        raise SetupError(f"the report would overwrite {path}; give --output another file")
    workflows = None
    incomplete = None
    try:
        with reading(path, wanted) as workflows:
            pass
    except Failure as failure:
        if workflows is None:
            raise
        incomplete = failure  # the page must say so too, as its readers never see this terminal
    write(target, workflow.report(workflows, warning=str(incomplete) if incomplete else None))
    log.info("wrote %s", output)
    if incomplete:
        raise incomplete
