"""Put into words why each ad has its rate, or has none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from poolstream.core.times import format_time, valid_time
from poolstream.streams.defs_tools.funnel import Case, FunnelStep
from poolstream.streams.defs_tools.probes import Sighting, number_in, total

_CLOCKS = ("LastHeardFrom", "MyCurrentTime")
_START = "DaemonStartTime"
RATE_FACTS = (*_CLOCKS, _START)  # what the probes must find out about each ad


class Sample(NamedTuple):
    """One ad's sample of a counter."""

    snapshot_time: int
    sighting: Sighting
    who: str
    value: str  # as ClassAds write it
    is_counted: bool  # the aggregate is a COUNT

    @property
    def taken_at(self) -> float:
        """The time by the ad's own clock, or else the snapshot's."""
        for clock in _CLOCKS:
            time = number_in(self.sighting.facts[clock])
            if time and valid_time(time):
                return time
        return self.snapshot_time


def _has_restarted(samples: list[Sample]) -> bool:
    in_order = sorted(samples, key=lambda sample: sample.taken_at)
    values = [number_in(sample.value) or 0 for sample in in_order]
    start_times = {sample.sighting.facts[_START] for sample in samples} - {"undefined"}
    return values != sorted(values) or len(start_times) > 1


@dataclass(frozen=True)
class RateTracer:
    window: int
    horizon: int
    sample_of: Callable[[int, Sighting], Sample]  # given the snapshot's time

    def _samples_in_rate(self, now: Sample, earlier: list[Sample], recent: list[Sample]) -> list[Sample]:
        """Return the samples of the Window; if they are all one, the one before it as well."""
        start = now.snapshot_time - self.window
        within = [sample for sample in [*earlier, now] if sample.snapshot_time >= start]
        if len({sample.taken_at for sample in within}) > 1:
            return within
        before = [sample for sample in recent if sample.taken_at < within[0].taken_at]
        return before[-1:] + within

    def _case(self, now: Sample, earlier: list[Sample]) -> Case:
        sighting = now.sighting
        samples = [*earlier, now]
        recent = [sample for sample in earlier if sample.snapshot_time >= now.snapshot_time - self.horizon]
        is_old = any(now.taken_at <= sample.taken_at for sample in recent)
        if sighting.rates:
            samples = self._samples_in_rate(now, earlier, recent)
            rates = " and ".join(f"{point['value']:.6g}" for point in sighting.rates[: sighting.count])
            outcome = "counted" if now.is_counted else f"{rates} a second"
            if _has_restarted(samples):
                outcome += "; after a lower value or a new DaemonStartTime, it counts from zero"
            if is_old:
                outcome += "; this snapshot's sample is no newer than an earlier one, which stands"
        elif not earlier:
            outcome = "no rate: no earlier snapshot has a value for it"
        elif not recent:
            outcome = f"no rate: its earlier samples were shown over {self.horizon} s ago"
        elif is_old:
            outcome = "no rate: its sample is no newer than before, going by LastHeardFrom or MyCurrentTime"
        else:
            outcome = "no rate: the earlier samples are another ad's, or the rate is not finite"
        described = [f"{sample.value} at {format_time(sample.taken_at)}" for sample in samples]
        outcome += f" ({', '.join(dict.fromkeys(described))})"
        return Case(now.who, sighting.count, bool(sighting.rates), outcome)

    def step(self, now: list[Sighting], history: list[tuple[int, list[Sighting]]]) -> FunnelStep:
        """`history` has each snapshot's time and sightings. `now` are those of the last that have a number."""
        if len(history) == 1:
            text = "a rate needs two snapshots, and there is one; give an earlier one first"
            return FunnelStep("Derivative", text, 0)
        earlier: dict[str, list[Sample]] = {sighting.ad: [] for sighting in now}
        for time, sightings in history[:-1]:
            for sighting in sightings:
                if sighting.point and sighting.ad in earlier:
                    earlier[sighting.ad].append(self.sample_of(time, sighting))
        last_time, _ = history[-1]
        cases = [self._case(self.sample_of(last_time, sighting), earlier[sighting.ad]) for sighting in now]
        left = sum(case.count for case in cases if case.passed)
        text = f"{left} of {total(now)} have a rate over {self.window} s"
        return FunnelStep("Derivative", text, left, cases)
