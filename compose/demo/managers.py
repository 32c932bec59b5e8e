"""An invented CCTools catalog: two managers at work, one whose tasks fit no worker, and a factory."""

from compose.demo.pools import wave
from poolstream.core.ads import Ad

_MICROSECONDS = 10**6


def _manager(record_type: str, project: str, owner: str, port: int, time: int, fits: bool = True) -> Ad:
    """It starts anew each midnight."""
    age = time % 86400
    workers = 4 + int(8 * wave(time, 4000, port))
    able = workers if fits else 0
    running = able * 4
    done = age // 3 if fits else 0
    tasks = {"tasks_waiting": 20 + int(200 * wave(time, 9000, port)), "tasks_running": running, "tasks_done": done}
    tasks |= {"tasks_on_workers": running, "tasks_failed": done // 40, "workers_able": able}
    asked = {"cores": 1, "memory": 2000 if fits else 64000, "disk": 1000, "gpus": 0}
    category = {"category": "process", "first_allocation": asked, "max_seen": asked | {"memory": 1400}}
    busy = {"send": 0.1, "receive": 0.15, "internal": 0.05, "application": 0.1, "polling": 0.6}
    return {
        "type": record_type, "project": project, "owner": owner, "name": "ap1.example.org", "port": port,
        "address": "192.0.2.1", "version": "7.16.4", "starttime": time - age, "lastheardfrom": time, **tasks,
        "tasks_with_results": 0, "tasks_submitted": done + running, "tasks_dispatched": done + running,
        "workers": workers, "workers_init": 0, "workers_busy": able, "workers_idle": workers - able,
        "workers_joined": 12 + age // 300, "workers_removed": age // 300, "workers_idled_out": age // 900,
        "cores_total": workers * 4, "cores_inuse": running, "capacity_cores": 400,
        "bytes_sent": done * 5 * 10**6, "bytes_received": done * 10**6, "categories": [category | tasks],
        **{f"time_{activity}": int(age * share * _MICROSECONDS) for activity, share in busy.items()},
    }  # fmt: skip


def records(time: int) -> list[Ad]:
    first = _manager("wq_master", "lobster", "alice", 9123, time)
    factory = {name: first[name] for name in ("name", "address", "owner", "lastheardfrom")} | {"port": -1}
    factory |= {"type": "wq_factory", "project_regex": "lobster", "workers_needed": 12}
    return [
        first,
        _manager("vine_manager", "skim", "bob", 9124, time),
        _manager("vine_manager", "too-large", "carol", 9125, time, fits=False),
        factory | {"workers_submitted": first["workers"], "workers_to_connect": 0},
    ]
