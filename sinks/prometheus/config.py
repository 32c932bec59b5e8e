"""The table [sinks.prometheus]."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from poolstream.core.config_values import Seconds, Section


def _port_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _check_address(address: str) -> str:
    from poolstream.core.health import host_and_port  # its module is slow to load, and most configs don't need it

    try:
        host_and_port(address)
    except ValueError as error:
        raise ValueError(f"expected [HOST:]PORT, but {error}") from None
    return address


class Prometheus(Section):
    listen: Annotated[str, BeforeValidator(_port_as_text), AfterValidator(_check_address)] = "127.0.0.1:9464"
    stale_after: Seconds | None = None  # by each source's interval
