"""The kinds of value that the config holds.

The table of a source or a sink is built from these. It can't import `core.config`, which imports that table.
"""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from poolstream.core.errors import SetupError
from poolstream.core.times import parse_duration

DAY = 86400
FOREVER = -1
_SIZE = re.compile(r"(\d+) ?([kMGT]?)B")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _retention(value: Any) -> Any:
    if value == "forever":
        return FOREVER
    if type(seconds := _seconds(value)) is not int or seconds < 1:
        raise ValueError('expected a duration such as "14d", or "forever"')
    return seconds


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := _SIZE.fullmatch(value)):
        raise ValueError(f"{value!r} is not a size such as 500MB or 2GB")
    return int(match[1]) * 1000 ** " kMGT".index(match[2] or " ")


def beside_config(path: str, info: ValidationInfo) -> str:
    if "\0" in path:
        raise ValueError("a path can't hold a NUL character")
    return path if path.startswith("builtin:") else str((info.context or Path()) / os.path.expanduser(path))


def check_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.username or parts.password:
        raise ValueError("an endpoint would show its password in logs; give the credentials in their own keys")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", text):
        raise ValueError("expected a URL such as https://host:9200")
    return text


def expression_text(value: Any) -> Any:
    """A number or a boolean in TOML is an expression too."""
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
        try:
            secret = Path(self.file).read_text("utf-8-sig") if self.file else os.environ[self.env or ""]
        except KeyError:
            raise SetupError(f"the environment variable {self.env}, which should hold a secret, is not set") from None
        except (OSError, UnicodeError) as error:
            raise SetupError(
                f"can't read the secret in {self.file}: {getattr(error, 'strerror', 'not text')}"
            ) from None
        if not (secret := secret.strip("\r\n")):
            raise SetupError(f"the secret in {self.file or self.env} is empty")
        return secret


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
        path = self.ca_file
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if path := self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # never prompt
        except OSError as error:
            files = f"{path} and {self.key_file}" if path == self.cert_file and self.key_file else path
            raise SetupError(f"can't load {files} for TLS: {error.strerror or error}") from None
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


class Store(Section):
    """The keys that every sink with a server behind it has."""

    tls: Tls = Tls()
    max_reject_share: Annotated[float, Field(ge=0, le=1)] = 0.5
