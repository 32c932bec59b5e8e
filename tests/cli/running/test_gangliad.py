"""`eval` against what the real condor_gangliad published."""

import json
from collections import Counter

import pytest

from tests.helpers import DATA, cli, evaluated, loaded, write

CASES = DATA / "gangliad"
TEXTS = {"unit": "units", "group": "group", "title": "title", "description": "desc"}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def check(case, defs, files):
    meta = json.loads((case / "meta.json").read_text())
    settings, times = meta["settings"], [cycle["time_first"] for cycle in meta["cycles"]]
    options = ["--defs", defs, "--pool", "cm.example.org", "--verbosity", settings["GANGLIAD_VERBOSITY"]]
    options += ["--constraint", settings.get("GANGLIAD_REQUIREMENTS", ""), *(f"--at={time}" for time in times)]
    options += ["--no-per-node"] * (settings.get("GANGLIAD_PER_EXECUTE_NODE_METRICS") == "false")
    points = [point for point in evaluated(*options, *files) if point["kind"] != "rate"]
    path = case / "differences.json"
    corrected = {(d["name"], d["machine"]): d["value"] for d in json.loads(path.read_text())} if path.exists() else {}
    rows = read_lines(case / "expected.jsonl")
    published = {(row["name"], row["machine"]) for row in rows}
    rows += [{"name": n, "machine": m, "cycle": 1, "type": "", "value": 0} for n, m in corrected.keys() - published]
    points = [point for point in points if corrected.get((point["name"], point["machine"])) != "any"]
    assert rows
    for row in rows:
        given = row["value"] if row["type"] == "string" else float(row["value"])
        if (value := corrected.get((row["name"], row["machine"]), given)) in (None, "any"):
            continue
        wanted = {"name": row["name"], "machine": row["machine"], "time": times[row["cycle"] - 1]}
        wanted["kind"] = "info" if row["type"] == "string" else "counter" if row.get("derivative") else "gauge"
        digits = 5 if row["type"] in ("float", "double") else 12
        wanted["value"] = value if row["type"] == "string" else pytest.approx(value, rel=10**-digits)
        wanted |= {ours: row[theirs] for ours, theirs in TEXTS.items() if theirs in row}
        matching = [point for point in points if all(point[key] == wanted[key] for key in wanted)]
        assert matching, wanted
        points.remove(matching[0])
    assert points == []


@pytest.mark.parametrize("form", ["long", "json"])
@pytest.mark.parametrize("case", sorted(CASES.glob("c*")), ids=lambda case: case.name)
def test_a_sites_definitions(case, form):
    check(case, case / "defs", sorted(case.glob(f"ads-*.{form}")))


@pytest.mark.parametrize("case", ["default-v0", "default-v99"])
def test_the_shipped_pack(case):
    check(CASES / case, "builtin:gangliad", sorted((CASES / "default-v0").glob("ads-*")))


def test_the_shipped_pack_has_each_default_even_those_that_no_recorded_ad_shows(shared):
    def facts(path):
        found = Counter()
        for definition in loaded([str(path)], verbosity=99).definitions:
            ad = {"MyType": "T", "Name": "physics.hep.ann@example.org"}
            texts = {k: e.of(ad) for k, e in definition.texts.items() if k not in ("Title", "Desc")}
            expressions = (e and e.key for e in (definition.value, definition.regex, definition.requirements))
            settings = definition.verbosity, definition.scale, definition.derivative, definition.target_types
            found[*sorted(texts.items()), *expressions, *settings] += 1
        return found

    ours = facts("builtin:gangliad")
    assert ours == facts(shared / "gangliad/default-v0/defs") and ours.total() == 137


@pytest.mark.parametrize("case", read_lines(CASES / "bad-definitions.jsonl"), ids=lambda case: case["case"])
def test_what_kills_gangliad_loads_or_is_explained(case, tmp_path):
    defs, ads = write(tmp_path / "site", case["defs"]), CASES / "c02-requirements/ads-1.long"
    if case["case"] == "bad-aggregate":  # it is COUNT, which gangliad lacks
        assert [point["value"] for point in evaluated("--defs", defs, ads)] == [3]
    elif case["case"] in ("comma", "hash-comment"):
        assert len(evaluated("--defs", defs, ads)) == 3 * case["defs"].count("[")
    else:
        result = cli("eval", "--defs", defs, ads, status=2)
        assert (
            result.stderr.startswith(f"error: {defs}:{2 if case['case'] == 'unclosed' else 1}: ") and not result.stdout
        )
