"""The table [sinks.opensearch]."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import create_model, model_validator

from poolstream.core.ads.types import DOCUMENT_KINDS
from poolstream.core.config_values import (
    DAY,
    FOREVER,
    Identifier,
    LowerWord,
    Retention,
    Seconds,
    Secret,
    Section,
    Store,
    Url,
)
from poolstream.core.workflows.document_types import WORKFLOW_TYPES

if TYPE_CHECKING:
    from poolstream.core.config import Config


def _default_retention() -> dict[str, Any]:
    seconds = {"metrics": FOREVER}
    for kind in DOCUMENT_KINDS:
        seconds[kind.name] = FOREVER if kind.days_kept is None else kind.days_kept * DAY
    seconds |= dict.fromkeys(WORKFLOW_TYPES, FOREVER)
    return {name: (Retention, default) for name, default in seconds.items()}


if TYPE_CHECKING:

    class IndexRetention(Section):
        metrics: int = FOREVER

else:
    IndexRetention = create_model("IndexRetention", __base__=Section, **_default_retention())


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


def opensearch_settings(config: "Config") -> OpenSearch | None:
    settings: OpenSearch | None = config.sinks.table("opensearch")
    return settings
