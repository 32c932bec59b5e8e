"""Snapshots that a real producer published, sent again for other times and pools."""

import re
from functools import cache

import msgspec

from poolstream.core.kafka import records
from poolstream.core.raw import Part

_HEARD = re.compile(rb'("LastHeardFrom"\s*:\s*)\d+')


class Recordings:
    def __init__(self, snapshots):
        self._snapshots = snapshots
        self._renamed = cache(self._rename)

    @staticmethod
    def _rename(body, domain):
        """Return a body with other hosts' names, and its text if that has to be dated."""
        text = records.decompress(body).replace(b".example.org", domain)
        return records.compress(text), text if _HEARD.search(text) else None

    def snapshot(self, number, pool, moment, domain=".example.org"):
        """The recordings come in turn. Their ads are heard anew each time, so that rates get new samples."""
        parts = []
        for part in self._snapshots[number % len(self._snapshots)]:
            body, text = self._renamed(part.body, domain.encode())
            header = msgspec.structs.replace(part.header, pool=pool, time=moment, snapshot=f"{pool}-{moment}")
            parts.append(Part(header, records.compress(_HEARD.sub(rb"\g<1>%d" % moment, text)) if text else body))
        return parts
