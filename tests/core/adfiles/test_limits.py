"""A file that would fill the memory is refused by name, and long values are read without the parser."""

import gzip
import tracemalloc

import pytest

from poolstream.core import ads
from poolstream.core.adfiles import long_as_json, long_form, long_values, reader
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import parse
from poolstream.core.errors import Failure
from tests.helpers import cli_here


def test_a_gzip_bomb_is_refused_by_name_without_being_held(tmp_path):
    bomb = tmp_path / "bomb.gz"
    bomb.write_bytes(gzip.compress(b"\n" * 10_000_000) * 300)
    tracemalloc.start()
    try:
        with pytest.raises(Failure, match=r"bomb\.gz: it unpacks to more than 1024 MiB"):
            reader.read_ads(str(bomb), print)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_a_small_file_has_a_lower_limit_and_eval_fails_on_it(tmp_path):
    bomb = tmp_path / "bomb.gz"
    bomb.write_bytes(gzip.compress(b"\n" * 10_000_000) * 30)
    assert "bomb.gz: it unpacks to more than 256 MiB" in cli_here("eval", bomb, status=1).stderr


def test_a_file_of_just_the_limit_is_read(monkeypatch):
    monkeypatch.setattr(reader, "MAX_UNPACKED_BYTES", 12)
    assert reader.parse_ads(gzip.compress(b"A = 1\n") + gzip.compress(b"B = 2\n"), "dump", print) == [{"A": 1, "B": 2}]
    with pytest.raises(Failure, match="dump: it unpacks"):
        reader.parse_ads(gzip.compress(b"A = 1\nB = 22\n"), "dump", print)


def test_a_lack_of_memory_is_a_failure_of_that_file(monkeypatch, tmp_path):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(long_form, "read", exhausted)
    (tmp_path / "dump").write_text("A = 1\n")
    with pytest.raises(Failure, match="dump: there is not enough memory"):
        reader.read_ads(str(tmp_path / "dump"), print)


def test_a_fault_of_the_machine_is_the_context_of_its_failure(tmp_path):
    with pytest.raises(Failure, match="Is a directory") as caught:
        reader.read_ads(str(tmp_path), print)
    assert isinstance(caught.value.__context__, IsADirectoryError)


PAD = " " * 40


@pytest.mark.parametrize(
    "source",
    [
        *(f"({PAD}{inner})" for inner in ["a", "1", "-1", "1e+5", "TRUE", "error", '"a" "b"', "{1}", "1 + a", "!a"]),
        *(f"{{{PAD}{items} }}" for items in ["1,-2, 0.5", '"a,b", true', "007", "-0", "1e3", "a", "9" * 19, "", "{1}"]),
        f'trueish{PAD}+ "a;b"',
        f"1 /*{PAD}*/",
    ],
)
def test_a_long_value_is_what_the_parser_makes_of_it(source):
    assert repr(long_form.read(f"A = {source}\n", print)) == repr([{"A": ads.from_syntax(parse(source), source)}])


@pytest.mark.parametrize("source", [f"a{PAD}+", f"a{PAD}; b = 2", f"f({PAD}1", f"{{{PAD}1,}}"])
def test_a_long_value_that_is_invalid_is_still_refused(source):
    with pytest.raises(FormatError, match="in the value of A"):
        long_form.read(f"A = {source}\n", print)


def test_a_huge_value_is_not_kept_in_a_cache():
    caches = long_values._parse_cached, long_as_json._as_json
    for cache in caches:
        cache.cache_clear()
    source = "+".join("a" * 20_000)
    assert long_form.read(f"A = {source}\n", print) == [{"A": f"\0{source}"}]
    assert [cache.cache_info().currsize for cache in caches] == [0, 0]


def test_long_expressions_and_lists_do_not_reach_the_parser(monkeypatch):
    monkeypatch.delattr(long_values, "parse")
    sums = ["+".join("a" * count) for count in (100, long_values.LONGEST_CHECKED)]
    [ad] = long_form.read(f"A = {sums[0]}\nB = {sums[1]}\nC = {{ {','.join('1' * 100)} }}\n", print)
    assert ad == {"A": f"\0{sums[0]}", "B": f"\0{sums[1]}", "C": [1] * 100}
