"""The part of a target file that describes the provider: `[route]` and `[provider]`."""

import math
import re
from dataclasses import replace
from typing import Literal, get_args

from crashsweep.config.table import TOP_VALUES, Table, show
from crashsweep.model.target import IDEMPOTENCY_KEY, Delivery, Provider, Route, Source

ROUTE_KEYS = (
    "effect",
    "status",
    "reply",
    "idempotency",
    "key_ttl",
    "replay_errors",
    "takes",
    "deadline",
    "lookup",
    "undone_by",
    "delivery",
    "varies",
    "same_as",
)
PROVIDER_KEYS = ("host", "app", "preset")
SOURCE_KEYS = ("header", "field")
PRESETS = ("stripe",)

_READS = ("GET", "HEAD", "OPTIONS")
_METHODS = (*_READS, "POST", "PUT", "PATCH", "DELETE")
_URL = re.compile(r"https?://([^/?]*)(.*)", re.IGNORECASE)
_HOST = re.compile(r"(?:https?://)?([a-z0-9_-]+(?:\.[a-z0-9_-]+)*)(?::443|:80)?/?")
_APP = re.compile(r"[\w.]+:[\w.]+")
_EXAMPLE = '"POST /charges", "POST https://api.example.test/charges" or "SMTP"'


def read_routes(table: Table) -> tuple[Route, ...]:
    routes = []
    seen: dict[str, str] = {}
    for name, keys in table.tables():
        route = _bare_route(table, name, name)
        # Neither a parameter's name nor a last slash changes which requests match.
        pattern = re.sub(r"\{[\w.-]+\}", "{}", route.name).rstrip("/")
        if (first := seen.setdefault(pattern, name)) != name:
            raise table.error(name, f"this is the same route as {show(first)}; keep one of them")
        routes.append(_configure(route, keys.only(ROUTE_KEYS)))
    return tuple(routes)


def read_numbers_by_route(table: Table, least: int, most: int) -> dict[str, int]:
    numbers = {}
    for key in table:
        if key in TOP_VALUES:
            raise table.misplaced(key)
        name = _bare_route(table, key, key).name
        if name in numbers:
            raise table.error(key, f"the route {show(name)} is named twice; keep one of them")
        numbers[name] = table.integer(key, least, most)
    return numbers


def read_providers(table: Table) -> tuple[Provider, ...]:
    providers: list[Provider] = []
    for name, keys in table.tables():
        keys.only(PROVIDER_KEYS)
        host = _host(keys, "host", keys.text("host")) if "host" in keys else None
        app = keys.optional_text("app")
        preset = keys.choice("preset", PRESETS, "preset") if "preset" in keys else None
        if app and preset:
            raise keys.error("app", "give either app or preset, not both")
        if app and not _APP.fullmatch(app):
            raise keys.wrong("app", 'module:attribute, such as "tests.fakes:crm"')
        if not app and not preset:
            if name.lower() not in PRESETS:
                raise table.error(name, 'needs app = "module:attribute" or preset = "stripe"')
            preset = name.lower()
        for other in providers:
            if host and other.host == host:
                raise keys.error("host", f"provider {show(other.name)} already has this host")
        providers.append(Provider(name, host, preset, app))
    return tuple(providers)


def _bare_route(table: Table, key: str, text: str) -> Route:
    """The route that `text` names, with its method's defaults."""
    words = text.split()
    if len(words) == 1 and words[0].lower() in ("smtp", "mail"):
        return Route("SMTP", "", idempotency="none")
    if len(words) != 2:
        raise table.error(key, f"{show(text)} is not a route; write one like {_EXAMPLE}")
    methods = [method.lower() for method in _METHODS]
    method = table.choose(key, words[0], methods, "method").upper()
    host, path = None, words[1]
    if url := _URL.fullmatch(path):
        host, path = _host(table, key, url[1]), url[2] or "/"
    if not path.startswith("/"):
        raise table.error(key, f"a path starts with /; write a route like {_EXAMPLE}")
    natural = method in ("PUT", "DELETE")
    return Route(
        method,
        path,
        host,
        effect=method not in _READS,
        idempotency="natural" if natural else IDEMPOTENCY_KEY,
    )


def _host(table: Table, key: str, text: str) -> str:
    if found := _HOST.fullmatch(text.lower()):
        return found[1]
    raise table.error(key, 'expected a host name with no port or path, such as "api.example.test"')


def _configure(route: Route, keys: Table) -> Route:
    key_ttl = keys.duration("key_ttl", forever=True) if "key_ttl" in keys else math.inf
    return replace(
        route,
        effect=keys.flag("effect", route.effect),
        status=keys.integer("status", 200, 599) if "status" in keys else None,
        reply=keys.plain("reply") if "reply" in keys else None,
        idempotency=_idempotency(keys) if "idempotency" in keys else route.idempotency,
        key_ttl=None if math.isinf(key_ttl) else key_ttl,
        replay_errors=keys.flag("replay_errors", route.replay_errors),
        takes=keys.duration("takes") if "takes" in keys else route.takes,
        deadline=_source(keys, "deadline") if "deadline" in keys else None,
        lookup=_reference(keys, "lookup"),
        undone_by=_reference(keys, "undone_by"),
        varies=tuple(keys.texts("varies")) if keys.data.get("varies", []) != [] else (),
        same_as=_reference(keys, "same_as"),
        delivery=(
            keys.choice("delivery", get_args(Delivery)) if "delivery" in keys else route.delivery
        ),
    )


def _reference(keys: Table, key: str) -> str | None:
    return _bare_route(keys, key, keys.text(key)).name if key in keys else None


def _idempotency(keys: Table) -> Source | Literal["none", "natural"]:
    value = keys.data["idempotency"]
    if isinstance(value, dict):
        return _source(keys, "idempotency")
    if not isinstance(value, str):
        raise keys.wrong("idempotency", '"key", "none", "natural", or a header or a field')
    word = keys.choice("idempotency", ("key", "none", "natural"))
    if word == "key":
        return IDEMPOTENCY_KEY
    return "none" if word == "none" else "natural"


def _source(keys: Table, key: str) -> Source:
    value = keys.data[key]
    if not isinstance(value, dict) or len(keys.table(key).only(SOURCE_KEYS).data) != 1:
        raise keys.wrong(key, '{ header = "NAME" } or { field = "NAME" }')
    place: Literal["header", "field"] = "header" if "header" in value else "field"
    return Source(place, keys.table(key).text(place))
