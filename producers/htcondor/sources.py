"""Make a pool's HTCondor sources. They share what they learn of its collectors, and the limits on its schedds."""

from poolstream.producers.context import SourceContext
from poolstream.producers.htcondor.collector import CollectorSource
from poolstream.producers.htcondor.epochs import EpochFileSource, EpochSource
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.history import HistorySource
from poolstream.producers.htcondor.history_file import HistoryFileSource
from poolstream.producers.htcondor.queues import QueueSource
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.poll import Source


def _collectors(context: SourceContext) -> Collectors:
    return context.shared(Collectors, lambda: Collectors(context.pool, context.settings))


def _poller(context: SourceContext) -> ScheddPoller:
    schedds = context.settings.schedds
    assert schedds is not None  # else the pool would have no such source
    return context.shared(
        ScheddPoller, lambda: ScheddPoller(context.pool, context.settings, schedds, _collectors(context))
    )


def collector(context: SourceContext) -> list[Source]:
    return [CollectorSource(context.pool, context.settings, context.rules, _collectors(context))]


def queue(context: SourceContext) -> list[Source]:
    return [QueueSource(context.pool, context.settings, context.rules, _poller(context), context.is_archived)]


def history(context: SourceContext) -> list[Source]:
    return [HistorySource(context.pool, context.settings, context.rules, _poller(context), context.state_folder)]


def history_files(context: SourceContext) -> list[Source]:
    return [
        HistoryFileSource(context.pool, schedd, context.settings, context.rules, context.state_folder)
        for schedd in context.settings.history_files
    ]


def epochs(context: SourceContext) -> list[Source]:
    return [EpochSource(context.pool, context.settings, context.rules, _poller(context), context.state_folder)]


def epoch_files(context: SourceContext) -> list[Source]:
    return [
        EpochFileSource(context.pool, schedd, context.settings, context.rules, context.state_folder)
        for schedd in context.settings.epoch_files
    ]
