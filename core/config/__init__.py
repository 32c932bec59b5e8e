"""The config's keys and defaults. docs/configuration.md explains each."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, create_model, model_validator

from poolstream.core.ads.types import DOCUMENT_KIND_NAMES, DOCUMENT_KINDS
from poolstream.core.config_values import (
    DAY,
    DaemonName,
    Hosts,
    Identifier,
    LocalPath,
    Retention,
    Seconds,
    Secret,
    Section,
    Size,
    Tls,
    Word,
    beside_config,
    expression_text,
)
from poolstream.core.registry import SourceType, sink_types, source_types

SHIPPED_PROFILES = ("general", "cms")
if TYPE_CHECKING:
    AdKind = str
else:
    AdKind = Literal[DOCUMENT_KIND_NAMES]
AttributeType = Literal["string", "number", "boolean", "time"]


def _shipped_or_local(profile: str, info: ValidationInfo) -> str:
    return profile if profile in SHIPPED_PROFILES else beside_config(profile, info)


def _optional_tables(name: str, classes: dict[str, str]) -> type[Section]:
    """Return a section whose keys each take a table, given the dotted paths of those tables' classes."""
    fields: dict[str, Any] = {key: (resolve_name(path) | None, None) for key, path in classes.items()}
    return create_model(name, __base__=Section, **fields)


if TYPE_CHECKING:
    _SourceTables = Section
    _SinkTables = Section
else:
    _SourceTables = _optional_tables(
        "SourceTables", {source.key: source.settings for source in source_types() if source.settings}
    )
    _SinkTables = _optional_tables("SinkTables", {sink.name: sink.settings for sink in sink_types().values()})


class Sasl(Section):
    mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    username: str
    password: Secret


class TopicRetention(Section):
    raw: Retention = 14 * DAY
    workflows: Retention = 90 * DAY
    metrics: Retention = 3 * DAY
    documents: Retention = 7 * DAY
    dead: Retention = 30 * DAY


class Kafka(Section):
    brokers: Annotated[Hosts, Field(min_length=1)]
    topic_prefix: Word = "poolstream"
    partitions: Annotated[int, Field(ge=1, le=10000)] = 6
    replication: Annotated[int, Field(ge=1, le=100)] | None = None
    retention: TopicRetention = TopicRetention()
    session_timeout: Annotated[Seconds, Field(ge=6, le=1800)] = 30
    tls: Tls | None = None
    sasl: Sasl | None = None
    plaintext: bool = False

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if self.plaintext and self.tls:
            raise ValueError("plaintext = true contradicts the tls table")
        return self

    @property
    def transport_tls(self) -> Tls | None:
        """The TLS settings in force. SASL turns TLS on, so that a password goes unencrypted only on request."""
        if self.tls:
            return self.tls
        if self.sasl and not self.plaintext:
            return Tls()
        return None

    def named(self, suffix: str) -> str:
        """Return the full name of a topic or a consumer group."""
        return f"{self.topic_prefix}.{suffix}"


class EvaluationSettings(Section):
    """How definitions are applied. The config and the files of `defs test` take the same keys."""

    verbosity: int = 0
    constraint: str = ""
    per_node: bool = True
    silent_after: Seconds = 180
    let: dict[Identifier, Annotated[str, BeforeValidator(expression_text)]] = {}


class Definitions(EvaluationSettings):
    paths: list[LocalPath] = []


class Documents(Section):
    profile: Annotated[str, AfterValidator(_shipped_or_local)] = "general"
    kinds: list[AdKind] = [kind.name for kind in DOCUMENT_KINDS if kind.is_default]
    attributes: dict[AdKind, dict[Identifier, AttributeType]] = {}
    slot_interval: Seconds = 900
    whole_ad: bool = False


class Schedds(Section):
    include: list[str] = ["*"]
    exclude: list[str] = []
    queue: bool = True
    history: bool = True
    epochs: bool | None = None  # as `history`
    interval: Seconds = 300
    timeout: Seconds = 60
    concurrency: Annotated[int, Field(ge=1, le=100)] = 8
    max_duty_cycle: Annotated[float, Field(gt=0, le=1)] = 0.95
    history_page: Annotated[int, Field(ge=1)] = 10_000
    whole_interval: Seconds | None = None

    @property
    def polls_epochs(self) -> bool:
        return self.history if self.epochs is None else self.epochs


class Pool(_SourceTables):
    collectors: Hosts = []
    files: list[LocalPath] = []
    follow: bool = False
    interval: Seconds = 60
    timeout: Seconds | None = None
    attributes: Literal["needed", "all"] = "needed"
    whole_interval: Seconds | None = None
    extra_attributes: list[Identifier] = []
    redact: list[str] = []
    token: Secret | None = None
    own_topic: bool = False
    schedds: Schedds | None = None
    history_files: dict[DaemonName, LocalPath] = {}
    epoch_files: dict[DaemonName, LocalPath] = {}
    pseudonym_key: Secret | None = None

    @model_validator(mode="after")
    def _one_collector_source(self) -> Self:
        if self.collectors and self.files:
            raise ValueError("give either collectors or files, not both")
        if self.schedds and not self.collectors:
            raise ValueError("schedds are found through the pool's collectors, so give those")
        if self.follow and not self.files:
            raise ValueError("follow needs files")
        return self

    def table(self, source_type: SourceType) -> Any:
        """Return the pool's settings for a type of source that has a table of its own, or None."""
        return getattr(self, source_type.key)


class Producer(Section):
    state_folder: LocalPath | None = None
    spool_size: Size = 1_000_000_000


class Sinks(_SinkTables):
    def table(self, name: str) -> Any:
        """Return a sink's settings, or None."""
        return getattr(self, name)

    def configured(self) -> list[str]:
        return [name for name in sink_types() if self.table(name)]


class Monitoring(Section):
    interval: Seconds = 60
    stall_timeout: Seconds = 300


class Serve(Section):
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    listen: str = "127.0.0.1:8780"
    hosts: list[Annotated[str, Field(pattern=r"^[\w.:\[\]-]+$")]] = []
    password: Secret | None = None
    proxy_authenticates: bool = False
    refresh: Seconds = 15
    timeout: Seconds = 20


class Config(Section):
    kafka: Kafka | None = None
    definitions: Definitions = Definitions()
    documents: Documents = Documents()
    pools: dict[Word, Pool] = {}
    producer: Producer = Producer()
    sinks: Sinks = Sinks()
    monitoring: Monitoring = Monitoring()
    serve: Serve = Serve()
