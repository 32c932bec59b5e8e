"""Run the engine over a stretch of the past. Nothing here joins a consumer group or writes anywhere."""

from poolstream.streams.replay.reading import LogReplay, ReplayPlan, Stretch, describe_unpublished
from poolstream.streams.replay.recomputation import Recomputation, ReplayStep
from poolstream.streams.replay.request import ReplayRequest

__all__ = ["LogReplay", "Recomputation", "ReplayPlan", "ReplayRequest", "ReplayStep", "Stretch", "describe_unpublished"]
