"""The usage and the waste of a pool's, a group's or a user's finished jobs. Pages fetch these once they are shown."""

from typing import Literal

from poolstream.core.usage import NAMED_GROUPINGS, UsageRequest
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.usage import ArchiveUsage
from poolstream.views.jobs.waste.sums import archived_waste
from poolstream.views.jobs.waste.text import advice_of
from poolstream.views.site.pool import NO_GROUP
from poolstream.views.web.model import Usage, UsagePage, WastePage
from poolstream.views.web.visit import Visit

_MOST_ROWS = 1000


def _condition(pool: str | None, group: str | None, user: str | None) -> str:
    conditions = ["true"]
    if pool is not None:
        conditions.append(f"pool = {literal(pool)}")
    if group == NO_GROUP:
        conditions.append('"group" IS NULL')
    elif group is not None:
        conditions.append(f'lower("group") = {literal(group.lower())}')
    if user is not None:
        conditions.append(f"Owner = {literal(user)}")
    return " AND ".join(conditions)


def usage_page(
    visit: Visit,
    by: Literal["user", "group"] = "user",
    pool: str | None = None,
    group: str | None = None,
    user: str | None = None,
) -> UsagePage:
    request = UsageRequest((visit.window.start, visit.window.end + 1), (NAMED_GROUPINGS[by],), ())
    reader = ArchiveUsage(visit.archive, visit.site.maker.lists, _condition(pool, group, user))
    rows = []
    for row in reader.rows(request):
        sums = row.sums
        name = None if row.key[0] is None else str(row.key[0])
        rows.append(
            Usage(name, sums.jobs, sums.core_hours, sums.evicted_core_hours, sums.gpu_hours, sums.cpu_efficiency)
        )
    rows.sort(key=lambda row: (-(row.core_hours or 0), row.name or ""))
    return UsagePage(visit.page("usage", "Usage"), rows)


def waste_page(
    visit: Visit,
    by: Literal["user", "group", "batch"] = "user",
    pool: str | None = None,
    group: str | None = None,
    user: str | None = None,
) -> WastePage:
    window = visit.window
    waste = archived_waste(visit.records, [by], window.start, window.end + 1, _condition(pool, group, user))
    del waste.rows[_MOST_ROWS:]
    return WastePage(visit.page("waste", "Waste"), waste, list(map(advice_of, waste.rows)))
