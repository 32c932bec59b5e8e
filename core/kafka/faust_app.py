"""The Faust app of a worker, as the stream and the sinks both set it up, and its life from start to stop.

Faust gives group membership, delivery in order, and commits. Its tables, windows and producer are not used.
"""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import faust

from poolstream.core.config import Kafka
from poolstream.core.kafka.worker import Worker, exit_now

log = logging.getLogger("poolstream")
_SHUTDOWN_SECONDS = 20


def _credentials(kafka: Kafka) -> Any:
    context = kafka.transport_tls.context() if kafka.transport_tls else None
    sasl = kafka.sasl
    if sasl is None:
        return context
    password = sasl.password.read()
    return faust.SASLCredentials(
        username=sasl.username, password=password, ssl_context=context, mechanism=sasl.mechanism
    )


class _StatelessApp(faust.App):
    # Faust would name its logger after this module, and its many messages would then show in our log.
    logger = logging.getLogger("faust.app")

    class BootStrategy(faust.app.BootStrategy):
        enable_sensors = False  # nothing reads the samples that they take each second

    async def on_first_start(self) -> None:
        """Make no folders for tables. We have no tables, and a deployed role's working directory is read-only."""


def new_app(worker: Worker) -> Any:
    """Return an app with no agent yet, in the consumer group of the worker's role."""
    kafka = worker.topics.kafka
    return _StatelessApp(
        kafka.named(worker.role),
        broker=[f"kafka://{broker}" for broker in kafka.brokers],
        broker_credentials=_credentials(kafka),
        broker_session_timeout=kafka.session_timeout,
        # Heartbeats and commits are half of what an idle worker does, so they are as rare as the timeout allows.
        broker_heartbeat_interval=kafka.session_timeout / 3,
        broker_commit_interval=max(1, kafka.session_timeout / 6),
        broker_rebalance_timeout=max(kafka.session_timeout, 10),
        broker_request_timeout=max(kafka.session_timeout, 10) + 10,
        broker_max_poll_records=64,
        broker_max_poll_interval=10**6,  # a sink that waits for its store must stay in its group
        consumer_auto_offset_reset="earliest",
        # A broker that is starting may list no topics. A group that forms then has no partitions until it asks again.
        consumer_metadata_max_age_ms=1000 * min(kafka.session_timeout, 30),
        stream_buffer_maxsize=256,  # it counts messages, and ours are large
        stream_wait_empty=True,  # without this, a stop commits the event that is being handled
        stream_recovery_delay=0,
        key_serializer="raw",
        value_serializer="raw",
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        reply_create_topic=False,
        web_enabled=False,
    )


def _report_assignments(app: Any, worker: Worker) -> None:
    async def on_assigned(_: Any, assigned: Collection[Any], **__: Any) -> None:
        worker.assigned([(partition.topic, partition.partition) for partition in assigned])

    async def on_revoked(*_: Any, **__: Any) -> None:
        worker.revoked()

    app.on_partitions_assigned.connect(on_assigned)
    app.on_partitions_revoked.connect(on_revoked)


async def _serve(app: Any) -> None:
    await app.start()
    gc.freeze()  # the modules and the app stay, and one search of them for garbage takes as long as 20 s of waiting
    await app.wait_until_stopped()


async def _run(create_app: Callable[[], Any], worker: Worker) -> None:
    app = create_app()  # an app takes the loop that is running when it is made
    _report_assignments(app, worker)
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)

    serving = asyncio.create_task(_serve(app))
    stop_asked = asyncio.create_task(signalled.wait())
    while not (serving.done() or stop_asked.done() or app.crashed):
        await asyncio.wait([serving, stop_asked], timeout=5, return_when=asyncio.FIRST_COMPLETED)
    if not stop_asked.done():
        reason = app.crash_reason
        if not reason and serving.done():
            reason = serving.exception()
        log.error("Faust has stopped: %r", reason)
        exit_now(1)

    worker.stopping.set()
    await asyncio.wait([asyncio.create_task(app.stop())], timeout=_SHUTDOWN_SECONDS)
    worker.telemetry.close()
    exit_now(0)


def run_app(create_app: Callable[[], Any], worker: Worker) -> NoReturn:
    """Consume until a signal or a failure ends the process."""
    asyncio.run(_run(create_app, worker))
    exit_now(1)
