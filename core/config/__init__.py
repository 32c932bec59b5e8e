"""The config's keys and defaults. docs/configuration.md explains each."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from poolstream.core.config_values import (
    FOREVER,
    DaemonName,
    Hosts,
    Identifier,
    LocalPath,
    LowerWord,
    Retention,
    Seconds,
    Secret,
    Section,
    Size,
    Tls,
    Url,
    Word,
    beside_config,
    expression_text,
)

DAY = 86400
SHIPPED_PROFILES = ("general", "cms")
AdKind = Literal[
    "startd", "schedd", "negotiator", "collector", "submitter", "accounting", "daemon", "autocluster", "queued_job",
    "job", "manager", "category",
]  # fmt: skip
AttributeType = Literal["string", "number", "boolean", "time"]


def _shipped_or_local(profile: str, info: ValidationInfo) -> str:
    return profile if profile in SHIPPED_PROFILES else beside_config(profile, info)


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
        """A password goes unencrypted only on request."""
        return self.tls or (Tls() if self.sasl and not self.plaintext else None)

    def named(self, suffix: str) -> str:
        """Return the full name of a topic or a consumer group."""
        return f"{self.topic_prefix}.{suffix}"


class Definitions(Section):
    paths: list[LocalPath] = []
    verbosity: int = 0
    constraint: str = ""
    per_node: bool = True
    silent_after: Seconds = 180
    let: dict[Identifier, Annotated[str, BeforeValidator(expression_text)]] = {}


class Documents(Section):
    profile: Annotated[str, AfterValidator(_shipped_or_local)] = "general"
    kinds: list[AdKind] = [kind for kind in get_args(AdKind) if kind != "queued_job"]
    attributes: dict[AdKind, dict[Identifier, AttributeType]] = {}
    slot_interval: Seconds = 900
    whole_ad: bool = False


class Schedds(Section):
    include: list[str] = ["*"]
    exclude: list[str] = []
    queue: bool = True
    history: bool = True
    interval: Seconds = 300
    timeout: Seconds = 60
    concurrency: Annotated[int, Field(ge=1, le=100)] = 8
    max_duty_cycle: Annotated[float, Field(gt=0, le=1)] = 0.95
    history_page: Annotated[int, Field(ge=1)] = 10_000


class Catalogs(Section):
    endpoints: Annotated[list[Url], Field(min_length=1)]
    projects: list[str] = ["*"]
    owners: list[str] = ["*"]
    interval: Seconds = 60
    timeout: Seconds = 20
    tls: Tls = Tls()


class Workflows(Section):
    folders: Annotated[list[LocalPath], Field(min_length=1)]
    depth: Annotated[int, Field(ge=0, le=100)] = 6
    interval: Annotated[Seconds, Field(le=3600)] = 30
    abandoned_after: Seconds = 7 * DAY


class Pool(Section):
    collectors: Hosts = []
    files: list[LocalPath] = []
    follow: bool = False
    interval: Seconds = 60
    timeout: Seconds | None = None
    attributes: Literal["needed", "all"] = "needed"
    extra_attributes: list[Identifier] = []
    redact: list[str] = []
    token: Secret | None = None
    own_topic: bool = False
    schedds: Schedds | None = None
    catalogs: Catalogs | None = None
    workflows: Workflows | None = None
    history_files: dict[DaemonName, LocalPath] = {}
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


class Producer(Section):
    state_folder: LocalPath | None = None
    spool_size: Size = 1_000_000_000


class Store(Section):
    tls: Tls = Tls()
    max_reject_share: Annotated[float, Field(ge=0, le=1)] = 0.5


class IndexRetention(Section):
    metrics: Retention = FOREVER
    job: Retention = FOREVER
    queued_job: Retention = 7 * DAY
    startd: Retention = 30 * DAY
    daemon: Retention = 30 * DAY
    autocluster: Retention = 90 * DAY
    schedd: Retention = 90 * DAY
    negotiator: Retention = 90 * DAY
    collector: Retention = 90 * DAY
    submitter: Retention = 90 * DAY
    accounting: Retention = 90 * DAY
    manager: Retention = 90 * DAY
    category: Retention = 90 * DAY
    workflow: Retention = FOREVER
    workflow_job: Retention = FOREVER
    workflow_transformation: Retention = FOREVER


class OpenSearch(Store):
    endpoint: Url
    index_prefix: LowerWord = "poolstream"
    index_period: Literal["day", "month"] | None = None  # by each kind's retention
    labels: list[Identifier] = []
    retention: IndexRetention = IndexRetention()
    username: str | None = None
    password: Secret | None = None
    timeout: Seconds = 60

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        return self


class Otlp(Store):
    """What is not set here comes from the OTEL_EXPORTER_OTLP_* variables."""

    endpoint: Url | None = None
    protocol: Literal["http/protobuf", "grpc"] | None = None
    compression: Literal["gzip", "none"] | None = None
    timeout: Seconds | None = None
    headers: dict[str, str] = {}
    secret_headers: dict[str, Secret] = {}


class File(Section):
    path: LocalPath | None = None  # standard output
    documents: bool = False


class Sinks(Section):
    opensearch: OpenSearch | None = None
    otlp: Otlp | None = None
    file: File | None = None

    def configured(self) -> list[str]:
        return [name for name in type(self).model_fields if getattr(self, name)]


class Monitoring(Section):
    interval: Seconds = 60
    stall_timeout: Seconds = 300


class Config(Section):
    kafka: Kafka | None = None
    definitions: Definitions = Definitions()
    documents: Documents = Documents()
    pools: dict[Word, Pool] = {}
    producer: Producer = Producer()
    sinks: Sinks = Sinks()
    monitoring: Monitoring = Monitoring()
