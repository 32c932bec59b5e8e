"""Run a query in a process that can be killed. The bindings hold the GIL, and some calls ignore their timeout."""

import gc
import math
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from poolstream.core.errors import Failure

T = TypeVar("T")

# Forking the producer itself would copy librdkafka's threads' locks. The fork server has the bindings loaded.
_context = multiprocessing.get_context("forkserver")


def _modules_to_preload() -> list[str]:
    """Return what the fork server imports once, so that no child has to. A pool may need many children a minute."""
    modules = ["poolstream.producers.htcondor.bindings", __name__]
    # multiprocessing runs the program's script again in each child, and that script imports its `main`.
    main_function = getattr(sys.modules["__main__"], "main", None)
    main_module = getattr(main_function, "__module__", None)
    if main_module:
        modules.append(main_module)
    return modules


_context.set_forkserver_preload(_modules_to_preload())


_starting = threading.Lock()  # a start takes several more open files than a running child does
_turns = threading.Semaphore(sys.maxsize)


class DeadlinePassed(Failure):
    """The child was killed."""


class NotStarted(Failure):
    """The machine had no process or no open file to spare, so the query was never made."""


def limit_children(most: int) -> None:
    """Call this before the first query. Further queries wait their turn, which does not count against their time."""
    global _turns
    _turns = threading.Semaphore(most)


def _serve(pipe: Connection, seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.alarm(math.ceil(seconds) + 5)  # ends the child even if the producer was killed meanwhile
    gc.disable()  # the process is short-lived, and looking for cycles among its ads is a tenth of its work
    try:
        pipe.send((function(*arguments), None))
    except Exception as error:
        pipe.send((None, str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"))


def _start(seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[BaseProcess, Connection]:
    with _starting:
        ours, theirs = _context.Pipe(duplex=False)
        child = _context.Process(target=_serve, args=(theirs, seconds, function, arguments), daemon=True)
        try:
            child.start()
        except BaseException:
            ours.close()
            raise
        finally:
            theirs.close()
    return child, ours


def _answer(child: BaseProcess, pipe: Connection, seconds: float) -> tuple[Any, Failure | None]:
    try:
        if not pipe.poll(seconds):
            return None, DeadlinePassed(f"no answer within {seconds:g} s")
        result, problem = pipe.recv()
    except (EOFError, OSError):
        child.join(5)
        return None, Failure(f"the process for the query ended with status {child.exitcode}")
    if problem is not None:
        return None, Failure(problem)
    return result, None


def _run(seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Failure | None]:
    """Return a failure instead of raising it. Its traceback would keep the child, and so the child's pipes open.

    The child can't be closed by hand either: at exit, multiprocessing may be waiting on those pipes in the main thread.
    """
    try:
        child, pipe = _start(seconds, function, arguments)
    except (OSError, EOFError) as error:
        return None, NotStarted(f"can't start a process for the query: {error}")
    try:
        return _answer(child, pipe, seconds)
    finally:
        pipe.close()
        if child.is_alive():
            child.kill()
        child.join()


def in_child(seconds: float, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, or raise Failure if it fails, crashes or takes too long."""
    result: T
    with _turns:
        result, failure = _run(seconds, function, arguments)
    if failure:
        raise failure
    return result
