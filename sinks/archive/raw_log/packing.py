"""Ads in memory at a tenth of their size. As dicts, the whole ads of 20,000 slots would take gigabytes."""

import msgspec
import zstandard

# An ad whose values are still JSON text. As text, 1, 1.0 and true differ, which as Python's values they do not.
RawAd = dict[str, msgspec.Raw]
_RAW_AD = msgspec.json.Decoder(RawAd)
_LARGEST_EXAMPLE = 200_000


def raw_ad(data: bytes | str | msgspec.Raw) -> RawAd:
    return _RAW_AD.decode(data)


class Packer:
    """Compresses ads one by one, against an example of their kind."""

    def __init__(self, example: bytes) -> None:
        self.example_size = len(example)
        dictionary = zstandard.ZstdCompressionDict(example[:_LARGEST_EXAMPLE], zstandard.DICT_TYPE_RAWCONTENT)
        self._compressor = zstandard.ZstdCompressor(level=1, dict_data=dictionary)
        self._decompressor = zstandard.ZstdDecompressor(dict_data=dictionary)

    def pack(self, data: bytes) -> bytes:
        return bytes(memoryview(self._compressor.compress(data)))  # the library's own object keeps room for the input

    def unpack(self, packed: bytes) -> bytes:
        return self._decompressor.decompress(packed)
