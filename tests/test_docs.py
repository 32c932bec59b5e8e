"""The manual keeps up with the product."""

import re

import pytest

from poolstream.core.ads.types import DOCUMENT_KIND_NAMES
from poolstream.core.config.loading import all_keys, load_config
from poolstream.core.documents import DERIVED_TYPES
from poolstream.core.kafka import telemetry
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.core.workflows.model import JOB_STATES
from poolstream.metric_defs.checking import KEYWORDS
from poolstream.streams.engine import own_points
from poolstream.streams.workflows.points import METRICS as WORKFLOW_METRICS
from tests.helpers import ROOT, loaded, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = [block for page in PAGES for block in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())]
    assert found
    return found


def test_each_example_loads(tmp_path):
    for block in blocks("toml"):
        config = load_config(str(write(tmp_path / "example", block)))
        assert config.model_fields_set and loaded(let=config.definitions.let).definitions
    for block in blocks("classad"):
        assert loaded([str(write(tmp_path / "example", block))], verbosity=99).warnings == ()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("configuration", {key.rpartition(".")[2] for key in all_keys()}),
        ("definitions", KEYWORDS),
        ("metrics", {definition.constant_text("Name") for definition in loaded(["builtin:htcondor"]).definitions}),
        ("managers", {definition.constant_text("Name") for definition in loaded(["builtin:cctools"]).definitions}),
        ("workflows", [*WORKFLOW_METRICS, *JOB_STATES, *WORKFLOW_TYPES, *WORKFLOW_TYPES["workflow_job"]]),
        ("documents", [*DERIVED_TYPES, *DOCUMENT_KIND_NAMES]),
        ("operating", [*telemetry.COUNTERS, *telemetry.GAUGES, *own_points.POLL_METRICS, *own_points.DROP_REASONS]),
    ],
    ids=["config keys", "keywords", "default metrics", "managers", "workflows", "documents", "own metrics"],
)
def test_each_name_is_documented(page, names):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [name for name in names if not re.search(rf"[`.\[ ]{re.escape(name)}([`.\]]| =)", text)] == []


def test_each_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], page
