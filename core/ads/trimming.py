"""Make an ad fit a message by taking out its largest attributes."""

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.kafka import records

# A trimmed ad lists what it lost under this name. There, unlike in a header, pseudonyms apply to the names.
TRIMMED_ATTRIBUTES = "PoolstreamTrimmedAttributes"
_MOST_LISTED = 20
_LONGEST_LISTED = 100  # characters of a name
_HEADROOM = 2**16  # bytes of a message that are left for its headers
# These say what an ad is and whose. Unless they are huge they are removed last, even if all others are smaller.
_IDENTIFYING = frozenset(
    """mytype type name machine globaljobid scheddname clusterid procid owner jobstatus servertime qdate completiondate
    enteredcurrentstatus lastheardfrom address port""".split()
)
_LONGEST_IDENTIFYING = 10_000  # bytes


def _excess(data: bytes) -> int:
    """Return by how many bytes a chunk's JSON is over a limit, unpacked or else packed. It fits if that is 0."""
    unpacked_excess = len(data) + _HEADROOM - records.MAX_DECOMPRESSED_BYTES
    if unpacked_excess > 0:
        return unpacked_excess
    return max(0, len(records.compress(data)) + _HEADROOM - records.MAX_MESSAGE_BYTES)


def fits(data: bytes) -> bool:
    """Return whether this JSON fits one message."""
    return _excess(data) == 0


def trim(ad: Ad) -> tuple[Ad, int]:
    """Return a copy of an ad that fits a message, and the number of attributes that it lost."""
    sizes = {name: len(ads.to_json({name: value})) - 1 for name, value in ad.items()}

    def removal_priority(name: str) -> tuple[bool, int]:
        goes_last = name.lower() in _IDENTIFYING and sizes[name] <= _LONGEST_IDENTIFYING
        return not goes_last, sizes[name]

    waiting = sorted(ad, key=removal_priority)  # the next to go is at the end
    trimmed = dict(ad)
    lost: list[str] = []
    least_to_free = 1024
    while excess := _excess(ads.to_json([trimmed])):
        to_free = max(excess, least_to_free)
        # Removing what compresses well frees little. Doubling keeps the rounds few, as each compresses the ad again.
        least_to_free *= 2
        while waiting and to_free > 0:
            name = waiting.pop()
            del trimmed[name]
            lost.append(name)
            to_free -= sizes[name]
        trimmed[TRIMMED_ATTRIBUTES] = [name[:_LONGEST_LISTED] for name in lost[:_MOST_LISTED]]
    return trimmed, len(lost)


def lost_names(ad: Ad) -> list[str]:
    """Return the first attributes that a trimmed ad lost."""
    listed = ad.get(TRIMMED_ATTRIBUTES)
    if type(listed) is not list:
        return []
    return [str(name)[:_LONGEST_LISTED] for name in listed[:_MOST_LISTED]]
