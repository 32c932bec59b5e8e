"""Ask a pool's collector and schedds for what an answer needs. Each query runs in a process that can be killed."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from poolstream.core import ads, raw
from poolstream.core.ads import Ad
from poolstream.core.config import Pool, Schedds
from poolstream.core.errors import Failure
from poolstream.core.kafka import records
from poolstream.producers.htcondor.bindings import Query, Schedd, answer_queries, locate_schedds, query_queue
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.sifting import Listed, Sifter, describe_skipped, is_one_of, quoted
from poolstream.producers.poll import matches_any
from poolstream.views.jobs.naming import is_schedd
from poolstream.views.jobs.why.answer import Reading
from poolstream.views.jobs.why.attributes import listed, number_of, text_of
from poolstream.views.jobs.why.evidence import CENTRAL_TYPES, JobKind, redaction_notes
from poolstream.views.jobs.why.jobs import (
    BRIEF_ATTRIBUTES,
    HELD,
    IDLE,
    Question,
    alike_jobs,
    autocluster_of,
    refused_by_autocluster,
    schedd_of,
)

_SHORTEST_TIMEOUT = 60  # a poll's may be far less, and a poll asks for less
_MOST_KINDS = 1000  # of jobs, whose whole ads are fetched
_SAMPLE = 200  # slots whose whole ads are fetched, to learn the attributes' names
_IS_SLOT = 'MyType == "Machine"'


def _ads_in(chunks: list[raw.Chunk]) -> list[Ad]:
    return [ad for chunk in chunks for ad in raw.ads_in(records.decompress(chunk.body))]


def _one_of(attribute: str, texts: list[str]) -> str:
    return f"member({attribute}, {{{', '.join(map(quoted, texts))}}})"


def _constraint(question: Question) -> str:
    """It may let more jobs through than the question is about."""
    if question.name:
        of_proc = "" if question.name.proc is None else f" && ProcId == {question.name.proc}"
        return f"ClusterId == {question.name.cluster}{of_proc}"
    terms = [f"(JobStatus == {IDLE} || JobStatus == {HELD})"]
    if question.user:
        user = quoted(question.user)
        terms.append(f"(Owner == {user} || User == {user} || AcctGroupUser == {user})")
    if question.group:
        terms.append("(AcctGroup =!= undefined || AccountingGroup =!= undefined)")
    return " && ".join(terms)


class LivePool:
    """A pool as it is now."""

    def __init__(self, pool: str, settings: Pool) -> None:
        self.pool = pool
        self.time = self.asked_about = int(time.time())
        self.readings = [Reading(pool, "the live collector and schedds", self.time)]
        self.unknowns = redaction_notes(settings.redact)
        self._settings = settings.model_copy(update={"timeout": max(settings.timeout or 0, _SHORTEST_TIMEOUT)})
        self._collectors = Collectors(pool, self._settings)
        self._poller = ScheddPoller(pool, self._settings, settings.schedds or Schedds(), self._collectors)
        self._schedds: dict[str, Schedd] = {}
        self._slot_names: list[str] = []
        self._central: list[Ad] | None = None

    def _from_collector(self, query: Query) -> list[Ad]:
        _, [answer] = self._collectors.ask(self.time, answer_queries, [query], self._settings.redact)
        if answer.skipped:
            names = listed([ad.name for ad in answer.skipped])
            self.unknowns.append(f"Anything of {names}, which HTCondor's library can't read. They are not counted.")
        return _ads_in(answer.chunks)

    def _from_schedd(self, name: str, constraint: str, attributes: frozenset[str] | None) -> list[Ad]:
        return _ads_in(
            self._poller.query(query_queue, self._schedds[name], constraint, attributes, self._settings.redact)
        )

    def _locate(self, typed: str | None) -> None:
        _, found = self._collectors.ask(self.time, locate_schedds)
        wanted = self._poller.settings
        allowed = [
            schedd
            for schedd in found
            if matches_any(schedd.name, wanted.include) and not matches_any(schedd.name, wanted.exclude)
        ]
        self._schedds = {schedd.name: schedd for schedd in allowed if not typed or is_schedd(typed, schedd.name)}
        if not allowed:
            self.unknowns.append(f"The jobs of {self.pool}: its collector lists no schedd that may be asked.")
        elif not self._schedds:
            names = listed(sorted(schedd.name for schedd in allowed))
            self.unknowns.append(f"The jobs of {typed}: the schedds of {self.pool} are {names}.")

    def jobs(self, question: Question) -> list[Ad]:
        self._locate(question.name.schedd if question.name else question.schedd)
        found = []
        with ThreadPoolExecutor(self._poller.settings.concurrency) as threads:
            asked = {
                name: threads.submit(self._from_schedd, name, _constraint(question), BRIEF_ATTRIBUTES)
                for name in sorted(self._schedds)
            }
        failures = []
        for name, answer in asked.items():
            try:
                found += answer.result()
            except Failure as failure:
                failures.append(f"the schedd {name}: {failure}")
        if failures and len(failures) == len(asked):
            raise Failure("; ".join(failures))
        self.unknowns += [f"The jobs of {failure}." for failure in failures]
        return found

    def _whole_ads(self, schedd: str, jobs: list[Ad]) -> dict[str, Ad]:
        """Return them by GlobalJobId. One that can't be read must not spoil the others."""

        def fetch(some: Sequence[Listed]) -> list[Ad]:
            return self._from_schedd(schedd, is_one_of(some, "GlobalJobId"), None)

        def check(some: Sequence[Listed]) -> None:
            self._from_schedd(schedd, is_one_of(some, "GlobalJobId"), frozenset({"GlobalJobId"}))

        names = [Listed(text_of(job, "Owner"), text_of(job, "GlobalJobId")) for job in jobs]
        sifted = Sifter(fetch, check).run(names, most_at_once=len(names))
        if sifted.skipped:
            self.unknowns.append(f"Whole ads that were {describe_skipped(sifted.skipped)}.")
        return {text_of(job, "GlobalJobId"): job for answer in sifted.answers for job in answer}

    def _refused_like(self, schedd: str, jobs: list[Ad]) -> list[Ad]:
        numbers = ", ".join(str(number_of(job, "AutoClusterId")) for job in jobs if autocluster_of(job))
        constraint = f"LastRejMatchTime > 0 && member(AutoClusterId, {{{numbers}}})"
        return self._from_schedd(schedd, constraint, BRIEF_ATTRIBUTES) if numbers else []

    def kinds(self, jobs: list[Ad]) -> list[JobKind]:
        groups = alike_jobs(jobs)
        if len(groups) > _MOST_KINDS:
            self.unknowns.append(f"All but the {_MOST_KINDS:,} largest kinds of job. Ask about a cluster or a job.")
        firsts_by_schedd: dict[str, list[Ad]] = {}
        for group in groups[:_MOST_KINDS]:
            firsts_by_schedd.setdefault(schedd_of(group[0]), []).append(group[0])
        whole_ads: dict[str, Ad] = {}
        refused = []
        for schedd, firsts in firsts_by_schedd.items():
            try:
                whole_ads |= self._whole_ads(schedd, firsts)
                refused += self._refused_like(schedd, firsts)
            except Failure as failure:
                self.unknowns.append(f"The whole ads of the jobs of {schedd}: {failure}.")

        peers = refused_by_autocluster(refused)
        kinds = []
        for group in groups:
            whole = whole_ads.get(text_of(group[0], "GlobalJobId"))
            # It may have started since the first query, and it must still stand for the others.
            whole = whole and ads.from_pairs([*whole.items(), *group[0].items()])
            kinds.append(JobKind(group, whole, peers.get(autocluster_of(group[0]), [])))
        return kinds

    def slots(self, attributes: frozenset[str] | None) -> list[Ad]:
        slots = self._from_collector(Query("Startd", _IS_SLOT, attributes))
        self._slot_names = sorted(text_of(slot, "Name") for slot in slots)
        return slots

    def slot_attributes(self) -> set[str]:
        sample = self._slot_names[:: len(self._slot_names) // _SAMPLE + 1]
        return set().union(*self._from_collector(Query("Startd", _one_of("Name", sample), None)))

    def central_ads(self, ad_type: str) -> list[Ad]:
        if self._central is None:
            self._central = self._from_collector(Query("Any", _one_of("MyType", list(CENTRAL_TYPES)), None))
        return [ad for ad in self._central if ads.type_of(ad) == ad_type]

    def how_to_get(self, ad_type: str) -> str:
        if ad_type == "Accounting":
            return "The negotiator sends them after each cycle, if NEGOTIATOR_ADVERTISE_ACCOUNTING is true."
        return "The collector did not have it."
