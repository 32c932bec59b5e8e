"""`defs check`, `defs diff` and `defs list`."""

import re
import shlex

import pytest

from tests.helpers import DATA, RECORDINGS, ROOT, cli, parse_points, write

POOL = """
[ MyType = "Scheduler"; Name = "ap1"; TotalIdleJobs = 3; JobsStarted = 10; LastHeardFrom = 1000 ]
[ MyType = "Machine"; Name = "slot1@ep1"; Machine = "ep1"; State = "Claimed"; Cpus = 4; Memory = 100 ]
[ MyType = "Machine"; Name = "slot2@ep1"; Machine = "ep1"; State = "Unclaimed"; Cpus = 2; Memory = 50 ]
"""
IDLE = '[ Name = "Idle"; Value = TotalIdleJobs; Units = "jobs"; TargetType = "Scheduler" ]\n'


@pytest.fixture(autouse=True)
def pool(tmp_path):
    write(tmp_path / "pool.ads", POOL)
    write(tmp_path / "later.ads", POOL.replace("= 1000", "= 1100").replace("= 10;", "= 60;"))


def test_every_error_and_warning_has_its_line_at_any_verbosity(program, tmp_path):
    text = """\
        [ Name = "A" Value = 1; TargetType = "Scheduler" ]
        [ Name = "B"; Verbosity = 5;
          Aggregate = "median"; TargetType = "Scheduler" ]
        [ Name = "C"; Unit = "x"; Value = 1; Value = 2;
          TargetType = "Schedd" ]
        [ Name = "D"; TargetType = "MyOwnDaemon" ]
        [ Name="D"; TargetType="MyOwnDaemon" ]
    """
    write(tmp_path / "site", text)
    assert [line[:70] for line in program("defs", "check", "site", status=2).out] == [
        "site:1: error: \"A\": expected ';' or ']' after the value of Name, found",
        "site:3: error: \"B\": Aggregate: 'median' is none of SUM, AVG, MIN, MAX,",
        'site:4: warning: "C": Unit is no keyword, and is ignored; did you mean',
        'site:4: warning: "C": Value is given 2 times, and only the last counts',
        'site:5: warning: "C": HTCondor has no ads of the type Schedd; did you ',
        'site:7: warning: "D": repeats site:6, so each ad counts twice',
        "",
        "3 sound definitions, 2 errors, 4 warnings",
    ]
    first = program("defs", "check", "site", "--format=json", status=2).json["findings"][0]
    assert [first[key] for key in ("level", "code", "file", "line")] == ["error", "syntax", "site", 1]


def test_the_shipped_definitions_are_sound(program):
    paths = "builtin:htcondor", "builtin:cctools", "builtin:gangliad", ROOT / "examples/demo.metrics"
    assert program("defs", "check", *paths).out[-1].endswith("0 errors, 0 warnings")


@pytest.mark.parametrize(
    ("extra", "code", "words"),
    [
        ('Value = Cpuz; TargetType = "Machine"', "missing_attribute", "attribute Cpuz; did you mean Cpus?"),
        ('Name = "TotalIdelJobs"; TargetType = "Scheduler"', "missing_attribute", "did you mean TotalIdleJobs?"),
        ('Value = Cpus; Labels = [s = Site]; TargetType = "Machine"', "missing_attribute", "the attribute Site"),
        ('Value = Memoryy ?: 0; TargetType = "Machine"', "missing_attribute", "did you mean Memory?"),
        ('Value = Cpus; TargetType = "Scheduler"', "missing_attribute", "no Scheduler ad has the attribute Cpus"),
        ('Value = 1; TargetType = "Defrag"', "no_points", "Defrag: 0 ads; pool.ads has 2 Machine, 1 Scheduler"),
        ('Value = 1; Requirements = Cpus > 4; TargetType = "Machine"', "no_points", "is false, with Cpus = 4"),
        ('Regex = "Nothing"; TargetType = "Machine"', "no_points", "matches 0 attributes"),
        ('Value = 1; Machine = Machine; TargetType = "Machine"', "collision", "with its own"),
        ('Name = "Idle"; Value = 1; TargetType = "Scheduler"', "collision", "with those of site:1"),
        ('Value = 1; MaxSeries = 1; TargetType = "Machine"', "series_limit", "MaxSeries of 1"),
    ],
)
def test_what_ads_bring_to_light(program, tmp_path, extra, code, words):
    name = "" if extra.startswith(("Name", "Regex")) else 'Name = "X"; '
    write(tmp_path / "site", f"{IDLE}[ {name}{extra} ]")
    assert program("defs", "check", "site").out == ["2 definitions, 0 errors, 0 warnings"]
    findings = program("defs", "check", "site", "--ads", "pool.ads", "--format=json", status=1).json["findings"]
    [found] = [finding for finding in findings if finding["code"] == code]
    assert (found["level"], found["line"]) == ("warning", 2) and words in found["message"]


def test_an_autocluster_has_its_jobs_attributes(program, tmp_path):
    write(tmp_path / "site", '[ Name = "X"; Value = JobCount * RequestCpuz; TargetType = "Autocluster" ]')
    lines = program("defs", "check", "site", "--ads", DATA / "schedd/queue-1.long.gz", status=1).out
    assert lines[0].endswith("RequestCpuz; did you mean RequestCpus?") and lines[-1].endswith("2 warnings")


def test_two_ways_to_aggregate_one_name_collide(program, tmp_path):
    def definition(aggregate):
        return f'[ Name = "X"; Value = Cpus; Aggregate = "{aggregate}"; TargetType = "Machine" ]\n'

    write(tmp_path / "site", definition("MAX") + definition("SUM"))
    assert "together with site:1" in program("defs", "check", "site", "--ads", "pool.ads", status=1).out[0]


def test_what_is_allowed_for_or_could_not_be_tried_is_only_a_note(program, tmp_path):
    jobs = '[ Name = "J"; Aggregate = "COUNT"; TargetType = "Job" ]'
    write(tmp_path / "site", f'[ Name = "G"; Value = GPUs ?: 0; TargetType = "Machine" ]\n{jobs}')
    found = program("defs", "check", "site", "--ads", "pool.ads", "--format=json").json["findings"]
    assert [(f["level"], f["code"]) for f in found] == [("note", "optional_attribute"), ("note", "not_tried")]
    program("defs", "check", write(tmp_path / "jobs", jobs), "--ads", "pool.ads", status=1)
    queue = DATA / "schedd/queue-1.long.gz"
    assert program("defs", "check", "site", "--ads", queue, "--ads", "pool.ads", "--format=json").json["series"] == 3


def test_the_series_are_counted_as_eval_gives_them(program):
    """A second snapshot brings the rates. The attributes that the engine adds to a record are not missing."""
    for pack, file in [
        ("gangliad", RECORDINGS / "collector-1.long.gz"),
        ("cctools", DATA / "cctools/query-05-later.json"),
    ]:
        report = program("defs", "check", f"builtin:{pack}", "--ads", file, "--format=json", status=None).json
        shown = program("eval", f"--defs=builtin:{pack}", "--verbosity=99", "--format=jsonl", file).out
        points = parse_points("\n".join(shown))
        sums_of_rates = {"gangliad": 0, "cctools": 4}[pack]  # done and failed, for the owner and the pool
        assert report["series"] == len(points) + sum(point["kind"] == "counter" for point in points) + sums_of_rates
    assert [finding for finding in report["findings"] if finding["level"] != "note"] == []


def test_ads_on_standard_input_and_a_config(tmp_path):
    write(tmp_path / "site", IDLE)
    config = write(tmp_path / "site.toml", '[definitions]\npaths = ["site"]\nconstraint = \'Name != "ap1"\'')
    result = cli("defs", "check", "--config", config, "--ads", "-", stdin=POOL, status=1)
    assert 'constraint: 0 of 1 meet Name != "ap1"' in result.stdout


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("check", "name the definitions"),
        ("check builtin:htcondor --ads gone.ads", "gone.ads: No such file"),
        ("explain X later.ads pool.ads", "pool.ads: its time, 1970-01-01T00:16:40Z, is not after that of later.ads"),
        ("explain X pool.ads --at 1 --at 2", "more --at times than files"),
        ("explain X pool.ads --defs gone", "gone: No such file"),
        ("diff builtin:htcondor builtin:cctools pool.ads --let Nope=1", "no Let declares this name"),
        ("list builtin:nothing", "no such pack"),
    ],
)
def test_wrong_usage(program, words, problem):
    result = program("defs", *words.split(), status=2)
    assert problem in result.err[-1] and not result.out


SAVED = '# Größe\n[ Name = "Idle"; Value = TotalIdleJobs;\n  Desc = "a\xa0b"; TargetType = "Scheduler" ]\n'


@pytest.mark.parametrize(
    "data",
    [
        SAVED.replace("\n", "\r\n").encode("utf-8-sig"),
        SAVED.replace("\n", "\r").encode(),
        SAVED.encode("utf-16"),
        SAVED.replace("  Desc = ", "\xa0\xa0Desc\xa0=\u200b").encode(),
        b"// two files, joined\n" + SAVED.encode("utf-8-sig") + b"\x1a",
        SAVED.encode().replace("öß".encode(), "öß".encode("cp1252")),
    ],
    ids=["Notepad", "CR", "PowerShell", "pasted from a page", "copy", "a comment in a code page"],
)
def test_a_file_as_editors_save_it_is_the_same(program, tmp_path, data):
    (tmp_path / "clean").write_bytes(SAVED.encode())
    (tmp_path / "saved").write_bytes(data)
    result = program("defs", "diff", "clean", "saved", "pool.ads")
    assert (result.out, result.err) == (["series: 0 appear, 0 vanish, 0 change, 1 stay"], [])


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (SAVED.encode("cp1252"), 1, "saved:3: warning: a string has a byte that is not UTF-8"),
        (SAVED.replace('"Idle"', "\u201cIdle\u201d").encode(), 2, 'quotation mark (U+201C): type a plain "'),
        (SAVED.replace("Jobs;", "Jobs \u2013 1;").encode(), 2, "en dash (U+2013): type a plain -"),
        (b"\x1b[0m" + SAVED.encode(), 2, "control character (U+001B): remove it"),
    ],
    ids=["a string in a code page", "quotes", "dash", "colours"],
)
def test_or_the_cause_is_named(program, tmp_path, data, status, cause):
    (tmp_path / "saved").write_bytes(data)
    [line, _, _] = program("defs", "check", "saved", status=status).out
    assert cause in line


@pytest.mark.parametrize(
    ("data", "line", "found"),
    [
        (SAVED.encode("utf-16-le"), 2, r"'\x00'; the line has a control character (U+0000): remove it"),
        (b"{\\rtf1\\ansi " + SAVED.encode(), 1, "'{'"),
        ((ROOT / "examples/demo.test.toml").read_bytes(), 2, "'version'"),
    ],
    ids=["UTF-16 with no mark", "RTF", "a test"],
)
def test_a_file_of_another_kind_gets_the_parsers_error(program, tmp_path, data, line, found):
    (tmp_path / "saved").write_bytes(data)
    first = program("defs", "check", "saved", status=2).out[0]
    assert first == f"saved:{line}: error: expected '[' to begin a definition, found {found}"


def test_diff_shows_what_appears_vanishes_and_changes(program, tmp_path):
    started = '[ Name = "JobsStarted"; Derivative = true; TargetType = "Scheduler" ]\n'
    cores = '[ Name = strcat("Cores", State); Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]\n'
    write(tmp_path / "old", IDLE + started + cores)
    new = IDLE.replace('"jobs"', '"tasks"; ExportMetric = "otlp"') + started.replace("]", "; Scale = 2 ]")
    new += cores.replace("State", 'State == "Claimed" ? State : "Free"')
    write(tmp_path / "new", new + '[ Name = "Quiet"; Verbosity = 1; TargetType = "Any" ]')
    result = program("defs", "diff", "old", "new", "pool.ads", "later.ads", status=1)
    assert [" ".join(line.split()) for line in result.out[1:]] == [
        "+ CoresFree pool gauge 2",
        "- CoresUnclaimed pool gauge 2",
        '~ Idle ap1 gauge unit "jobs" -> "tasks"; sinks "" -> ["otlp"]',
        "~ JobsStarted ap1 counter 60 -> 120",
        "~ JobsStarted ap1 rate 0.5 -> 1.0",
        "",
        "series: 1 appear, 1 vanish, 3 change, 1 stay",
    ]
    assert result.err == [
        'warning: new:4: "Quiet": this differs, but is not compared in full: it applies only at verbosity 1 and above'
    ]
    report = program("defs", "diff", "old", "new", "pool.ads", "--format=json", status=1).json
    assert [(d["change"], d["fields"]) for d in report["differences"]][-1] == ("changes", ["value"])
    assert [one["reason"] for one in report["not_compared"]].count("its rate needs two snapshots") == 2


def test_diff_sees_a_change_in_an_earlier_snapshot(program, tmp_path):
    write(tmp_path / "old", '[ Name = "X"; Value = JobsStarted; TargetType = "Scheduler" ]')
    write(tmp_path / "new", '[ Name = "X"; Value = 60; TargetType = "Scheduler" ]')
    result = program("defs", "diff", "old", "new", "pool.ads", "later.ads", status=1)
    assert result.out[1].endswith("10 -> 60 (at 1970-01-01T00:16:40Z)")


def test_list_merges_a_metrics_definitions_and_keeps_text_as_text(program, tmp_path):
    text = r"""
        [ Name = "a|b"; Labels = [s = "x"; h = Host]; Desc = "<b>*1*\033[2J"; TargetType = "Scheduler" ]
        [ Name = "a|b"; Labels = [s = "y"]; TargetType = "Negotiator" ]
        [ Name = strcat(MyType, "Age"); Derivative = true; Verbosity = 2; Units = "s"; TargetType = "Any" ]
        [ Regex = "Jobs.*"; Aggregate = "histogram"; Buckets = {1.0, 5}; PrometheusLabels = "k=v"; TargetType = "Job" ]
    """
    write(tmp_path / "site", text)
    assert program("defs", "list", "site", "--format=markdown").out[2:] == [
        r"| `a\|b` | gauge |  | 0 | Scheduler, Negotiator | `s` (`x`, `y`), `h` | \<b\>\*1\*\x1b\[2J |",
        "| `<MyType>Age` | counter, rate | s | 2 | Any |  |  |",
        "| `/Jobs.*/` | gauge (HISTOGRAM) |  | 0 | Job | `k`, `le` (`1`, `5`, `+Inf`) |  |",
    ]
    [entry] = program("defs", "list", "site", "--metric=a*", "--format=json").json["metrics"]
    assert (entry["labels"], [d["line"] for d in entry["definitions"]]) == ({"s": ["x", "y"], "h": None}, [2, 3])
    assert len(program("defs", "list", "site", "--verbosity=0").out) == 3
    program("defs", "list", "--metric=nothing", status=1)


def test_the_guide_shows_what_its_commands_print(program, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    guide = (ROOT / "docs/writing-definitions.md").read_text()
    sessions = re.findall(r"(?s)```console\n\$ poolstream (.*?[^\\])\n(.*?)```", guide)
    for command, output in sessions:
        assert program(*shlex.split(command.replace("\\\n", "")), status=None).out == output.splitlines()
    assert {command.split()[1] for command, _ in sessions} == {"check", "explain", "test", "diff", "list"}


def test_a_config_hides_no_mistake_above_its_verbosity(program, tmp_path):
    write(tmp_path / "site", IDLE + '[ Name = "TotalIdelJobs"; Verbosity = 2; TargetType = "Scheduler" ]')
    write(tmp_path / "site.toml", '[definitions]\npaths = ["site"]\nverbosity = 1')
    words = "defs", "check", "--config=site.toml", "--ads=pool.ads", "--format=json"
    found = {finding["code"]: finding for finding in program(*words, status=1).json["findings"]}
    assert found["missing_attribute"]["line"] == 2
    assert "1 definition above the config's verbosity" in found["not_applied"]["message"]
    assert program(*words, "--verbosity=1").json["findings"] == []

    write(tmp_path / "site", IDLE + '[ Name = "A"; Verbosity = 2; Aggregate = "median"; TargetType = "Scheduler" ]')
    assert program(*words, status=2).json["findings"][0]["level"] == "error"
    write(tmp_path / "site", '[ Name = "TotalIdleJobs"; Verbosity = 2; TargetType = "Scheduler" ]')
    assert program(*words, status=2).json["findings"][0]["message"] == "there are no definitions to apply"
