import pytest

from poolstream.core.errors import SetupError
from tests.helpers import loaded, rules, write

GOOD = '[ Name = "Good"; TargetType = "Scheduler" ]\n'


def problems(*paths, **settings):
    with pytest.raises(SetupError) as caught:
        loaded(map(str, paths), **settings)
    return [fault.rpartition("/")[2] for fault in caught.value.faults]


def test_every_fault_in_every_file_is_named_with_its_line_and_definition(tmp_path):
    text = """\
        [ Name = "Semicolon"
          Value = 1; TargetType = "Scheduler" ]
        [ Name = "Two"; Aggregate = "median";
          Type = "int64"; TargetType = "Scheduler" ]
        [ Name = "Fine"; TargetType = "Scheduler" ],
        [ Name = "Open"; TargetType = "Scheduler";
        [ Name = "Quote;
          TargetType = "Scheduler" ]
        stray words
        [ Regex = "(" ]
    """
    write(tmp_path / "10", text)
    write(
        tmp_path / "20",
        '[ Name = "L"; PrometheusLabels = "a b"; ExportMetric = "statsd"; Window = 0; TargetType = "Any" ] /* open',
    )
    assert problems(tmp_path) == [
        "10:2: \"Semicolon\": expected ';' or ']' after the value of Name, found 'Value'",
        "10:3: \"Two\": Aggregate: 'median' is none of SUM, AVG, MIN, MAX, COUNT, HISTOGRAM, "
        "nor a percentile such as P95",
        "10:4: \"Two\": Type: 'int64' is none of string, boolean, float, double, "
        "int8, uint8, int16, uint16, int32, uint32",
        "10:6: \"Open\": the definition is not closed with ']'",
        '10:7: "Quote: a string is not closed',
        "10:10: \"(\": Regex: '(' is not a valid regular expression",
        '10:10: "(": TargetType is missing, as in TargetType = "Scheduler"',
        '20:1: "L": PrometheusLabels: expected name="value" at \'a b\'',
        "20:1: \"L\": ExportMetric: 'statsd' is none of ganglia, opensearch, prometheus, otlp",
        '20:1: "L": Window must be an integer from 1 to 604800',
        "20:1: a comment is not closed",
    ]


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ('Agregate = "SUM"', "Agregate is no keyword, and is ignored; did you mean Aggregate?"),
        ("Aggregate = SUM", "Aggregate needs quotes"),
        ("Value = strcatt(Name)", "strcatt() is unknown, so its value is `error`; did you mean strcat()?"),
        ("Value = random(5)", "random() could give another result in a replay"),
        ('Scale = "2"', "Scale is ignored"),
        ('Derivative = "true"', "Derivative is ignored"),
        ("Requirements = 1", "Requirements is not true or false"),
        ('Verbosity = 5; Type = "int64"', "Type: 'int64' is none of"),
    ],
)
def test_what_gangliad_passes_over_loads_with_a_warning(tmp_path, extra, warning):
    path = write(tmp_path / "defs", f'{GOOD}[ Name = "X"; TargetType = "Scheduler";\n{extra} ]')
    [found] = loaded([str(path)]).warnings
    assert found.startswith(f'{path}:3: "X": {warning}')


def test_a_file_that_gives_no_definition_says_so(tmp_path):
    empty = write(tmp_path / "99-local", "// nothing yet\n")
    assert problems(empty) == ["99-local: the file holds no definitions", "there are no definitions to apply"]
    write(tmp_path / "10", GOOD)
    assert loaded([str(tmp_path)]).warnings == (f"{empty}: the file holds no definitions",)


def test_a_folder_is_read_in_order_without_what_htcondor_skips(tmp_path):
    for name in ("20", "10", ".hidden", "#auto", "30~", "a.rpmnew", "a.dpkg-old", "make.sh", "sub/40"):
        write(tmp_path / name, GOOD)
    assert [d.file for d in loaded([str(tmp_path), str(tmp_path / "10")]).definitions] == [
        f"{tmp_path}/10",
        f"{tmp_path}/20",
    ]


def test_a_sum_that_two_files_both_define_is_pointed_out(tmp_path):
    path = write(
        tmp_path / "old", '[ Name = "Jobs in Pool"; Value = TotalJobAds; Aggregate = "sum"; TargetType = "Scheduler" ]'
    )
    [warning] = loaded(["builtin:gangliad", str(path)]).warnings
    assert "repeats builtin:gangliad" in warning and "counts twice" in warning


def test_the_digest_follows_the_meaning_and_not_the_layout():
    def digest(text):
        return rules(text).definitions[0].digest

    same = digest('[Name="X";Value=Cpus*2;TargetType="Machine"]')
    assert digest('[ TARGETTYPE = "Machine"; # why\n name = "X"; Value = cpus /* all */ * 2; ]') == same
    assert digest('[Name="X";Value=Cpus*3;TargetType="Machine"]') != same


@pytest.mark.parametrize(
    ("name", "count"), [("glideinwms", 7), ("glideinwms-2021-hash-comments", 7), ("htcondor-ce", 2)]
)
def test_other_peoples_files(shared, name, count):
    found = loaded([str(shared / f"data/public/gangliad-{name}.metrics")], verbosity=99)
    assert (len(found.definitions), found.warnings) == (count, ())
