"""Invented finished jobs, and an archive of them."""

import json

from tests.helpers import job, write
from tests.sinks.archive import MIDNIGHT, Shelf

HOUR = 3600


def finished(number, owner="alice", host="ep1", hours=1, cores=1, used_cores=1, end=MIDNIGHT + 12 * HOUR, **attributes):
    """A job that ran once and succeeded, with half of its 2,048 MiB."""
    seconds = hours * HOUR
    usual = {
        "Owner": owner,
        "ProcId": 0,
        "QDate": end - seconds - 60,
        "JobStartDate": end - seconds,
        "JobCurrentStartDate": end - seconds,
        "CompletionDate": end,
        "EnteredCurrentStatus": end,
        "LastRemoteHost": f"slot1_1@{host}.example.org",
        "NumShadowStarts": 1,
        "ExitCode": 0,
        "RequestCpus": cores,
        "RequestMemory": 2048,
        "MemoryProvisioned": 2048,
        "ResidentSetSize_RAW": 1024 * 1024,
        "RemoteUserCpu": used_cores * seconds,
        **dict.fromkeys(("RemoteWallClockTime", "LastRemoteWallClockTime", "CommittedTime"), seconds),
    }
    return job(number, **usual | attributes)


def history_file(folder, jobs):
    return write(folder / "history.json", json.dumps(list(jobs)))


def archive_of(folder, jobs):
    shelf = Shelf(folder)
    shelf.cli("replay", "--pool=north", "--files", history_file(folder, jobs))
    return shelf


def answer(shelf, command, *words):
    """Return the JSON, having checked that the text begins with its verdict and fits the width."""
    found = json.loads(shelf.cli(command, *words, "--format=json").stdout)
    text = shelf.cli(command, *words).stdout
    assert max(map(len, text.splitlines())) <= 100 and "\x1b" not in text
    assert text.split()[:3] == found["verdict"].split()[:3]
    return found
