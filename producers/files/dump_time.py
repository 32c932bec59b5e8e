"""When a dump was made, going by its ads. One ad with a wrong date must not move that."""

from collections.abc import Callable

from poolstream.core import ads
from poolstream.core.times import format_time, valid_time

SLACK = 60  # seconds by which two sound clocks may differ
_STAMPS = ("lastheardfrom", "servertime")  # set by the collector or the schedd that answered, not by the ad's owner


def _newest_stamp(found: list[ads.Ad]) -> int | None:
    names = [name for name in set().union(*found) if name.lower() in _STAMPS]
    stamps = []
    for name in names:
        stamps += [ad[name] for ad in found if valid_time(ad.get(name))]
    return int(max(stamps)) if stamps else None


def dump_time(found: list[ads.Ad], written: float, warn: Callable[[str], None]) -> int:
    """Return the newest time in the ads, leaving out a few that are dated after the file was `written`."""
    newest = ads.newest_time(found)
    if newest is None:
        return int(written)
    latest_possible = min(written, _newest_stamp(found) or written) + SLACK
    if newest <= latest_possible:
        return newest
    times = [(ads.newest_time([ad]) or 0, ad) for ad in found]
    sound = [time for time, _ in times if 0 < time <= latest_possible]
    ahead = [ad for time, ad in times if time > latest_possible]
    if len(sound) < len(ahead):  # then it is the file's own date that is wrong
        return newest
    name = ads.lookup(ahead[0], "Name") or ads.lookup(ahead[0], "GlobalJobId") or "one without a name"
    warn(f"ads dated after the dump was made, up to {format_time(newest)}, don't set its time: {len(ahead)}, as {name}")
    return max(sound)
