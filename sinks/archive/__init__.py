"""The archive: the raw log, the points and the documents of events, as Delta tables in a folder."""

from poolstream.core.registry import SinkType

ARCHIVE = SinkType(
    name="archive",
    settings="poolstream.sinks.archive.config:ArchiveSettings",
    make="poolstream.sinks.archive.sink:make_sink",
    check="poolstream.sinks.archive.checks:check",
    agent="poolstream.sinks.archive.agent:ArchiveAgent",
    libraries=("deltalake", "duckdb", "pyarrow"),
    replacer="poolstream.sinks.archive.replacing:ArchiveReplacer",
    reads_documents=True,
    reads_raw=True,
    example=(
        'path = "archive"',
        "It keeps all that is polled, for `replay`, `query`, `why` and `serve`. `doctor` estimates its bytes a day.",
        "Under the systemd unit, give a folder in /var/lib/poolstream/INSTANCE/.",
        'retention = { raw = "365d" }           # for ever by default',
    ),
    is_default=True,
)
