"""The part of a target file that says how work starts: schedules, requests and webhooks."""

import re
from datetime import UTC, datetime
from typing import Any

from cronsim import CronSim, CronSimError

from crashsweep.config import keys, routes
from crashsweep.config.keys import COMMAND, FLAG, JSON, SCALAR, TEXT, Key, duration, record
from crashsweep.config.table import Table, show
from crashsweep.model.target import Schedule, Webhook, WebRequest

_REQUEST = re.compile(r"(GET|POST|PUT|PATCH|DELETE)\s+(/\S*)", re.IGNORECASE)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def _cron(table: Table, key: str) -> str:
    text = _NICKNAMES.get(table.text(key).lower(), table.text(key))
    try:
        next(CronSim(text, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        why = f'{str(error) or "it never comes"}; write five fields, such as "*/5 * * * *"'
        raise table.error(key, f"{show(text)} is not a cron schedule: {why}") from None
    return text


_SCHEDULED = record(
    command=COMMAND("The command.", "give the command to run"),
    every=duration()("It is run at once, and then this often."),
    cron=Key(_cron, TEXT.schema)('It is run at these times, in UTC, such as "*/5 * * * *".'),
)


def _process(table: Table, key: str) -> tuple[tuple[str, ...], Schedule | None]:
    if not isinstance(table.data[key], dict):
        return table.command(key), None
    given = _SCHEDULED.read(table, key)
    command = given.pop("command")
    if len(given) > 1:
        raise table.table(key).error("cron", "give either every or cron, not both")
    return command, Schedule(**given) if given else None


def _request_line(table: Table, key: str) -> tuple[str, str]:
    if found := _REQUEST.fullmatch(table.text(key)):
        return found[1].upper(), found[2]
    raise table.wrong(key, 'a method and a path on `web`, such as "POST /orders"')


def _header(table: Table, key: str) -> str:
    if not _HEADER.fullmatch(key):
        raise table.error(key, "this cannot be the name of a header")
    if not (value := table.scalar(key).strip()).isprintable():
        raise table.wrong(key, "one line of text")
    return value


_SENT = {
    "request": Key(_request_line, TEXT.schema)(
        'A method and a path on web, such as "POST /orders".', 'say where, such as "POST /orders"'
    ),
    "json": JSON("Its body as JSON. Names in braces are replaced."),
    "form": keys.named(SCALAR, iter)("Its body as a form."),
    "headers": keys.named(Key(_header, SCALAR.schema), iter)("Further headers."),
}
_ENQUEUE = record(**_SENT, retry=FLAG("Whether the client tries again after a 5xx or no answer."))
_WEBHOOK = record(
    after=routes.OTHER("The route whose effect brings it.", 'name a route, as in "POST /charges"'),
    **_SENT,
    secret=TEXT("What Stripe's signature is made with."),
)


def _request(table: Table, given: dict[str, Any]) -> WebRequest:
    if "json" in given and "form" in given:
        raise table.error("form", "give either json or form, not both")
    return WebRequest(*given.pop("request"), **given)


def _enqueue(table: Table, key: str) -> tuple[str, ...] | WebRequest:
    if isinstance(table.data[key], dict):
        return _request(table.table(key), _ENQUEUE.read(table, key))
    if isinstance(text := table.data[key], str) and _REQUEST.fullmatch(text.strip()):
        return WebRequest(*_request_line(table, key))
    return table.command(key)


def _webhook(table: Table, key: str) -> Webhook:
    if _only_tables(table.data[key]):
        dotted = f"{key}.{next(iter(table.data[key]))}"
        raise table.error(key, f"put a name with a dot in quotes, as in [webhook.{show(dotted)}]")
    given = _WEBHOOK.read(table, key)
    after, secret = given.pop("after"), given.pop("secret", None)
    return Webhook(key, after, _request(table.table(key), given), secret)


def _only_tables(values: dict[str, Any]) -> bool:
    return bool(values) and all(
        isinstance(value, dict) and name not in _SENT for name, value in values.items()
    )


PROCESS = Key(_process, {"anyOf": [COMMAND.schema, _SCHEDULED.schema]})
ENQUEUE = Key(_enqueue, {"anyOf": [COMMAND.schema, _ENQUEUE.schema]})
WEBHOOKS = keys.named(Key(_webhook, _WEBHOOK.schema))
