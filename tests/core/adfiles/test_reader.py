import codecs
import gzip
import json
from unittest import mock
from xml.sax.saxutils import escape

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core import ads
from poolstream.core.adfiles import reader
from poolstream.core.adfiles.reader import parse_ads, read_ads
from poolstream.core.ads.syntax import parse, walk
from poolstream.core.errors import Failure
from tests.helpers import DATA

text = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cs", "Co", "Cn"], exclude_characters="\ufeff"))
tricky = st.sampled_from(
    ['"', "\\", 'a\\"b', "C:\\dir\\", "/Expr(x)/", '"\\/Expr(x)\\/"', "*** x", "a = b", "<&>", "#", "]"]
)
expression = st.sampled_from(["A + 1", 'strcat("a/b", Name)', "error", "(MY.X) ? 1 : 2"]).map(ads.EXPRESSION.__add__)
plain = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.integers(-999, 999).map(lambda n: n / 8)
word = st.from_regex(r"[a-z ]{0,5}", fullmatch=True)
nested = st.lists(plain | word | expression, max_size=3) | st.dictionaries(st.sampled_from("xyz"), plain | expression)
name = st.from_regex(r"X[a-z0-9_]{1,6}", fullmatch=True)
ad = st.dictionaries(name, plain | text | tricky | expression | nested, max_size=6).map({"MyType": "Machine"}.__or__)
listing = st.lists(ad, min_size=1, max_size=3)


def to_library(value):
    if isinstance(value, dict):
        return classad2.ClassAd({key: to_library(item) for key, item in value.items()})
    if isinstance(value, list):
        return [to_library(item) for item in value]
    return classad2.ExprTree(value[1:]) if isinstance(value, str) and value.startswith(ads.EXPRESSION) else value


def xml(value):
    match value:
        case dict():
            return "<c>\n" + "".join(f'<a n="{key}">{xml(item)}</a>\n' for key, item in value.items()) + "</c>"
        case list():
            return f"<l>{''.join(map(xml, value))}</l>"
        case str() if value.startswith(ads.EXPRESSION):
            return f"<e>{escape(value[1:])}</e>"
        case str():
            return "<s>" + escape(value.replace("\\", "\\\\")) + "</s>"
        case bool():
            return f'<b v="{"t" if value else "f"}"/>'
    return "<un/>" if value is None else f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value:.15E}</r>"


# HTCondor's library writes all but the XML, for which the bindings have no call.
WRITERS = {
    "long": lambda some: "\n".join(to_library(one).printOld() for one in some),
    "history": lambda some: "".join(f"{to_library(one).printOld()}*** ProcId = 0\n" for one in some),
    "json": lambda some: "[\n" + "\n,\n".join(to_library(one).printJson() for one in some) + "\n]\n",
    "jsonl": lambda some: "".join(to_library(one).printJson().replace("\n", "") + "\n" for one in some),
    "new": lambda some: "\n".join(repr(to_library(one)) for one in some),
    "new list": lambda some: "{\n" + "\n,\n".join(str(to_library(one)) for one in some) + "\n}\n",
    "xml": lambda some: f'<?xml version="1.0"?>\n<classads>\n{"".join(map(xml, some))}</classads>\n',
}
SAVED = {
    "plain": str.encode,
    "gzip": lambda content: gzip.compress(content.encode()),
    "bom": lambda content: codecs.BOM_UTF8 + content.encode(),
    "utf-16": lambda content: content.encode("utf-16"),
    "crlf": lambda content: content.replace("\n", "\r\n").encode(),
    "double spaced": lambda content: ("\n \n" + content.replace("\n", "\n\n")).encode(),
    "comment": lambda content: f"# saved at noon\n{content}".encode(),
}


def meaning(value):
    """Tells 1 from 1.0 and from true, and not one layout of an expression from another."""
    if isinstance(value, dict):
        return {key: meaning(item) for key, item in value.items()}
    if isinstance(value, list):
        return [meaning(item) for item in value]
    if isinstance(value, str) and value.startswith(ads.EXPRESSION):
        return [getattr(node, "value", getattr(node, "name", type(node))) for node in walk(parse(value[1:]))]
    return type(value), value


def read(data):
    return parse_ads(data.encode() if isinstance(data, str) else data, "file", pytest.fail)


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=60)
@given(listing, st.sampled_from(list(SAVED)))
def test_any_ads_in_any_form_come_back(form, some, saved):
    if (form, saved) == ("long", "double spaced"):
        some = some[:1]  # which ad a lone line belongs to can't be known
    assert meaning(read(SAVED[saved](WRITERS[form](some)))) == meaning(some)


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=60)
@given(listing, st.integers(0, 10**6), st.binary(max_size=3), st.integers(0, 8))
def test_damage_gives_ads_or_a_message_and_never_a_crash(form, some, place, junk, cut):
    data = WRITERS[form](some).encode()
    place %= len(data)
    try:
        found = parse_ads(data[:place] + junk + data[place + cut :], "file", lambda _: None)
    except Failure as failure:
        assert str(failure).startswith("file:")
    else:
        assert ads.from_json(ads.to_json(found)) == found


@pytest.mark.parametrize("form", WRITERS)
def test_invalid_utf8_costs_one_character(form):
    data = WRITERS[form]([{"MyType": "Job", "Cmd": "aQb", "Cpus": 2}]).encode().replace(b"Q", b"\xe9")
    assert read(data) == [{"MyType": "Job", "Cmd": "a\ufffdb", "Cpus": 2}]


def test_a_history_file_with_a_stray_byte_keeps_every_job():
    jobs = read_ads(str(DATA / "faults/07-non-utf8/history"), pytest.fail)
    assert [job["ClusterId"] for job in jobs] == [1, 2, 3]


def test_a_job_without_its_banner_waits_and_is_mentioned():
    warnings = []
    assert parse_ads(b"A = 1\n\nB = 2\n*** x\nA = 3\nB = ", "history", warnings.append) == [{"A": 1, "B": 2}]
    assert warnings == ["history: the ad after line 4 has no closing banner yet, and is left out"]


def test_a_blank_line_inside_an_ad_does_not_split_it():
    content = 'Arch = 1\nMyType = "a"\n\nName = "x"\n\nAlpha = 2\n\nMyType = "b"\nName = "y"\n'
    assert read(content) == [{"Arch": 1, "MyType": "a", "Name": "x"}, {"Alpha": 2, "MyType": "b", "Name": "y"}]


@pytest.mark.parametrize("content", ["Cpus = 1\nCPUS = 2\n", '{"Cpus": 1, "CPUS": 2}', "[Cpus = 1; CPUS = 2]"])
def test_the_last_of_two_spellings_wins(content):
    assert read(content) == [{"CPUS": 2}]


def test_numbers_that_json_cannot_hold_survive():
    [found] = read("A = 1e999\nB = 99999999999999999999999\n")
    assert ads.from_json(ads.to_json(found)) == {"A": '\0real("INF")', "B": 1e23}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('A = 1\nB = "cut sho', "file:2: in the value of B: a string is not closed"),
        ("Name   OpSys   Arch\n", "file:1: expected `Name = value`"),
        ('Name = "a"\nName = "b"\n', "file:2: a second Name in one ad"),
        ('[\n{"A": 1},\n{"A": }\n]', "file:3: not valid JSON"),
        ('{"A": 1}\n7\n', "file:2: expected JSON objects"),
        ("{\n[A = 1],\n", "file:2: expected '['"),
        ('<classads>\n<c><a n="A"><i>x</i></a></c></classads>', "file:2: can't read <i>"),
        ('<classads>\n<c><a n="A"><i>1</i></a></c>', "file:2: not valid XML"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><classads/>', "file:1: not valid XML"),
        ("<html><body/></html>", "file:1: can't read <body>"),
        ("000 (1.0.0) 2026-01-01 Job submitted\n...\n", "file:1: this is a job event log"),
        (gzip.compress(b"A = 1\n" * 50, mtime=0)[:-9], "file: the gzip data is damaged"),
        (b"\x28\xb5\x2f\xfd", "file:1: expected `Name = value`"),
        ('{"A": ' + "[" * 200 + "]" * 200 + "}", "file: ad 1 nests lists or records deeper"),
        ('{"A": ' + "[" * 20000, "file:1: the JSON nests too deep"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_fault_names_its_cause_and_place(content, message):
    with pytest.raises(Failure) as caught:
        read(content)
    assert str(caught.value).startswith(message)


def test_the_real_tools_forms_all_read_alike(condor):
    """The ad of a daemon that seldom changes, so that all five listings show the same."""
    advert = 'MyType = "Forms"\nName = "f"\nText = "a\\\\b \\"q\\" <é>"\nSum = Cpus + 1\n'
    advert += 'Some = {1, 2.5, "x"}\nRec = [a = true]\nU = undefined\n'
    condor.run("condor_advertise", "UPDATE_AD_GENERIC", stdin=advert)
    forms = ("-long", "-json", "-long:jsonl", "-xml", "-long:new")
    listings = [
        meaning(read(condor.run("condor_status", "-any", "-constraint", 'MyType == "Forms"', f))) for f in forms
    ]
    assert listings == listings[:1] * len(forms)
    assert meaning(read(advert))[0].items() <= listings[0][0].items()


@pytest.mark.parametrize("file", ["ospool-2026-status-any.ads", "htcondor-8.2-partitionable.ads"])
def test_real_ads_read_as_the_library_reads_them(shared, file):
    path = shared / "data/public" / file
    theirs = [ads.from_json(one.printJson().encode()) for one in classad2.parseAds(path.read_text())]
    ours = read_ads(str(path), pytest.fail)
    assert len(ours) == len(theirs) > 0
    for our, their in zip(ours, theirs):
        assert our.keys() == their.keys()
        for key, value in their.items():
            assert our[key] == (pytest.approx(value) if isinstance(value, float) else value) or meaning(
                our[key]
            ) == meaning(value)


@pytest.mark.parametrize("file", ["cms-2014-glidein-slots.xml", "cms-2014-schedds.xml"])
def test_real_xml_loses_no_attribute(shared, file):
    path = shared / "data/public" / file
    found = read_ads(str(path), pytest.fail)
    assert sum(map(len, found)) == path.read_text().count("<a n=")
    assert json.dumps(found).count("\\u0000") == path.read_text().count("<e>")


def test_files_that_were_joined_with_their_boms():
    assert parse_ads("\ufeffA = 1\n\n\ufeffA = 2\n".encode(), "file", pytest.fail) == [{"A": 1}, {"A": 2}]


def outcome(data):
    try:
        return parse_ads(data, "dump", print)
    except Failure as failure:
        return str(failure)


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=40)
@given(listing, st.sampled_from(list(SAVED)), st.integers(30, 90))
def test_a_file_that_is_read_in_parts_gives_the_same_ads(form, some, saved, part_bytes):
    data = SAVED[saved](WRITERS[form](some * 2))
    with mock.patch.object(reader, "PART_BYTES", part_bytes):
        in_parts = outcome(data)
    assert in_parts == outcome(data)


@pytest.mark.parametrize(
    "content",
    [
        'Name = "a"\nB = 1\n\nC = 2\n\nName = "b"\nB = 1\nC = 2\n',
        'Name = "a"\r\nB = 1\r\n\r\nName = "b"\r\nB = (\r\n',
        "A = 1\nB = 1\nC = 1\n*** one\nA = 2\n\nB = 2\n*** two\nA = 3\n",
        '[\n{\n"A": 1\n},\n{\n"A": [\n1]\n}\n]\n[\n{"A": 2}\n]\n',
        '[\n{\n"A": 1\n},\n{\n"A": x\n}\n]\n',
    ],
)
def test_stray_lines_banners_and_faults_are_the_same_wherever_the_parts_end(content, monkeypatch, capsys):
    whole = outcome(content.encode()), capsys.readouterr()
    for part_bytes in range(3, len(content)):
        monkeypatch.setattr(reader, "PART_BYTES", part_bytes)
        assert (outcome(content.encode()), capsys.readouterr()) == whole, part_bytes


def test_a_large_array_that_was_cut_short_between_two_ads_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "PART_BYTES", 5)
    assert outcome(b'[\n{"A": 1},\n{"A": 2}\n,\n') == "dump:5: not valid JSON: the array of ads has no end"
