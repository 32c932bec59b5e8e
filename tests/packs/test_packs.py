import json

from tests.helpers import ROOT, cli, loaded
from tests.packs.reference import renewed


def test_each_definition_of_each_pack_is_reached_by_a_test_that_passes():
    report = json.loads(cli("defs", "test", ROOT / "tests/packs", "--cover", "--format=json").stdout)
    packs = [f"builtin:{path.stem}" for path in (ROOT / "metric_defs/packs").glob("*.metrics")]
    assert (report["definitions"], report["unreached"]) == (len(loaded(packs, verbosity=99).definitions), [])


def test_the_manual_lists_the_packs_as_they_are():
    pages = renewed()
    assert {page.name for page in pages} == {"metrics.md", "managers.md", "viewing.md"}
    for page, text in pages.items():
        assert page.read_text() == text, "run: .venv/bin/python -m tests.packs.reference"
