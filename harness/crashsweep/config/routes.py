"""The part of a target file that describes endpoints: `[route]`."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from crashsweep.config import keys
from crashsweep.config.keys import FLAG, JSON, TEXT, TEXTS, Key, choice, duration, integer, record
from crashsweep.config.table import TOP_VALUES, Table, show
from crashsweep.model.target import IDEMPOTENCY_KEY, Delivery, Route, Source
from crashsweep.stores.registry import STORES

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
_URL = re.compile(r"https?://([^/?]*)(.*)", re.IGNORECASE)
_HOST = re.compile(r"(?:https?://)?([a-z0-9_-]+(?:\.[a-z0-9_-]+)*)(?::443|:80)?/?")
_OF_RECORDS = ("undone_by", "delivery", "varies", "same_as", "any_order")
EXAMPLE = '"POST /charges", "POST https://api.example.test/charges" or "SMTP"'


def _bare_route(table: Table, key: str, text: str) -> Route:
    """The route that `text` names, with its method's defaults."""
    words = text.split()
    if len(words) == 1 and words[0].lower() in ("smtp", "mail"):
        return Route.assumed("SMTP", "")
    if len(words) != 2:
        raise table.error(key, f"{show(text)} is not a route; write one like {EXAMPLE}")
    if (store := STORES.get(words[0].lower())) and store.has_effects and "/" not in words[1]:
        return Route.assumed(store.name.upper(), words[1])
    method = table.choose(key, words[0], [each.lower() for each in _METHODS], "method").upper()
    host, path = None, words[1]
    if url := _URL.fullmatch(path):
        host, path = _host(table, key, url[1]), url[2] or "/"
    if not path.startswith("/"):
        raise table.error(key, f"a path starts with /; write a route like {EXAMPLE}")
    return Route.assumed(method, path, host)


def _host(table: Table, key: str, text: str) -> str:
    if found := _HOST.fullmatch(text.lower()):
        return found[1]
    raise table.error(key, 'expected a host name with no port or path, such as "api.example.test"')


def _source(table: Table, key: str) -> Source:
    if not isinstance(table.data[key], dict) or len(given := _PLACES.read(table, key)) != 1:
        raise table.wrong(key, '{ header = "NAME" } or { field = "NAME" }')
    return Source(*given.popitem())


def _idempotency(table: Table, key: str) -> Any:
    if isinstance(table.data[key], dict):
        return _source(table, key)
    if not isinstance(table.data[key], str):
        raise table.wrong(key, '"key", "none", "natural", or a header or a field')
    return IDEMPOTENCY_KEY if (word := _WAYS.read(table, key)) == "key" else word


_WAYS = choice(("key", "none", "natural"))
_PLACES = record(header=TEXT("A header's name."), field=TEXT("A field of the body or the query."))
_SOURCE = Key(_source, {**_PLACES.schema, "minProperties": 1, "maxProperties": 1})
OTHERS = Key(
    lambda table, key: tuple(_bare_route(table, key, t).name for t in TEXTS.read(table, key)),
    TEXTS.schema,
)
OTHER = Key(lambda table, key: _bare_route(table, key, table.text(key)).name, TEXT.schema)
GLOBS = Key(
    lambda table, key: () if table.data[key] == [] else TEXTS.read(table, key),
    {"type": ["string", "array"], "items": TEXT.schema},
)
ROUTE_KEYS = dict(  # noqa: C408
    effect=FLAG("Whether a request changes the world. By default, all but GET, HEAD and OPTIONS."),
    status=integer(200, 599)("Of a success: 201 for a POST that is an effect, else 200."),
    reply=JSON("The JSON body of a success. {effect} and the request's fields are replaced."),
    headers=keys.named(keys.SCALAR, iter)(
        "The headers of a success, with names replaced likewise."
    ),
    idempotency=Key(_idempotency, {"anyOf": [_WAYS.schema, _SOURCE.schema]})(
        'How a repeat is recognised. "key" is the Idempotency-Key header.'
    ),
    key_ttl=duration(forever=True, zero=True)(
        "How long a key is remembered. By default, for ever."
    ),
    replay_errors=FLAG("Whether a 500 after acting is stored under its key, and replayed."),
    takes=duration(zero=True)("How long a request stays in flight."),
    deadline=_SOURCE("Where a request carries the Unix time after which it is refused."),
    lookup=OTHER('The route that finds an effect, such as "GET /charges/{reference}".'),
    undone_by=OTHER("The route that compensates this one."),
    delivery=choice(get_args(Delivery))("How many effects are right.", default=Route.delivery),
    varies=GLOBS("Fields that may differ from the clean run's, and between attempts."),
    same_as=OTHER("A route that does the same thing. Their effects count together."),
    any_order=FLAG("Whether its effects may come before or after those of other routes."),
)


def read_routes(table: Table, known: Mapping[str, Key] = ROUTE_KEYS) -> tuple[Route, ...]:
    routes = []
    seen: dict[str, str] = {}
    for name in table.subtables():
        route = _bare_route(table, name, name)
        # Neither a parameter's name nor a last slash changes which requests match.
        pattern = re.sub(r"\{[\w.-]+\}", "{}", route.name).rstrip("/")
        if (first := seen.setdefault(pattern, name)) != name:
            raise table.error(name, f"this is the same route as {show(first)}; keep one of them")
        given = record(**known).read(table, name)
        for key in (key for key in given if route.store and key not in _OF_RECORDS):
            raise table.table(name).error(key, "a record is no request, and has none; remove it")
        declared = not given.keys().isdisjoint({"idempotency", "key_ttl", "replay_errors"})
        route = replace(route, **given, key_declared=declared, given=frozenset(given))
        routes.append(replace(route, key_ttl=None) if route.key_ttl == math.inf else route)
    return tuple(routes)


def by_route(number: Key) -> Key:
    def read(parent: Table, key: str) -> dict[str, int]:
        table, numbers = parent.table(key), {}
        for spelt in table:
            if spelt in TOP_VALUES:
                raise table.misplaced(spelt)
            if (name := _bare_route(table, spelt, spelt).name) in numbers:
                raise table.error(spelt, f"the route {show(name)} is named twice; keep one of them")
            numbers[name] = number.read(table, spelt)
        return numbers

    return Key(read, keys.named(number).schema)


ROUTES = Key(lambda top, key: read_routes(top.table(key)), keys.named(record(**ROUTE_KEYS)).schema)
HOST = Key(lambda table, key: _host(table, key, table.text(key)), TEXT.schema)
