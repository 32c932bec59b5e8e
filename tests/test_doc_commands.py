"""Each command in the manual parses, and those that can are run in the quick start's deployment."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from poolstream.cli import logs
from poolstream.core.config.loading import load_config
from poolstream.core.kafka.clients import Publisher
from poolstream.core.kafka.records import Record
from tests.cli.test_program import leaves
from tests.doc_commands import Step, fault, invocations, parsed, steps
from tests.helpers import DATA, PROGRAM, RECORDINGS, ROOT, cli, write
from tests.services import fetch
from tests.services.process import Process, answers, free_port, wait_for

QUICK_START = ROOT / "docs/quick-start.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CORES = '[ Name = strcat("Cores", State); Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]\n'
DUMPS = {
    "pool.ads": RECORDINGS / "collector-1.long.gz",
    "noon.ads": RECORDINGS / "collector-1.long.gz",
    "five-past.ads": RECORDINGS / "collector-2.long.gz",
    "queue.ads": DATA / "schedd/queue-1.long.gz",
}
# A line with one of these needs what the deployment here lacks, and is only parsed.
NOT_RUN = (
    r"example\.org|localhost|--catalog-history| 12\.0\b|\b(docker|sudo|systemctl|git|curl) "
    r"|/(etc|opt|usr|var/lib)/| ~/"
)


@pytest.fixture(autouse=True)
def _own_logging(monkeypatch):
    monkeypatch.setattr(logs, "set_up", lambda **_: None)  # parsing a role's options sets it up


def test_each_command_in_the_manual_and_the_help_parses():
    found = [step for page in PAGES for step in steps(page.read_text())]
    examples = [line for _, command in leaves() for line in command.help.partition("\b")[2].splitlines()]
    found += [Step("shell", line.strip()) for line in examples]
    assert sum(len(list(invocations(step.text))) for step in found) > 100
    assert list(filter(None, map(fault, found))) == []


@pytest.mark.parametrize(
    "text",
    [
        "Use `poolstream docter`.",
        "Use `poolstream dead lst CONFIG`.",
        "Use `poolstream eval --format xml FILE`.",
        "    poolstream status",
        "```sh\ncat x | .venv/bin/poolstream eval \\\n  --nope -\n```",
    ],
)
def test_a_wrong_command_is_found(text):
    assert any(map(fault, steps(text)))


class Reader(ExitStack):
    """Follows the manual in a folder with its sample files, and with the real services for its example hosts."""

    def __init__(self, folder, condor, kafka, opensearch):
        super().__init__()
        self.folder, self.prefix, self.running, self.done = folder / "home", f"t{uuid.uuid4().hex[:10]}", {}, set()
        self._ours = {
            "cm.example.org": condor.address,
            "http://localhost:9200": opensearch.url,
            "localhost:9092": kafka.address,
            "/etc/condor/ganglia.d": "ganglia.d",
            "init site.toml --collector": "init second.toml --collector",
            "/dumps/north": str(RECORDINGS),
            ".venv/bin/": "",
            "--for 10m": "--for 1s",
            "2026-03-01T02:00Z": "now",
            "2026-03-01": "1d",
            "2026-03-08": "now",
        }
        shutil.copytree(condor.root / "etc/condor/ganglia.d", self.folder / "ganglia.d")
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        shutil.copytree(DATA / "invented-grid", self.folder / "run0001")
        (self.folder / ".config/fish/completions").mkdir(parents=True)
        for name, recording in DUMPS.items():
            (self.folder / name).write_bytes(gzip.decompress(recording.read_bytes()))
        for name in ("site.metrics", "new.metrics"):
            write(self.folder / name, CORES)
        for tool in ("condor_status", "condor_q", "condor_history"):
            inside = shlex.join(map(str, [fetch.HERE / "condor-pool", "run", condor.root, tool]))
            write(folder / "bin" / tool, f'#!/bin/sh\nexec {inside} "$@"\n').chmod(0o755)
        settings = f"COLLECTOR_HOST = {condor.address}\nDAEMON_LIST = GANGLIAD\nETC = {self.folder}\n"
        self._env = {
            "PATH": f"{folder}/bin:{Path(PROGRAM).parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "XDG_STATE_HOME": str(folder / "state"),
            "CONDOR_CONFIG": str(write(folder / "condor_config", settings)),
        }

    def localised(self, text):
        for theirs, ours in self._ours.items():
            text = text.replace(theirs, ours)
        return text

    def add_to_config(self, text):
        """The services are shared with other tests, so its indices and topics get names of their own."""
        config = (self.folder / "site.toml").read_text() + self.localised(text)
        for table, key in (("sinks.opensearch", "index_prefix"), ("kafka", "topic_prefix")):
            config = re.sub(rf"(?m)^\[{table}\]\n(?!{key})", rf'\g<0>{key} = "{self.prefix}"\n', config)
        write(self.folder / "site.toml", f"{config}\n")

    def attempt(self, line):
        """Return what went wrong, if anything did."""
        argv = ["bash", "-o", "pipefail", "-c", self.localised(line)]
        result = subprocess.run(
            argv, cwd=self.folder, env=os.environ | self._env, input=b"", capture_output=True, timeout=120
        )
        self.done.add(_bare(line))
        # For these, 1 is a verdict on the definitions, which the manual may be showing.
        verdict = re.search("defs (check|diff|explain)", line) and result.stdout and b"error" not in result.stderr
        if result.returncode not in (0, bool(verdict)) or b"Traceback" in result.stderr:
            return f"{line}: {result.returncode}\n{(result.stdout[-1500:] + result.stderr[-1500:]).decode()}"
        return None

    def start(self, line):
        argv, log = ["env", "-C", self.folder, *shlex.split(line, comments=True)], f"{len(self.done)}.log"
        port = free_port()
        serves = bool({"serve", "--serve"} & set(argv))
        argv += ["--listen", str(port)] if serves else []
        self.running[line] = self.enter_context(Process(argv, self.folder / log, self._env))
        if serves:
            wait_for(lambda: answers(f"http://127.0.0.1:{port}/api/pools/north"), "the pool's page")
        self.done.add(_bare(line))

    def stop(self):
        for line, process in self.running.items():
            assert process.running() and process.stop() == 0, f"{line}\n{process.output()}"
        self.running = {}


def _bare(line):
    return line.partition("  #")[0].strip()


def _is_endless(line):
    context = parsed(next(invocations(line)))
    if not context:
        return False
    return context.command.name == "serve" or ("health" in context.params and not context.params.get("once"))


def _follow_quick_start(reader):
    for step in steps(QUICK_START.read_text()):
        if step.kind == "toml":
            reader.stop()
            reader.add_to_config(step.text)
        elif step.kind != "shell" or not re.match("poolstream|condor_", step.text):
            continue
        elif step.text.startswith("poolstream status"):  # it is well only once the data has come through
            wait_for(lambda step=step: not reader.attempt(step.text), lambda step=step: reader.attempt(step.text))
        elif step.text.startswith("poolstream") and _is_endless(step.text):
            reader.start(step.text)
        else:
            assert reader.attempt(step.text) is None
            if step.text.startswith("poolstream init"):
                reader.add_to_config("")


def _can_run(line, reader):
    """It can if it ends, and what it reads is among the samples."""
    if _bare(line) in reader.done or re.search(NOT_RUN, reader.localised(line)) or _is_endless(line):
        return False
    context = parsed(next(invocations(reader.localised(line))))
    read = [] if not context or context.command.name == "init" else context.command.params
    values = (context.params.get(p.name) for p in read if p.name not in ("out", "output"))
    words = [str(word) for value in values for word in (value if isinstance(value, tuple) else [value])]
    files = [word for word in words if re.fullmatch(r"[\w./-]+(\.(toml|ads|gz|metrics|dag|json|db|bp)|/)", word)]
    return all((reader.folder / file).exists() for file in files)


def test_the_quick_start_works_and_so_do_the_other_pages_commands(tmp_path, condor, kafka, opensearch):
    with Reader(tmp_path, condor, kafka, opensearch) as reader:
        _follow_quick_start(reader)
        stored = opensearch.documents(f"{reader.prefix}-metrics-*", pool="north")
        assert {"htcondor.pool.cores", "TotalRunningJobs"} <= {point["name"] for point in stored}
        archived = cli("query", reader.folder / "site.toml", "SELECT DISTINCT name FROM points").stdout.split()
        assert {"htcondor.pool.cores", "CoresUnclaimed"} <= set(archived)

        found = (step for page in PAGES for step in steps(page.read_text()) if step.kind == "shell")
        lines = {_bare(step.text) for step in found if list(invocations(step.text))}
        runnable = sorted(line for line in lines if _can_run(line, reader))
        on_letters = [line for line in runnable if "poolstream dead" in line]
        with ThreadPoolExecutor(2) as threads:
            faults = list(threads.map(reader.attempt, [line for line in runnable if line not in on_letters]))
            publisher = Publisher(load_config(str(reader.folder / "site.toml")).kafka)
            for _ in range(13):  # the manual shows letter 12
                publisher.publish(f"{reader.prefix}.raw", Record(b"north/collector", [], b"no snapshot"))
            wait_for(lambda: len(kafka.read(f"{reader.prefix}.dead")) == 13, "the dead letters")
            faults += threads.map(reader.attempt, on_letters)
        assert not any(faults), "\n".join(filter(None, faults))
        print("Parsed, and not run:", *sorted(lines - reader.done), sep="\n")
        assert len(lines & reader.done) > len(lines) / 2
