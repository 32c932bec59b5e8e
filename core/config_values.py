"""The kinds of value that the config holds.

The table of a source or a sink is built from these. It can't import `core.config`, which imports that table.
"""

import json
import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from poolstream.core.errors import SetupError
from poolstream.core.text import decode
from poolstream.core.times import parse_duration

DAY = 86400
FOREVER = -1
_SIZE = re.compile(r"(\d+) ?([kMGT]?)B")
_BYTES_BY_PREFIX = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _retention(value: Any) -> Any:
    if value == "forever":
        return FOREVER
    seconds = _seconds(value)
    if type(seconds) is not int or seconds < 1:
        raise ValueError('expected a duration such as "14d", or "forever"')
    return seconds


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = _SIZE.fullmatch(value)
    if match is None:
        raise ValueError(f"{value!r} is not a size such as 500MB or 2GB")
    return int(match[1]) * _BYTES_BY_PREFIX[match[2]]


def beside_config(path: str, info: ValidationInfo) -> str:
    """Resolve a path from the config's folder, which is the validation's context."""
    if "\0" in path:
        raise ValueError("a path can't hold a NUL character")
    if path.startswith("builtin:"):
        return path
    folder = info.context or Path()
    return str(folder / os.path.expanduser(path))


def check_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.username or parts.password:
        raise ValueError("an endpoint would show its password in logs; give the credentials in their own keys")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", text):
        raise ValueError("expected a URL such as https://host:9200")
    return text


def expression_text(value: Any) -> Any:
    """A number, a boolean or a list of strings in TOML is an expression too."""
    if type(value) is list and all(type(item) is str for item in value):
        return "{" + ", ".join(json.dumps(item, ensure_ascii=False) for item in value) + "}"
    return str(value) if type(value) in (int, float, bool) else value


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} must be {rule}")
        return text

    return AfterValidator(check)


Seconds = Annotated[int, BeforeValidator(_seconds), Field(ge=1, le=10**9)]
Retention = Annotated[int, BeforeValidator(_retention)]
Size = Annotated[int, BeforeValidator(_bytes), Field(ge=1)]
LocalPath = Annotated[str, Field(min_length=1), AfterValidator(beside_config)]
Url = Annotated[str, AfterValidator(check_url)]
Word = Annotated[str, _matching(r"[A-Za-z0-9][\w.-]{0,99}", "at most 100 letters, digits, '.', '_' or '-'")]
LowerWord = Annotated[str, _matching(r"[a-z0-9][a-z0-9_.-]{0,99}", "lower-case letters, digits, '.', '_' or '-'")]
DaemonName = Annotated[str, _matching(r"\w[\w.@-]{0,199}", "a schedd's name")]
Identifier = Annotated[str, _matching(r"[A-Za-z_]\w*", "a name of letters, digits and '_'")]
# HTCondor and Kafka both write a list of hosts as one string, so that form is taken too.
Hosts = Annotated[
    list[Annotated[str, _matching(r"[^\s,]+", "one address, such as host:port")]],
    BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value),
]


class Secret(Section):
    """Where a secret is. Only the role that needs it reads it."""

    env: str | None = None
    file: LocalPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _never_inline(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) != 1:
            raise ValueError('a secret stays out of the config: write { env = "NAME" } or { file = "PATH" }')
        return given

    def read(self) -> str:
        """Raise SetupError if the secret is missing, empty or not text."""
        text = self._read_file(self.file) if self.file else os.environ.get(self.env or "")
        if text is None:
            raise SetupError(f"the environment variable {self.env}, which should hold a secret, is not set")
        secret = text.strip("\r\n")
        if not secret:
            raise SetupError(f"the secret in {self.file or self.env} is empty")
        return secret

    @staticmethod
    def _read_file(path: str) -> str:
        try:
            text = decode(Path(path).read_bytes())
        except OSError as error:
            raise SetupError(f"can't read the secret in {path}: {error.strerror}") from None
        if "\N{REPLACEMENT CHARACTER}" in text:  # a secret with a byte replaced would be another secret
            raise SetupError(f"can't read the secret in {path}: not text")
        return text


class Tls(Section):
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    verify: bool = True

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    def context(self) -> ssl.SSLContext:
        """Raise SetupError, with the names of the files, if they can't be loaded."""
        files = self.ca_file
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                files = f"{self.cert_file} and {self.key_file}" if self.key_file else self.cert_file
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # never prompt
        except OSError as error:
            raise SetupError(f"can't load {files} for TLS: {error.strerror or error}") from None
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


class Store(Section):
    """The keys that every sink with a server behind it has."""

    tls: Tls = Tls()
    max_reject_share: Annotated[float, Field(ge=0, le=1)] = 0.5
