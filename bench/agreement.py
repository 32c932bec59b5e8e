"""The checks that both sides of a comparison did the same work. A ratio means nothing without one."""

import math
from collections import Counter

_SINCE_NOW = "ExpectedMachineGracefulDrainingCompletion"  # the one default definition that subtracts time()


class Disagreement(Exception):
    """It ends the run."""


def agree(what, ours, theirs, same=lambda ours, theirs: ours == theirs):
    """Two mappings must have the same keys, not none, and the same value for each."""
    faults = [f"{key}: only poolstream has it" for key in ours.keys() - theirs.keys()]
    faults += [f"{key}: poolstream lacks it" for key in theirs.keys() - ours.keys()]
    differing = (key for key in ours.keys() & theirs.keys() if not same(ours[key], theirs[key]))
    faults += [f"{key}: poolstream has {ours[key]!r:.200}, not {theirs[key]!r:.200}" for key in differing]
    if faults or not theirs:
        raise Disagreement("\n  ".join([f"{what}: {len(faults)} of {len(theirs)} differ", *sorted(faults)[:10]]))


def once_each(what, pairs):
    """A mapping of pairs. A repeated key would hide work that only one side did."""
    pairs = list(pairs)
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise Disagreement(f"{what}: {len(repeated)} came more than once, such as {repeated[0]}")
    return dict(pairs)


def with_gangliad(points, published):
    """Compare one cycle. gangliad prints six digits, reads the clock, and leaves rates to Ganglia."""

    def ours(point):
        return point["value"] + point["time"] if point["name"] == _SINCE_NOW else point["value"]

    def theirs(row):
        if row["name"] == _SINCE_NOW:  # it logs a value just after it reads the clock
            return range(int(row["value"]) + int(row["time"]) - 1, int(row["value"]) + int(row["time"]) + 1)
        return {"string": str, "float": float, "double": float}.get(row["type"], int)(row["value"])

    def same(value, wanted):
        if isinstance(wanted, float) and not isinstance(value, str):
            return math.isclose(value, wanted, rel_tol=1e-5)
        return value in wanted if isinstance(wanted, range) else value == wanted

    levels = (p for p in points if p["kind"] != "rate" and not p["name"].startswith("poolstream."))
    agree(
        "points against condor_gangliad",
        once_each("poolstream's points", (((p["name"], p["machine"]), ours(p)) for p in levels)),
        once_each("gangliad's points", (((row["name"], row["machine"]), theirs(row)) for row in published)),
        same,
    )


def with_cores(points, cores):
    """For the default pack, which no peer has: the states add up to the cores that each pool was given."""
    found = Counter()
    for point in points:
        if point["name"] == "htcondor.pool.cores":
            found[point["pool"]] += point["value"]
    agree("cores against the input", found, cores)
