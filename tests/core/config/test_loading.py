import pytest

from poolstream.core.config.loading import load_config
from poolstream.core.config_values import Secret
from poolstream.core.errors import SetupError
from tests.helpers import write


def faults(tmp_path, text):
    with pytest.raises(SetupError) as caught:
        load_config(str(write(tmp_path / "site.toml", text)))
    return [fault.removeprefix(f"{tmp_path}/site.toml:") for fault in caught.value.faults]


def test_all_faults_come_at_once_each_with_its_line(tmp_path):
    text = """\
        [kafka]
        brokers = 9092

        [pools.north]
        colectors = ["cm"]
        interval = "5 minutes"
        verbosity = 2

        [pools."a b"]
        collectors = ["cm", 7]

        [sinks.opensearch]
        index_period = "week"
        [sink.otlp]
    """
    assert faults(tmp_path, text) == [
        "2: kafka.brokers: expected a list, found a number",
        "5: pools.north.colectors: unknown key; did you mean collectors?",
        "6: pools.north.interval: '5 minutes' is not a duration such as 90s, 5m, 12h, 7d or 2w",
        "7: pools.north.verbosity: unknown key; did you mean definitions.verbosity?",
        "9: pools.a b: 'a b' must be at most 100 letters, digits, '.', '_' or '-'",
        "10: pools.a b.collectors[1]: expected a string, found a number",
        "12: sinks.opensearch.endpoint: this key is required",
        "13: sinks.opensearch.index_period: must be 'day' or 'month'",
        "14: sink: unknown key; did you mean sinks?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[kafka\n", "1: not valid TOML"),
        ("[definitions]\nverbosity =\xa01 # \xe9", "no-break space (U+00A0): remove it"),
        ("[pools.a]\ncollectors = [\u201ccm\u201d]", 'type a plain "'),
        pytest.param("a = " + "[" * 50_000, "it nests too deep", id="deep"),
        ("[definitions]\nverbosity = true", "expected a whole number, found a boolean"),
        ("[pools.a]\ninterval = 0", "greater than or equal to 1"),
        ('[pools.a]\ncollectors = "cm"\nfiles = ["x"]', "either collectors or files"),
        ('[[pools]]\nname = "a"', "pools: expected a table, found a list"),
        ('[kafka]\nbrokers = "k"\nretention.raw = 0', 'a duration such as "14d", or "forever"'),
        ('[sinks.opensearch]\nendpoint = "localhost:9200"', "expected a URL"),
        ('[sinks.opensearch]\nendpoint = "http://h"\nindex_prefix = "Mine"', "must be lower-case"),
        ('[sinks.opensearch]\nendpoint = "http://h"\nusername = "u"', "username and password go together"),
        ('[producer]\nspool_size = "lots"', "not a size"),
    ],
)
def test_a_fault_is_explained(tmp_path, text, message):
    [fault] = faults(tmp_path, text)
    assert message in fault


@pytest.mark.parametrize(
    "lines", ['endpoint = "https://u:hunter2@h"', 'endpoint = "https://h"\nusername = "u"\npassword = "hunter2"']
)
def test_a_secret_in_the_config_is_refused_and_not_repeated(tmp_path, lines):
    [fault] = faults(tmp_path, f"[sinks.opensearch]\n{lines}")
    assert "hunter2" not in fault


def test_units_lists_and_relative_paths(tmp_path, monkeypatch):
    text = """\ufeff[kafka]
        brokers = "k1:9092, k2:9092"
        retention = { raw = "2w", dead = "forever" }
        sasl = { username = "u", password = { file = "secret" } }
        [definitions]
        paths = ["ganglia.d", "builtin:gangliad"]
        [producer]
        spool_size = "2GB"
    """
    write(tmp_path / "etc/secret", "s3cret\n")
    write(tmp_path / "etc/site.toml", text.replace("\n", "\r\n"))
    monkeypatch.chdir(tmp_path)
    config = load_config("etc/site.toml")
    assert config.kafka.brokers == ["k1:9092", "k2:9092"]
    assert (config.kafka.retention.raw, config.kafka.retention.dead, config.producer.spool_size) == (
        1209600,
        -1,
        2 * 10**9,
    )
    assert config.definitions.paths == [f"{tmp_path}/etc/ganglia.d", "builtin:gangliad"]
    assert config.kafka.sasl.password.read() == "s3cret"
    assert config.kafka.transport_tls.verify


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_secret_is_read_as_an_editor_saves_it(tmp_path, encoding):
    path = tmp_path / "secret"
    path.write_bytes("s3crét\r\n".encode(encoding))
    assert Secret(file=str(path)).read() == "s3crét"


def test_a_secret_that_is_not_text_is_refused(tmp_path):
    path = tmp_path / "secret"
    path.write_bytes(b"s3cr\xe9t")
    with pytest.raises(SetupError, match="not text"):
        Secret(file=str(path)).read()
