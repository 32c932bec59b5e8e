"""What the measurements share: the scale, a scratch folder, and services that start when first asked for."""

import hashlib
import shutil
import tempfile
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path

from tests.services import fetch
from tests.services.broker import Kafka
from tests.services.condor import CondorPool
from tests.services.site import Site
from tests.services.stores import OpenSearch


class Lab(ExitStack):
    def __init__(self, scale, keys):
        super().__init__()
        self.scale = scale
        self._keys = set(keys)
        self._numbers = count()

    def wants(self, *keys):
        return not self._keys.isdisjoint(keys)

    def scaled(self, number):
        return max(1, round(number * self.scale))

    def folder(self):
        made = Path(tempfile.mkdtemp(prefix="poolstream-"))  # not nested, as OpenSearch's user must reach its own
        self.callback(shutil.rmtree, made, ignore_errors=True)
        return made

    def input(self, name, generator, make):
        """A file of the texts that `make` yields. It is kept for as long as the module `generator` stays the same."""
        digest = hashlib.blake2b(Path(generator.__file__).read_bytes(), digest_size=4).hexdigest()
        path = fetch.CACHE / "bench-inputs" / f"{name}-{digest}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".unfinished")
            unfinished.write_text("".join(make()))
            unfinished.rename(path)
        return path

    @cached_property
    def kafka(self):
        return self.enter_context(Kafka(self.folder()))

    @cached_property
    def opensearch(self):
        return self.enter_context(OpenSearch(self.folder()))

    @cached_property
    def condor(self):
        """HTCondor's chroot, for scratch daemons. Its own pool is not started."""
        return CondorPool()

    def site(self, kafka_settings=None, **tables):
        """A deployment with topics of its own, and the default number of partitions."""
        kafka_settings = {"partitions": 6} | (kafka_settings or {})
        return Site(self.folder(), f"bench{next(self._numbers)}", self.kafka, kafka_settings=kafka_settings, **tables)
