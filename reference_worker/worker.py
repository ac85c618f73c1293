"""The worker's loop. One thread takes an order through three stages:

    outbox ──publish──► Redis stream ──consume──► run ──advance──► provider

Postgres holds the truth at every stage, so the process can die between any two lines.
"""

import logging
import os
import socket
import threading

from reference_worker import flows, orders
from reference_worker.backoff import backoff
from reference_worker.database import Database
from reference_worker.errors import StoreDown
from reference_worker.jobs import Queue
from reference_worker.logs import start_logging
from reference_worker.provider import Provider
from reference_worker.saga.coordinator import Coordinator
from reference_worker.settings import Settings
from reference_worker.shutdown import OutOfTime, Shutdown
from reference_worker.stream import Stream

log = logging.getLogger(__name__)

FIRST_RECONNECT_PAUSE = 1
LONGEST_RECONNECT_PAUSE = 30


def main(settings: Settings) -> int:
    settings.require("redis_url", "provider_url")
    start_logging()
    threading.excepthook = _exit_on_thread_error
    shutdown = Shutdown(settings.shutdown_deadline)
    shutdown.listen()

    name = f"{socket.gethostname()}:{os.getpid()}"
    with Database(settings) as database:
        queue = Queue(database, Stream(settings), orders.HANDLERS, settings)
        coordinator = Coordinator(database, Provider(settings), flows.FLOWS, settings, name)
        log.info("worker=%s started", name)
        try:
            work(queue, coordinator, shutdown)
        except OutOfTime:
            log.warning("worker=%s reached its shutdown deadline", name)
        except Exception:
            # After a bug, this process's memory cannot be trusted to clean up. Its lease runs out.
            log.exception("worker=%s failed", name)
            return 1
        finally:
            shutdown.done()
    return 0


def work(queue: Queue, coordinator: Coordinator, shutdown: Shutdown) -> None:
    """Do one thing at a time, latest stage first.

    So a job is published only when Redis answers and the stream is drained: neither an outage nor
    a backlog uses up its attempts.
    """
    busy, failures = True, 0
    while not shutdown.requested:
        try:
            busy = (
                coordinator.advance_one()
                or (not shutdown.requested and queue.consume_one(wait=not busy))
                or (not shutdown.requested and queue.publish_one())
            )
            failures = 0
        except StoreDown as error:
            failures += 1
            pause = backoff(failures, FIRST_RECONNECT_PAUSE, LONGEST_RECONNECT_PAUSE)
            log.warning("%s; reconnecting in %.0f s", error, pause)
            shutdown.sleep(pause)


def _exit_on_thread_error(failure: threading.ExceptHookArgs) -> None:
    """By default a thread dies alone, and leaves a process that looks healthy."""
    log.critical("a thread failed", exc_info=failure.exc_value)
    os._exit(1)
