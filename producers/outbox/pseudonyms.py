"""Replace users' names by keyed pseudonyms, before a poll goes anywhere."""

import hmac
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from threading import Event
from typing import Any

import msgspec

from poolstream.core import ads, raw
from poolstream.core.ads.types import ACCOUNTING, SUBMITTER, TRANSFER
from poolstream.core.kafka import records
from poolstream.core.raw import Chunk
from poolstream.producers.poll import Poll, Source, join_instalments

# Each holds a user's name, perhaps with @domain.
_USERS = ("Owner", "User", "OsUser", "AcctGroupUser", "RemoteOwner", "RemoteUser", "PreemptingOwner", "PreemptingUser")
# Each holds group.user, where the group may have dots of its own.
_GROUPED = ("AccountingGroup", "PreemptingAccountingGroup")
NAME_ATTRIBUTES = (*_USERS, *_GROUPED, "AcctGroup", "RemoteGroup")
# These identify a person in some other way, and are replaced whole.
_PERSONAL = re.compile(r"x509userproxy(subject|email|fqan)|authtokensubject|notifyuser", re.IGNORECASE)
# What an ad is, which a user who is called "Idle" must not change.
_STRUCTURAL = frozenset({"mytype", "state", "activity", "slottype", "type"})
_OF_A_PLAN = ("user", "label", "submit_hostname", "submit_dir", "dag_file_name")
_WORD = re.compile(r"[\w.$-]+")
_STRING_LITERAL = re.compile(r'"(?:[^"\\]|\\.)*"')
_PER_USER_ATTRIBUTE = re.compile(r"Owner_(.+)_(?:Recent)?(?:FileTransfer|TransferQueue)\w*", re.IGNORECASE)


def _text(ad: ads.Ad, name: str) -> str:
    value = ads.lookup(ad, name)
    if type(value) is not str or value.startswith(ads.EXPRESSION):
        return ""
    return value.partition("@")[0]


def _without_group(full_name: str, group: str) -> str:
    """Return the user of group.user. If the group is not known, the user is taken to have no dot."""
    if group == "<none>" or (group and full_name.startswith(f"{group}.")):
        return full_name.removeprefix(f"{group}.")
    return full_name.rpartition(".")[2]


def _names_in(ad: ads.Ad) -> Iterator[str]:
    """Yield the users' names that an ad has. Some may be empty."""
    for attribute in _USERS:
        yield _text(ad, attribute)
    for attribute in ad:
        if match := _PER_USER_ATTRIBUTE.fullmatch(attribute):
            yield match[1]
    if ads.type_of(ad).lower() in (SUBMITTER.key, ACCOUNTING.key):
        if ads.lookup(ad, "IsAccountingGroup") is not True:
            yield _without_group(_text(ad, "Name"), _text(ad, "AccountingGroup"))
        return
    group = _text(ad, "AcctGroup") or _text(ad, "RemoteGroup")
    for attribute in _GROUPED:
        full_name = _text(ad, attribute)
        if "." in full_name and full_name != group:
            yield _without_group(full_name, group)


def _ads_of(chunk: Chunk) -> list[ads.Ad]:
    return list(ads.from_json(records.decompress(chunk.body)))


class Pseudonyms:
    """One for each pool. It remembers the names that it has met, in any of the pool's sources."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._lock = threading.Lock()
        self._names: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self._in_word = lru_cache(maxsize=100_000)(self._replace_in_word)

    def of(self, name: str) -> str:
        return "u" + hmac.digest(self._key, name.encode(), "sha256").hex()[:12]

    def _learn(self, names: set[str]) -> None:
        if not names <= self._names:
            self._names |= names
            longest_first = sorted(self._names, key=lambda name: (-len(name), name))
            any_name = "|".join(map(re.escape, longest_first))
            self._pattern = re.compile(rf"(?<![^\W_])(?:{any_name})(?![^\W_])")  # with no letter or digit beside it
            self._in_word.cache_clear()

    def _replace_in_word(self, word: str) -> str:
        return self._pattern.sub(lambda match: self.of(match[0]), word) if self._pattern else word

    def _in_text(self, text: str) -> str:
        """Words repeat from ad to ad, and a pattern of thousands of names is slow, so each word is looked at once."""
        if (whole := text.partition("@")[0]) in self._names:
            return self.of(whole) + self._in_text(text[len(whole) :])
        return _WORD.sub(lambda word: self._in_word(word[0]), text)

    def _hidden(self, value: Any) -> Any:
        if type(value) is dict:
            return {self._key_of(name): self._attribute(name, item) for name, item in value.items()}
        if type(value) is list:
            return [self._hidden(item) for item in value]
        if type(value) is not str:
            return value
        if value.startswith(ads.EXPRESSION):
            return _STRING_LITERAL.sub(lambda literal: self._in_text(literal[0]), value)
        return self._in_text(value)

    def _key_of(self, name: str) -> str:
        return self._in_word(name) if "_" in name else name

    def _attribute(self, name: str, value: Any) -> Any:
        if _PERSONAL.fullmatch(name) and value is not None:
            return self.of(str(value))
        return value if name.lower() in _STRUCTURAL else self._hidden(value)

    def _in_plans(self, chunk: Chunk) -> Chunk:
        """Jobs' names stay: they tie a workflow's events together, and must not change as more users become known."""
        events = msgspec.json.decode(records.decompress(chunk.body))
        with self._lock:
            for plan in events:
                plan.pop("reason", None)  # a hold's, whose paths may name any user
                if plan["event"] != "planned":
                    continue
                user = plan.get("user", "").partition("@")[0]
                if user:
                    self._learn({user})
                plan |= {name: self._in_text(plan[name]) for name in _OF_A_PLAN if name in plan}
        return replace(chunk, body=records.compress(msgspec.json.encode(events)))

    def _in_gap(self, gap: raw.Gap) -> raw.Gap:
        return msgspec.structs.replace(gap, schedd=self._in_text(gap.schedd))

    def _in_ads(self, chunk: Chunk) -> Any:
        found = _ads_of(chunk)
        if chunk.ad_type == TRANSFER.name:
            for transfer in found:
                if not _text(transfer, "Owner"):  # its attempt is unknown, and so is the name to look for
                    transfer.pop("TransferUrl", None)
                    transfer.pop("TransferError", None)
        return self._hidden(found)

    def hide(self, poll: Poll) -> Poll:
        """All of the poll is read for names first, since a negotiator's ad can come before its submitters'."""
        if poll.link:
            return replace(poll, chunks=list(map(self._in_plans, poll.chunks)))
        with self._lock:
            names: set[str] = set()
            for chunk in poll.chunks:
                for ad in _ads_of(chunk):
                    names.update(_names_in(ad))
            self._learn(names - {""})
            chunks = []
            for chunk in poll.chunks:
                # A pseudonym may be longer than its name, so the ads may need more chunks than before.
                for hidden_chunk in raw.chunks(chunk.ad_type, chunk.projection, self._in_ads(chunk)):
                    trimmed = chunk.trimmed + hidden_chunk.trimmed
                    chunks.append(replace(hidden_chunk, metrics_only=chunk.metrics_only, trimmed=trimmed))
            summary = poll.summary  # a personal schedd is named after its user
            hidden = msgspec.structs.replace(
                summary,
                answered=tuple(map(self._in_text, summary.answered)),
                unanswered=tuple(map(self._in_text, summary.unanswered)),
                without_epochs=tuple(map(self._in_text, summary.without_epochs)),
                gaps=tuple(map(self._in_gap, summary.gaps)),
                epoch_gaps=tuple(map(self._in_gap, summary.epoch_gaps)),
            )
        return replace(poll, chunks=chunks, summary=hidden)


class Pseudonymous:
    """A source whose polls hold no user's name."""

    def __init__(self, source: Source, pseudonyms: Pseudonyms) -> None:
        self.inner = source
        self._pseudonyms = pseudonyms
        self.pool = source.pool
        self.name = source.name
        self.endless = source.endless
        self.perishable = source.perishable

    def problem(self) -> str | None:
        return self.inner.problem()

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        polls = self.inner.polls(stopping, once)
        return (self._pseudonyms.hide(join_instalments(poll, polls)) for poll in polls)
