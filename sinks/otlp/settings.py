"""The OTLP sink's settings: the config first, then the standard environment variables, then their defaults."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from poolstream.core.config_values import Tls, check_url
from poolstream.core.errors import SetupError
from poolstream.sinks.otlp.config import Otlp

_PREFIX = "OTEL_EXPORTER_OTLP_"
_PATH = "/v1/metrics"


@dataclass(frozen=True)
class ExportSettings:
    protocol: str
    url: str
    gzip: bool
    timeout: float
    tls: Tls
    headers: dict[str, str] = field(repr=False)


class _Variables:
    """The OTEL_EXPORTER_OTLP_* variables. One that is for metrics wins over the general one."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def name(self, setting: str) -> str:
        specific = f"{_PREFIX}METRICS_{setting}"
        return specific if self._environment.get(specific, "").strip() else _PREFIX + setting

    def get(self, setting: str) -> str:
        return self._environment.get(self.name(setting), "").strip()

    def choice(self, setting: str, *valid: str) -> str:
        chosen = self.get(setting).lower() or valid[0]
        if chosen not in valid:
            raise SetupError(f"{self.name(setting)} is {chosen!r}; it must be {' or '.join(valid)}")
        return chosen


def _url(config: Otlp, protocol: str, variables: _Variables) -> str:
    url = config.endpoint
    if url is None:
        default_port = 4317 if protocol == "grpc" else 4318
        url = variables.get("ENDPOINT") or f"http://localhost:{default_port}"
        if protocol == "grpc" and "://" not in url:
            is_insecure = variables.choice("INSECURE", "false", "true") == "true"
            url = f"http://{url}" if is_insecure else f"https://{url}"
        try:
            check_url(url)
        except ValueError as error:
            raise SetupError(f"{variables.name('ENDPOINT')}: {error}") from None
        if "METRICS" in variables.name("ENDPOINT"):
            return url
    parts = urlsplit(url)
    if protocol == "grpc" or parts.path.endswith(_PATH):
        return url
    return parts._replace(path=parts.path.rstrip("/") + _PATH).geturl()


def _headers(config: Otlp, variables: _Variables) -> dict[str, str]:
    """No message here shows a value, nor a malformed entry, since either may be a secret."""
    given = {}
    for entry in variables.get("HEADERS").split(","):
        if not entry.strip():
            continue
        name, equals, value = entry.partition("=")
        if not equals:
            raise SetupError(f"{variables.name('HEADERS')} must be name=value pairs, parted by commas")
        given[name.strip()] = unquote(value.strip())
    given |= config.headers
    given |= {name: secret.read() for name, secret in config.secret_headers.items()}
    for name, value in given.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise SetupError("the name of an OTLP header may hold only letters, digits, '.', '_' and '-'")
        if not re.fullmatch(r"[ -~]*", value):
            raise SetupError(f"the value of the OTLP header {name} holds a line break or is not ASCII")
    return {name.lower(): value.strip() for name, value in given.items()}


def _timeout(config: Otlp, variables: _Variables) -> float:
    if config.timeout:
        return config.timeout
    milliseconds = variables.get("TIMEOUT") or "30000"
    if not re.fullmatch(r"[0-9]{1,9}", milliseconds):
        raise SetupError(f"{variables.name('TIMEOUT')} is {milliseconds!r}; it must be a number of milliseconds")
    if int(milliseconds) == 0:  # the standard's way to say that there is no limit
        return 3600
    return int(milliseconds) / 1000


def resolve(config: Otlp, environment: Mapping[str, str]) -> ExportSettings:
    variables = _Variables(environment)
    protocol = config.protocol or variables.choice("PROTOCOL", "http/protobuf", "grpc")
    timeout = _timeout(config, variables)
    files = {"ca_file": "CERTIFICATE", "cert_file": "CLIENT_CERTIFICATE", "key_file": "CLIENT_KEY"}
    paths = {key: getattr(config.tls, key) or variables.get(setting) or None for key, setting in files.items()}
    if protocol == "grpc" and not config.tls.verify:
        raise SetupError("sinks.otlp.tls.verify: gRPC always verifies; give the server's CA as ca_file")
    return ExportSettings(
        protocol=protocol,
        url=_url(config, protocol, variables),
        gzip=(config.compression or variables.choice("COMPRESSION", "gzip", "none")) == "gzip",
        timeout=timeout,
        tls=config.tls.model_copy(update=paths),
        headers=_headers(config, variables),
    )
