"""The queue worker: publishes jobs from the outbox, and gives each one its effect once."""

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

from reference_worker.backoff import backoff
from reference_worker.database import Database
from reference_worker.errors import Permanent
from reference_worker.settings import Settings
from reference_worker.shutdown import OutOfTime
from reference_worker.stream import Job, Stream

log = logging.getLogger(__name__)

# From a payload to the name of a change in `sql/`, and its parameters. A handler writes nothing
# itself, so that its change can commit together with the record that the job was handled.
Handler = Callable[[dict[str, Any]], tuple[str, dict[str, Any]]]


class Queue:
    def __init__(
        self,
        database: Database,
        stream: Stream,
        handlers: Mapping[str, Handler],
        settings: Settings,
    ) -> None:
        self._database = database
        self._stream = stream
        self._handlers = handlers
        self._settings = settings

    def publish_one(self) -> bool:
        """Copy one due job from the outbox to the stream. Return whether there was one."""
        settings = self._settings
        pauses = [
            backoff(attempt, settings.first_pause, settings.longest_pause)
            for attempt in range(1, settings.max_attempts + 1)
        ]
        row = self._database.one("take_due_job", pauses=pauses, retry_for=settings.retry_for)
        if row is None:
            return False
        if row["spent"]:
            log.error("job=%s dead letter: retries_exhausted", row["key"])
        else:
            self._stream.add(Job(row["key"], row["kind"], row["payload"]))
        return True

    def consume_one(self, *, wait: bool) -> bool:
        """Handle one job from the stream. Return whether there was one."""
        job = self._stream.read(wait=wait)
        if job is None:
            return False
        try:
            self._handle(job)
        except Permanent as error:
            self._database.one("bury_job", **job._asdict(), reason=error.code)
            log.error("job=%s dead letter: %s", job.key, error.code)
        except OutOfTime:
            self._database.one("hand_back_job", key=job.key)
            raise
        return True

    def _handle(self, job: Job) -> None:
        if not job.key:
            raise Permanent("missing_field:key")
        if job.kind not in self._handlers:
            raise Permanent("unknown_kind")
        change, params = self._handlers[job.kind](_parse(job.payload))
        first = self._database.one("handle_job", change, key=job.key, **params)
        log.info("job=%s %s", job.key, "handled" if first else "was handled before")


def _parse(payload: str) -> dict[str, Any]:
    try:
        parsed = json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise Permanent("invalid_json") from error
    if not isinstance(parsed, dict):
        raise Permanent("not_an_object")
    return parsed
