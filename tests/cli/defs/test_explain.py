"""`defs explain` says what happened, and never disagrees with `eval`."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.cli.defs.inputs import DefsOptions, read_snapshots, saved
from poolstream.core.config import Definitions
from poolstream.metric_defs.loading import read_definitions
from poolstream.metric_defs.source_text import clauses
from poolstream.streams.defs_tools.explanation import explain, trace
from poolstream.streams.defs_tools.trials import run, series_of
from tests.helpers import DATA, RECORDINGS, parse_points, write

CASES = sorted((DATA / "gangliad").glob("c*"))
SLOTS = """
[ MyType = "Machine"; Name = "slot1@a"; SlotID = 1; State = "Claimed"; Cpus = 4; Memory = 100; JobsRun = 3 ]
[ MyType = "Machine"; Name = "slot2@a"; SlotID = 2; State = "Claimed"; Cpus = 2; JobsRun = 0; GlobalJobId = "j" ]
[ MyType = "Machine"; Name = "slot1@b"; SlotID = 1; State = "Owner"; Cpus = "many"; Memory = 10 ]
"""


@pytest.fixture
def explained(program, tmp_path):
    def lines(name, definitions, *snapshots, words=(), status=0):
        write(tmp_path / "site", definitions)
        files = [write(tmp_path / f"{n}.ads", text).name for n, text in enumerate(snapshots or [SLOTS], 1)]
        times = [f"--at={1000 * n}" for n in range(1, len(files) + 1)]
        result = program("defs", "explain", name, "--defs=site", *files, *times, *words, status=status)
        return [" ".join(line.split()) for line in result.out if line]

    return lines


def test_a_sum_from_its_ads_to_its_value(explained):
    definitions = """\
        [ Let = [ Roomy = Memory > 50 || Cpus < 3 ] ]
        [ Name = "Other"; TargetType = "Machine" ]
        [ Name = "Cores"; Value = Cpus + 1; Aggregate = "SUM"; Scale = 10; TargetType = "Machine";
          Requirements = (SlotID < 2 && // no comment is shown
                          Roomy) && State == "Claimed" ]
    """
    assert explained("Cores", definitions) == [
        "Cores has 1 point at 1970-01-01T00:16:40Z, in 1.ads",
        "METRIC MACHINE KIND VALUE UNIT",
        "Cores pool gauge 50",
        'site:3: "Cores"',
        "TargetType Machine: 3 ads",
        'Requirements (SlotID < 2 && Roomy) && State == "Claimed": true for 1 of 3',
        'slot1@b: Roomy is error; State == "Claimed" is false [Memory = 10, Cpus = "many", State = "Owner"]',
        "slot2@a: SlotID < 2 is false [SlotID = 2]",
        "Value Cpus + 1: 1 of 1 give a value",
        "slot1@a: 5, scaled 50 [Cpus = 4]",
        'Aggregate "SUM" of 1 value',
        "Scale times 10",
    ]


@pytest.mark.parametrize(
    ("name", "keywords", "words", "line"),
    [
        ("X", "Value = 1; Verbosity = 2", "", "Verbosity it applies only at verbosity 2 and above"),
        ("X", "Value = 1", "--constraint=Memory>500", "constraint 0 of 3 meet Memory>500"),
        ("X", "Value = 1", "--no-per-node", "per_node 0 of 3 are not about a single execute host"),
        ("X", "Value = 1; Requirements = SlotID", "", "slot2@a: SlotID is 2, and only true will do [SlotID = 2]"),
        ("X", "Value = Disk / 2", "", "slot1@a: dropped: the value is undefined [Disk = undefined]"),
        ("X", 'Units = "u"', "", "Value none, so the attribute X is read: 0 of 3 give a value"),
        ("X", 'Value = 0.5; Type = "int32"', "", 'slot1@a: dropped: 0.5 does not fit Type = "int32"'),
        ("X", "Value = 1; Desc = Notes", "", "slot1@a: dropped: Desc is undefined, which is no string"),
        ("X", 'Value = "s"; Aggregate = "MAX"', "", 'slot1@a: dropped: "s" is a string, which can\'t be aggregated'),
        ("X", 'ForEach = GPUList; Aggregate = "COUNT"', "", "ForEach GPUList: 0 items"),
        ("x", "Value = 1", "", "Did you mean X?"),
        (
            "XFree",
            'Name = strcat("X", State); Value = 1',
            "",
            '0 of 3 give this name; the others give "XClaimed", "XOwner"',
        ),
        ("XLost", r'Name = "X\\1"; Regex = "Jobs(.*)"', "", "of which none gives this name; they give XRun"),
        ("JobsRun", 'Regex = "Jobs"; Requirements = Regex > 0', "", "first runs, with Regex still undefined"),
    ],
)
def test_why_there_is_no_point(explained, name, keywords, words, line):
    named = "" if keywords.startswith(("Name", "Regex")) else 'Name = "X"; '
    lines = explained(name, f'[ {named}{keywords}; TargetType = "Machine" ]', words=words.split(), status=1)
    assert " has no point " in lines[0] and any(shown.endswith(line) for shown in lines), lines


def test_a_regex_is_followed_through_the_attribute_that_gives_the_name(explained):
    definition = r"""[ Name = "Did\\1"; Regex = "Jobs(.*)|Cpus"; Value = Regex * 2; Requirements = Regex =!= 0;
        TargetType = "Machine" ]"""
    assert explained("DidRun", definition, words=["--ad=slot2*"])[-6:] == [
        'Regex "Jobs(.*)|Cpus": matches 2 attributes',
        "Regex JobsRun: in 2 ads",
        r'Name "Did\\1": 2 of 2 give this name',
        "Requirements Regex =!= 0: true for 1 of 2",
        "slot2@a: Regex =!= 0 is false [JobsRun = 0]",
        "Value Regex * 2: 1 of 1 give a value",
    ]


def test_a_rate_and_why_an_ad_has_none(explained):
    def schedds(*rows):
        return "\n".join(f'[ MyType = "Scheduler"; Name = "{a}"; N = {n}; LastHeardFrom = {t} ]' for a, n, t in rows)

    definition = '[ Name = "N"; Derivative = true; Aggregate = "SUM"; TargetType = "Scheduler" ]'
    first = schedds(("up", 10, 60), ("reset", 500, 60), ("stale", 1, 60))
    assert "a rate needs two snapshots" in explained("N", definition, first, status=1)[-1]
    lines = explained(
        "N", definition, first, schedds(("up", 70, 120), ("reset", 30, 120), ("stale", 1, 60), ("new", 9, 120))
    )
    assert lines[2] == "N pool rate 1.5 /s"
    assert [line.partition(" (")[0] for line in lines[-6:]] == [
        "Derivative 2 of 4 have a rate over 600 s",
        "reset: 0.5 a second; after a lower value or a new DaemonStartTime, it counts from zero",
        "up: 1 a second",
        "new: no rate: no earlier snapshot has a value for it",
        "stale: no rate: its sample is no newer than before, going by LastHeardFrom or MyCurrentTime",
        'Aggregate "SUM" of 2 values',
    ]


def test_only_the_samples_that_a_rate_rests_on_are_shown(explained):
    definition = '[ Name = "N"; Derivative = true; TargetType = "Scheduler" ]'
    samples = [(900, 1000), (10, 2000), (30, 3000), (20, 2500)]  # the last is a lagging replica's
    ads = [f'[ MyType = "Scheduler"; Name = "a"; N = {n}; LastHeardFrom = {time} ]' for n, time in samples]
    assert explained("N", definition, *ads[:3])[-1] == (
        "a: 0.02 a second (10 at 1970-01-01T00:33:20Z, 30 at 1970-01-01T00:50:00Z)"
    )
    lines = explained("N", definition.replace("]", "; Window = 2000 ]"), *ads)
    assert lines[2] == "N a counter 30" and "0.02 a second; this snapshot's sample is no newer" in lines[-1]


def test_a_zero_that_ends_a_sum_and_values_that_join_under_other_names(explained):
    definition = '[ Name = strcat("N", State); Value = SlotID; Aggregate = "SUM"; TargetType = "Machine" ]'
    lines = explained("NOwner", definition, SLOTS, SLOTS.replace("Owner", "Drained"))
    assert lines[2] == "NOwner pool gauge 0" and lines[-1].endswith("so it is 0 this once.")
    lines = explained("NClaimed", definition.replace("]", '; AggregateGroup = "all" ]'))
    assert lines[2] == "NClaimed pool gauge 4" and "and 1 more join its AggregateGroup" in lines[5]


def test_ads_that_the_engine_makes_or_holds_back(program):
    def steps(name, *files, status=0):
        report = program("defs", "explain", name, *files, "--format=json", status=status).json
        return {step["keyword"]: step for step in report["traces"][0]["steps"]}

    catalog, history = DATA / "cctools/query-05-later.json", DATA / "schedd/history.long.gz"
    case = steps("cctools.category.diagnosis", catalog)["Value"]["cases"][0]
    assert case["ad"].startswith("localhost:19710 ") and case["attributes"]["manager.workers"] == "2"
    assert steps("cctools.manager.tasks", catalog, "--at=1798199999", status=1)["silent"]["left"] == 0
    assert steps("htcondor.jobs.finished", history, "--at=1798199999", status=1)["Window"]["text"].startswith("0 of 14")


def test_an_ads_text_cannot_drive_the_terminal(explained):
    ads = r'[ MyType = "Machine"; Name = "a\033[2J\nb"; X = "\033]0;t" ]'
    assert explained("X", '[ Name = "X"; TargetType = "Machine" ]', ads)[-1].startswith(r'a\x1b[2J\nb: "\x1b]0;t"')


def test_conditions_are_parted_only_where_each_must_hold():
    for source, parts in {
        "a && b || c": 1,
        "(a) && (b && c isnt d)": 3,
        "a ? b && c : d": 1,
        "((f(a && b) && c))": 2,
    }.items():
        assert len(clauses(source, source)) == parts
    assert [shown for shown, _ in clauses("Both && c", "(a && b\n) && c")] == ["a", "b", "c"]


def agree(found, snapshots, name, points):
    """The steps must lead to `eval`'s points: an ad's own value is one of them, or a part of one."""
    explanation = explain(found, snapshots, name)
    assert [{k: v for k, v in p.items() if k != "sinks"} for p in explanation.points] == sorted(points, key=series_of)
    own = [(one.definition, value) for one in explanation.traces for value in one.values]
    if not any(definition.is_aggregate for definition, _ in own):
        levels = [p for p in points if p["kind"] != "rate" and "this once" not in str(explanation.notes)]
        assert {(p["machine"], p["value"]) for p in levels} <= {(v["machine"], v["value"]) for _, v in own}
        assert bool(own) <= bool(points)
    elif all((d.constant_text("Aggregate") or "").upper() == "SUM" and not d.derivative for d, _ in own):
        cases = [
            c for one in explanation.traces for s in one.steps if s.keyword == "Value" for c in s.cases if c.passed
        ]
        parts = sum(case.count * value["value"] for case, (_, value) in zip(cases, own, strict=True))
        assert not points or sum(point["value"] for point in points) == pytest.approx(parts)
    assert points or all(one.obstacle or "AggregateGroup" in one.definition.texts for one in explanation.traces)


def drops_agree(found, snapshots):
    for definition in found.rules.definitions:
        rules = replace(found.rules, definitions=(definition,))
        traces = trace(rules, found.findings.wording, [definition], snapshots, None)
        told = Counter(c.reason for t in traces for s in t.steps for c in s.cases if c.reason for _ in range(c.count))
        assert told == run(rules, snapshots)[-1].drops - Counter(duplicate=10**9), definition


@pytest.mark.parametrize(
    ("paths", "files"),
    [
        *(([case / "defs"], sorted(case.glob("ads-*.json"))) for case in CASES),
        (["builtin:htcondor"], sorted(RECORDINGS.iterdir())[1:]),
    ],
    ids=[*(case.name for case in CASES), "a real pool"],
)
def test_it_agrees_with_eval_on_recorded_ads(program, paths, files):
    times = tuple(1_798_200_000 + 60 * n for n in range(len(files)))
    words = [f"--defs={paths[0]}", "--verbosity=99", *(f"--at={time}" for time in times), *files]
    points = parse_points("\n".join(program("eval", "--format=jsonl", *words).out))
    points = [point for point in points if point["time"] == times[-1]]
    found = read_definitions(Definitions.model_construct(paths=list(map(str, paths)), verbosity=99))
    snapshots = read_snapshots(list(map(str, files)), DefsOptions(times=times))
    names = sorted({point["name"] for point in points})
    for name in names[:: len(names) // 6 + 1]:
        agree(found, snapshots, name, [point for point in points if point["name"] == name])
    assert names


VALUES = st.sampled_from([None, 0, 3, 2.5, True, "", "text", [1], '\0real("INF")', "\0error", "\0A + 1"])
ADS = st.lists(
    st.fixed_dictionaries({"A": VALUES, "B": VALUES, "X": VALUES, "Name": st.sampled_from("pq")}), max_size=4
)
CHOICES = {
    "Name": ['"X"', 'B =?= 3 ? "Y" : "X"'],
    "Value": [None, "A", "A * B", "B ?: 1"],
    "Requirements": [None, "A > 0 && B =!= true", "B"],
    "Aggregate": [None, '"SUM"', '"COUNT"', '"P50"'],
    "Type": [None, None, '"int32"', '"string"', '"double"', '"boolean"'],
    "Regex": [None, None, '"[AB]"'],
    "Desc": [None, None, "B"],
    "Labels": [None, "[b = B]"],
    "Scale": [None, "2"],
}


@settings(max_examples=60)
@given(st.fixed_dictionaries({keyword: st.sampled_from(some) for keyword, some in CHOICES.items()}), ADS)
def test_it_agrees_with_the_engine_on_generated_definitions(tmp_path_factory, keywords, ads):
    text = "".join(f"{keyword} = {source}; " for keyword, source in keywords.items() if source)
    path = write(tmp_path_factory.getbasetemp() / "generated.metrics", f'[ {text}TargetType = "Scheduler" ]')
    found = read_definitions(Definitions.model_construct(paths=[str(path)])).sound()
    snapshots = [saved("ads", [{"MyType": "Scheduler", **ad} for ad in ads], 60, "pool")]
    agree(found, snapshots, "X", [point for point in run(found.rules, snapshots)[0].points if point["name"] == "X"])
    drops_agree(found, snapshots)


@pytest.mark.parametrize(
    ("units", "printed"),
    [
        ("jobs", "jobs/s"),
        ("jobs/s", "jobs/s"),
        ("jobs/Sec", "jobs/Sec"),
        ("jobs per second", "jobs per second"),
        ("cores*seconds", "cores*seconds/s"),
        ("jobs/slot", "jobs/slot/s"),
    ],
)
def test_a_rate_is_per_second_once(program, tmp_path, units, printed):
    write(tmp_path / "rate", f'[ Name = "N"; Derivative = true; Units = "{units}"; TargetType = "Scheduler" ]')
    for time in (100, 200):
        write(tmp_path / str(time), f'[ MyType = "Scheduler"; Name = "ap1"; N = {time}; LastHeardFrom = {time} ]')
    lines = program("defs", "explain", "--defs=rate", "N", "100", "200").out
    [rate] = (line for line in lines if line.split()[:3] == ["N", "ap1", "rate"])
    assert rate.endswith(f"1.0  {printed}")
