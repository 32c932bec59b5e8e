"""Run the engine over a stretch of the past. Nothing here joins a consumer group or writes anywhere."""

from poolstream.streams.replay.reading import LogReplay, OffsetRange, ReplayPlan, describe_unpublished
from poolstream.streams.replay.recomputation import Recomputation, ReplayStep
from poolstream.streams.replay.request import ReplayRequest

__all__ = [
    "LogReplay",
    "OffsetRange",
    "Recomputation",
    "ReplayPlan",
    "ReplayRequest",
    "ReplayStep",
    "describe_unpublished",
]
