"""The managers of an overview, from their catalogs' points."""

from collections import defaultdict
from collections.abc import Iterator

from poolstream.views.site.model import Manager, Number
from poolstream.views.site.point_book import Frame, SourceAtTime

_TASK_STATES = ("waiting", "running", "done", "failed")
# Each resource's unit, and how many of its points' units make one.
_RESOURCES = {
    "cores": ("cores", 1),
    "memory": ("MB of memory", 2**20),
    "disk": ("MB of disk", 2**20),
    "gpus": ("GPUs", 1),
}
_ASKED = ("first_allocation", "max_allocation", "maximum")


def _largest_worker(frame: Frame, endpoint: str, resource: str) -> tuple[str, Number | None]:
    """TaskVine does not report its largest worker. None can be larger than all of them together."""
    sizes = frame.by(f"cctools.manager.{resource}", "measure")
    if ("largest_worker", endpoint) in sizes:
        return "the largest worker has", sizes["largest_worker", endpoint]
    is_alone = frame.by("cctools.manager.workers_connected").get(("", endpoint)) == 1
    return "the only worker has" if is_alone else "all workers together have", sizes.get(("total", endpoint))


def _misfit(frame: Frame, endpoint: str, category: str) -> str:
    """Say what a category asks for that the largest worker does not have."""
    requests = []
    shortfalls = []
    for resource, (unit, size) in _RESOURCES.items():
        asked: Number = 0
        for machine, labels, value in frame.rows(f"cctools.category.{resource}"):
            if (machine, labels.get("category")) == (endpoint, category) and labels.get("measure") in _ASKED:
                asked = max(asked, value)
        if not asked:
            continue
        requests.append(f"{asked / size:,.0f} {unit}")
        whose, largest = _largest_worker(frame, endpoint, resource)
        if largest is not None and asked > largest:
            shortfalls.append(f"{requests[-1]}, and {whose} {largest / size:,.0f}")
    if shortfalls:
        return f"category {category} asks for {'; and for '.join(shortfalls)}"
    return f"category {category} asks for {', '.join(requests) or 'something'} that no one worker has"


def _managers_of(catalog: SourceAtTime, frame: Frame) -> Iterator[Manager]:
    tasks = frame.by("cctools.manager.tasks", "state")
    tasks |= frame.by("cctools.manager.task_events", "event")
    workers = frame.by("cctools.manager.workers_connected")
    cores = frame.by("cctools.manager.cores", "measure")
    systems = {endpoint: system for system, endpoint in frame.by("cctools.manager.system", "system")}
    troubles = defaultdict(set)
    misfits = defaultdict(list)
    for metric in ("cctools.manager.diagnosis", "cctools.category.diagnosis"):
        for endpoint, labels, holds in frame.rows(metric):
            if holds:
                troubles[endpoint].add(labels.get("diagnosis", ""))
            if holds and "category" in labels:
                misfits[endpoint].append(_misfit(frame, endpoint, labels["category"]))
    for endpoint, labels, up in frame.rows("cctools.manager.up"):
        yield Manager(
            project=labels.get("project", ""),
            owner=labels.get("owner", ""),
            endpoint=endpoint,
            pool=catalog.status.pool,
            stale=catalog.stale,
            troubles=sorted(troubles[endpoint]) if up else ["silent"],
            tasks={state: catalog.figure(tasks.get((state, endpoint))) for state in _TASK_STATES},
            workers=catalog.figure(workers.get(("", endpoint))),
            cores=catalog.figure(cores.get(("total", endpoint))),
            cores_in_use=catalog.figure(cores.get(("in_use", endpoint))),
            system=systems.get(endpoint),
            misfits=sorted(misfits[endpoint]),
        )


def _manager_order(manager: Manager) -> tuple[bool, Number, str, str]:
    """Those in trouble come first, and then the busiest."""
    running = manager.tasks["running"].value or 0
    return not manager.troubles, -running, manager.project, manager.endpoint


def managers_in(catalogs: list[SourceAtTime]) -> list[Manager]:
    """List the managers. One that is in the catalogs of two pools counts once."""
    found: list[Manager] = []
    for catalog in catalogs:
        if catalog.frame:
            found.extend(_managers_of(catalog, catalog.frame))
    best_last = sorted(found, key=lambda manager: (not manager.stale, "silent" not in manager.troubles))
    by_endpoint = {manager.endpoint: manager for manager in best_last}
    return sorted(by_endpoint.values(), key=_manager_order)
