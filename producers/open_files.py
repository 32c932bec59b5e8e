"""Fit a producer into its limit on open files, which is 1,024 on most hosts."""

import resource

from poolstream.core.errors import SetupError

_OF_THE_PROCESS = 160  # Python's own, the Kafka clients' and the spool files that are being read or written
_OF_A_POOL = 1  # its lock
_OF_A_QUERY = 3  # the pipes to a child process
_OF_A_TAILED_FILE = 2  # the current history file, and a rotated one
# Some hosts allow a billion, and libraries that close every file in a child would take minutes over that.
_MOST = 65536


def raise_limit() -> int:
    """Raise the soft limit as far as the hard one allows, and return it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= _MOST:
        return _MOST
    wanted = _MOST if hard == resource.RLIM_INFINITY else min(hard, _MOST)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted


def queries_that_fit(limit: int, pools: int, tailed_files: int) -> int:
    """Return how many queries can run at once. Refuse a limit under which pools would have to take turns."""
    reserved = _OF_THE_PROCESS + pools * _OF_A_POOL + tailed_files * _OF_A_TAILED_FILE
    needed = reserved + pools * _OF_A_QUERY
    if limit < needed:
        raise SetupError(
            f"polling these pools takes at least {needed} open files, and the hard limit is {limit}; "
            "raise it (`ulimit -Hn`, or LimitNOFILE in a systemd unit), or give this process fewer pools with --pool"
        )
    return (limit - reserved) // _OF_A_QUERY
