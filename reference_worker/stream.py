"""The Redis stream that carries jobs to workers.

Redis delivers and Postgres remembers. A job is acknowledged by deleting its outbox row, and is
published again until then. That one mechanism covers a dead consumer and an emptied Redis alike,
so the stream is read with NOACK and there is no pending list to reclaim.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from reference_worker.errors import StoreDown
from reference_worker.settings import Settings

STREAM = "jobs"
GROUP = "workers"
KEPT_ENTRIES = 10_000


class Job(NamedTuple):
    key: str  # the idempotency key: the same on every delivery
    kind: str
    payload: str  # JSON, unless the producer is broken


class Stream:
    def __init__(self, settings: Settings) -> None:
        self._poll = settings.poll
        self._redis = redis.Redis.from_url(
            settings.redis_url,
            protocol=2,
            socket_connect_timeout=settings.timeout,
            socket_timeout=settings.poll + settings.timeout,
            retry=Retry(NoBackoff(), 0),  # The worker's loop owns retries and their pauses.
            decode_responses=True,
            encoding_errors="replace",
        )

    def add(self, job: Job) -> None:
        with self._classified():
            self._redis.xadd(
                STREAM,
                {"key": job.key, "kind": job.kind, "payload": job.payload},
                maxlen=KEPT_ENTRIES,
            )

    def read(self, *, wait: bool) -> Job | None:
        with self._classified():
            try:
                reply = self._read(wait)
            except redis.ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
                self._create_group()
                reply = self._read(wait)
        if not reply:
            return None
        [(_, [(_, fields)])] = reply
        # Postgres cannot store a NUL, and even a malformed job must fit in a dead letter.
        return Job(*(fields.get(name, "").replace("\0", "\ufffd") for name in Job._fields))

    def _read(self, wait: bool) -> Any:
        block = math.ceil(self._poll * 1000) if wait else None
        return self._redis.xreadgroup(GROUP, "any", {STREAM: ">"}, 1, block, noack=True)

    def _create_group(self) -> None:
        """Redis is new, or has lost its data."""
        try:
            self._redis.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise

    @contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            self._redis.connection_pool.disconnect()
            raise StoreDown(f"redis: {error}") from error
