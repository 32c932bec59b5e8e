"""Find out why a daemon did not answer. The bindings say the same for a closed port and a missing token."""

import socket
from urllib.parse import urlsplit

from poolstream.producers.htcondor.bindings import host_requires_authentication

_CONDOR_PORT = 9618


def _advice(has_token: bool) -> str:
    if has_token:
        return "is the token valid for READ there?"
    if not host_requires_authentication():
        return "if it requires authentication, set `token`"
    # The bindings refuse the FS challenge of older daemons, which the host's own tools accept.
    return (
        "this host's HTCondor config requires authentication, which can fail where condor_status succeeds. "
        "If the pool lets anyone read, put CONDOR_CONFIG=/dev/null in the environment; or give a token "
        "(`token` in a config, else --token-file)"
    )


def diagnose(address: str, has_token: bool, reported: str) -> str:
    """`address` is host[:port][?parameters], bare or in <>. This looks up a name, and so can block."""
    try:
        parts = urlsplit(f"//{address.strip('<>')}")
        host = parts.hostname or ""
        port = parts.port or _CONDOR_PORT
    except ValueError:
        return "the address is not host[:port]"
    try:
        socket.create_connection((host, port), timeout=2).close()
    except (socket.gaierror, UnicodeError):
        return f"the name {host} does not resolve"
    except ConnectionRefusedError:
        return f"nothing listens on port {port}"
    except TimeoutError:
        return f"port {port} does not answer; the host is down or a firewall is in the way"
    except OSError as error:
        return f"can't connect: {error.strerror}"
    if not reported.startswith("Failed communication"):
        return f"it accepts connections, but: {reported}"
    return f"it accepts connections but refused the query; {_advice(has_token)}"
