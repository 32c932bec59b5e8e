"""Read a run's files into workflows."""

import msgspec
import pytest

from poolstream.core.workflows.events import Event
from poolstream.producers.workflows.finding import run_at
from poolstream.streams.workflows.fold import Fold


def fed(fold, reader, warn=pytest.fail):
    fold.add(msgspec.json.decode(msgspec.json.encode(reader.read(warn)), type=list[Event]))  # as on the bus
    return fold


def read(path, warn=pytest.fail):
    fold = fed(Fold(), run_at(path), warn)
    (top,) = fold.tops()
    return fold.family(top)


def edit(path, change):
    path.write_text(change(path.read_text()))
