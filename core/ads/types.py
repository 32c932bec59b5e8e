"""The types of ad and the kinds of document that poolstream knows. An ad of any other type is a plain daemon's."""

from dataclasses import dataclass

# The sources that poll them, as the raw log names those.
COLLECTOR = "collector"
QUEUE = "queue"
HISTORY = "history"
EPOCHS = "epochs"
CATALOG = "catalog"


@dataclass(frozen=True)
class DocumentKind:
    """A kind of document, with its defaults."""

    name: str
    days_kept: int | None  # by default; None is for ever
    is_default: bool = True  # it is written unless the config lists the kinds
    is_event: bool = False  # each tells of something that happened once, and not of a snapshot


DOCUMENT_KINDS = (
    DocumentKind("startd", 30),
    DocumentKind("schedd", 90),
    DocumentKind("negotiator", 90),
    DocumentKind("collector", 90),
    DocumentKind("submitter", 90),
    DocumentKind("accounting", 90),
    DocumentKind("daemon", 30),
    DocumentKind("autocluster", 90),
    DocumentKind("queued_job", 7, is_default=False),
    DocumentKind("job", None, is_event=True),
    DocumentKind("attempt", None, is_event=True),
    DocumentKind("transfer", 90, is_event=True),
    DocumentKind("manager", 90),
    DocumentKind("category", 90),
)
DOCUMENT_KIND_NAMES = tuple(kind.name for kind in DOCUMENT_KINDS)
EVENT_KIND_NAMES = tuple(kind.name for kind in DOCUMENT_KINDS if kind.is_event)


@dataclass(frozen=True)
class AdType:
    """How ads of one type are polled, told apart and stored. Attributes are named in lower case here."""

    name: str  # its MyType, as a definition's TargetType gives it
    source: str = COLLECTOR
    document_kind: str = "daemon"
    identity: tuple[str, ...] = ("name",)  # the attributes that tell two such ads apart
    machine_attribute: str = "name"  # a point's machine, unless its definition says otherwise
    group: str | None = None  # what a point's default group calls it, if not by its name
    nickname: str | None = None  # what HTCondor's tools call it, which users may give as a TargetType by mistake
    is_central: bool = False  # a host that has one does more than run jobs

    @property
    def key(self) -> str:
        """Types are compared in lower case."""
        return self.name.lower()

    @property
    def is_written_by_users(self) -> bool:
        return self.source in (QUEUE, HISTORY, EPOCHS)

    @property
    def is_event(self) -> bool:
        """Such an ad is no part of a snapshot: it counts once, by its identity, whichever messages bring it."""
        return self.document_kind in EVENT_KIND_NAMES


def _of_a_catalog(name: str, document_kind: str, *more_identity: str) -> AdType:
    return AdType(name, CATALOG, document_kind, ("address", "port", *more_identity), machine_attribute="endpoint")


MACHINE = AdType("Machine", document_kind="startd", group="Startd", nickname="slot")
STARTD = AdType("StartD")
MASTER = AdType("DaemonMaster", group="Master", nickname="master")
SCHEDULER = AdType("Scheduler", document_kind="schedd", group="Schedd", nickname="schedd", is_central=True)
SUBMITTER = AdType(
    "Submitter", document_kind="submitter", identity=("name", "scheddname"), machine_attribute="scheddname"
)
ACCOUNTING = AdType(
    "Accounting", document_kind="accounting", identity=("name", "negotiatorname"), machine_attribute="negotiatorname"
)
JOB = AdType("Job", QUEUE, "queued_job")  # a job goes by its GlobalJobId
AUTOCLUSTER = AdType("Autocluster", QUEUE, "autocluster", ("scheddname", "autoclusterid", "jobstatus"))
JOB_HISTORY = AdType("JobHistory", HISTORY, "job", nickname="history")
ATTEMPT = AdType("JobAttempt", EPOCHS, "attempt", ("globaljobid", "jobcurrentstartdate"), nickname="epoch")
TRANSFER = AdType(
    "JobTransfer",
    EPOCHS,
    "transfer",
    ("scheddname", "clusterid", "procid", "numshadowstarts", "epochwritedate", "transferclass", "transferindex"),
    nickname="transfer",
)

AD_TYPES = (
    MACHINE,
    STARTD,
    SCHEDULER,
    SUBMITTER,
    AdType("Negotiator", document_kind="negotiator", is_central=True),
    AdType("Collector", document_kind="collector", machine_attribute="machine", is_central=True),
    MASTER,
    ACCOUNTING,
    *map(AdType, ("Defrag", "Grid", "Generic", "CredD", "HAD", "Replication")),
    JOB,
    AUTOCLUSTER,
    JOB_HISTORY,
    ATTEMPT,
    TRANSFER,
    _of_a_catalog("vine_category", "category", "category"),
    _of_a_catalog("vine_factory", "daemon"),
    _of_a_catalog("vine_manager", "manager"),
    _of_a_catalog("wq_category", "category", "category"),
    _of_a_catalog("wq_factory", "daemon"),
    _of_a_catalog("wq_master", "manager"),
)
EVENT_TYPES = tuple(ad_type for ad_type in AD_TYPES if ad_type.is_event)
_BY_KEY = {ad_type.key: ad_type for ad_type in AD_TYPES}


def ad_type_named(name: str) -> AdType:
    """Return the type of this name, in any letter case. An unknown name gives a plain daemon's type."""
    return _BY_KEY.get(name.lower()) or AdType(name)


def keys_from(*sources: str) -> frozenset[str]:
    """Return the keys of the ad types that these sources poll."""
    return frozenset(ad_type.key for ad_type in AD_TYPES if ad_type.source in sources)
