"""`defs test` fails when it should, and says where and why."""

import re

import pytest

from tests.helpers import DATA, ROOT, write

DEFINITIONS = """\
[ Name = "Cpus"; Labels = [state = State]; Requirements = Cpus > 0; TargetType = "Machine" ]
[ Name = "Load"; Value = Cpus / 3.0; TargetType = "Machine" ]
[ Name = "All"; Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]
[ Name = "All"; Value = Disk; Aggregate = "SUM"; TargetType = "Machine" ]
[ Name = "Quiet"; Value = 1; Verbosity = 1; TargetType = "Machine" ]
"""
TEST = """\
version = 1
defs = ["site"]
[[test]]
name = "slots"
[[test.snapshot]]
ads = '''
[ MyType = "Machine"; Name = "a"; State = "Idle"; Cpus = 4; Disk = 10000000000 ]
[ MyType = "Machine"; Name = "b"; Cpus = 0 ]
'''
"""


@pytest.fixture
def tested(program, tmp_path):
    def run(text, *words, status=0):
        write(tmp_path / "site", DEFINITIONS)
        return program("defs", "test", write(tmp_path / "a.test.toml", text).name, *words, status=status)

    return run


def test_a_file_of_version_1_and_the_example(program):
    assert program("defs", "test", DATA / "formats/defs-test-1.toml").out[0] == "ok    every key"
    assert program("defs", "test", ROOT / "examples", "--cover").out[-1].startswith("3 passed, 0 failed")


def test_a_failure_shows_each_difference_at_its_line(tested):
    text = """\
expect = [
  { name = "Load", machine = "b", value = 0 },
  { name = "Cpus", labels.state = "Idle", value = 5 },
  { name = "Cpus", machine = "b", value = 0 },
  { name = "Load", value = 0 },
  { name = "Quiet", value = 1 },
]
dropped = { undefined = 0 }
only = ["A*"]
"""
    assert [line.replace("at 2023-11-14T22:13:20Z, ", "") for line in tested(TEST + text, status=1).out[:18]] == [
        "FAIL  slots",
        "  a.test.toml:12: the value differs",
        "    - Cpus {state=Idle} = 5",
        "    + Cpus {state=Idle} a gauge = 4",
        "  a.test.toml:13: no such point; these have its name",
        "    - Cpus b = 0",
        "    + Cpus {state=Idle} a gauge = 4",
        "  a.test.toml:14: 2 points fit; say which with machine, kind or labels",
        "    - Load = 0",
        "    + Load a gauge = 1.3333333333333333",
        "    + Load b gauge = 0.0",
        "  a.test.toml:15: no such point",
        "    - Quiet = 1",
        '    site:5: "Quiet": Verbosity: it applies only at verbosity 1 and above',
        "  a.test.toml:5: there are further points, which `only` forbids",
        "    + All pool gauge = 10000000004",
        "  a.test.toml:5: dropped.undefined is 1, and should be 0",
        "",
    ]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ('expect = [{ name = "Load", machine = "a", value = 1.3333333333 }]', 0),
        ('expect = [{ name = "Load", machine = "a", value = 1.33 }]', 1),
        ('expect = [{ name = "Load", machine = "a", value = 1.33, tolerance = 0.01 }]', 0),
        ('expect = [{ name = "Load", machine = "a", value = 1.3333333333, tolerance = 0 }]', 1),
        ('expect = [{ name = "All", value = 10000000003 }]', 1),
        ('expect = [{ name = "Cpus", value = "4" }]', 1),
        ('expect = [{ name = "Cpus", value = 4, unit = "cores" }]', 1),
        ('expect = [{ name = "Cpus", value = 4, labels.state = "" }]', 1),
        ('absent = [{ name = "Cpus", machine = "b" }]', 0),
        ('absent = [{ name = "Cpus" }]', 1),
    ],
)
def test_what_passes(tested, line, status):
    assert tested(TEST + line, "--format=json", status=status).json["tests"][0]["passed"] is (status == 0)


def test_a_definition_is_reached_only_through_a_point_that_was_expected(tested):
    text = TEST + 'expect = [{ name = "All", value = 10000000004 }]\nabsent = [{ name = "Quiet" }]'
    assert tested(text).out[2:] == [
        "No point that was as expected came from:",
        '  site:1: "Cpus"',
        '  site:2: "Load"',
        '  site:5: "Quiet"',
        "",
        "1 passed, 0 failed; 2 of 5 definitions reached",
    ]
    tested(text, "--cover", status=1)
    tested(text, "--verbosity=1", status=1)
    assert "no test's name fits" in tested(text, "--run=other", status=2).err[0]


ABSENT = 'absent = [{ name = "Quiet" }]\n'


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (TEST, "3: test: it expects nothing"),
        (TEST + "expect = []", "3: test: it expects nothing"),
        ("version = 1", " there is no [[test]]"),
        (TEST.replace("version = 1", "version = 2"), "1: its version is 2; this release reads tests of version = 1"),
        (TEST + 'expects = [{ name = "All" }]', "10: test.snapshot.expects: unknown key; did you mean expect?"),
        (TEST + 'expect = [\n{ name = "All" }]', "11: test.snapshot.expect.value: this key is required"),
        (TEST + 'expect = [{ name = "All", value = nan }]', "10: test.snapshot.expect.value: expected a finite"),
        (TEST + 'absent = [{ name = "Quite" }]', "10: no definition can give Quite, so it is always absent; did you"),
        (TEST + "dropped = { lost = 0 }", "5: test.snapshot: dropped.lost is no reason"),
        (TEST + ABSENT + 'time = "noon"', "11: test.snapshot.time: 'noon' is neither epoch seconds"),
        (TEST + ABSENT + 'file = "x"', "5: test.snapshot: give either `ads` or `file`"),
        (TEST + ABSENT + '[[test.snapshot]]\nfile = "gone"', "12: gone: No such file"),
        (TEST + ABSENT + '[[test.snapshot]]\nads = ""\ntime = 5', "11: this snapshot's time is not after"),
        (TEST.replace("Cpus = 0", "Cpus = ") + ABSENT, "8: expected a value"),
        (TEST.replace('"site"', '"gone"') + ABSENT, "3: gone: No such file"),
        (TEST.replace('"slots"', "\u201cslots\u201d"), "4: not valid TOML"),
    ],
    ids=lambda text: text[:30] if len(text) < 80 else "",
)
def test_a_file_that_is_wrong_or_cannot_fail_is_an_error(tested, text, fault):
    result = tested(text, status=2)
    assert result.err[0].startswith(f"error: a.test.toml:{fault}") and not result.out


def test_the_guides_example_passes(program, tmp_path):
    [example] = re.findall(r"(?s)```toml test\n(.*?)```", (ROOT / "docs/writing-definitions.md").read_text())
    program("defs", "test", write(tmp_path / "a.test.toml", example), "--defs", ROOT / "examples/demo.metrics")
