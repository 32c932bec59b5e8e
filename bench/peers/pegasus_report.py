"""Load a file of bp events as pegasus-monitord does, and run pegasus-statistics on it: EVENTS SCRATCH OUT."""

import subprocess
import sys
from pathlib import Path

import Pegasus.cli
from Pegasus.db import connection
from Pegasus.db.workflow_loader import WorkflowLoader
from Pegasus.netlogger.nldate import parseISO
from Pegasus.netlogger.parsers.base import NLSimpleParser
from Pegasus.tools import properties, utils

events, scratch, out = map(Path, sys.argv[1:])
utils.configureLogging()
url = f"sqlite:///{scratch}/workflow.db"
loader = WorkflowLoader(url, batch=True, props=properties.Properties(), db_type=connection.DBType.WORKFLOW)
parser = NLSimpleParser(parse_date=False)
root = None
for line in filter(str.strip, events.read_text().splitlines()):
    event = parser.parseLine(line)
    event["ts"] = parseISO(event["ts"])
    root = root or event.get("xwf.id")
    loader.process(event)
loader.finish()
(scratch / "settings").write_text(f"pegasus.catalog.workflow.url={url}\n")
tool = Path(next(iter(Pegasus.cli.__path__)), "pegasus-statistics.py")
options = ["-c", scratch / "settings", "-s", "all", "-t", "hour", "-f", "csv", "-o", out, "-u", root]
subprocess.run([sys.executable, tool, *options], check=True)
