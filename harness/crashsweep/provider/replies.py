"""What a route says when no preset or fake speaks for it, and what a history keeps of a call."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from itertools import islice
from typing import Any

from crashsweep.model.secrets import HIDDEN, hide_known, is_secret, redact
from crashsweep.model.target import Route
from crashsweep.provider.fields import as_text, flatten
from crashsweep.provider.message import Response

MAX_FIELDS = 1000
MAX_VALUE = 16 * 2**10

_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")


def reply_to(route: Route, values: Mapping[str, Any], effect: int) -> Response:
    template = route.reply
    if template is None:
        template = {"id": f"{_noun(route)}_{effect}", "status": "succeeded"} if route.effect else {}
    status = route.status or (201 if route.effect and route.method == "POST" else 200)
    return Response.of(status, fill_reply(template, {**values, "effect": str(effect)}))


def fill_reply(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is one placeholder and nothing else takes the field's own type."""
    if isinstance(template, Mapping):
        return {name: fill_reply(item, values) for name, item in template.items()}
    if isinstance(template, list | tuple):
        return [fill_reply(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values.get(whole[1], template)
    return _PLACEHOLDER.sub(lambda found: as_text(values.get(found[1], found[0])), template)


def references_in(response: Response, route: Route, values: Mapping[str, Any]) -> tuple[str, ...]:
    """The values made from `{effect}`, and the ids that are not echoes of the request."""
    templates = {name: as_text(value) for name, value in flatten(route.reply).items()}
    given = {as_text(value) for value in values.values()}
    found = []
    for name, value in flatten(response.content).items():
        if name in templates:
            names_it = "{effect}" in templates[name]
        else:
            is_id = re.search(r"(^|[._])(id|sid|uuid)$|[a-z]I[dD]$|^latest_charge$", name)
            names_it = bool(is_id) and value not in (None, "") and as_text(value) not in given
        if names_it:
            found.append(hide_known(as_text(value)[:MAX_VALUE]))
    return tuple(dict.fromkeys(found))[:MAX_FIELDS]


def searchable(values: Mapping[str, Any], response: Response) -> set[tuple[str, str]]:
    pairs = (*values.items(), *flatten(response.content).items())
    return {(name, as_text(value)[:MAX_VALUE]) for name, value in pairs}


def error(status: int, code: str, message: str) -> Response:
    return Response.of(status, {"error": {"code": code, "message": message}})


def phrase(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return "Unknown"


def kept_fields(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        hide_known(_storable(name)): as_text(_kept(value, name))
        for name, value in islice(values.items(), MAX_FIELDS)
    }


def kept_reply(response: Response) -> Any:
    if len(response.body) > MAX_VALUE:
        return f"<{len(response.body)} bytes>"
    return _kept(response.content)


def _kept(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {hide_known(key): _kept(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_kept(item, name) for item in value]
    if name and is_secret(name):
        return HIDDEN
    if isinstance(value, str):
        return redact(_storable(value))
    return value if hide_known(str(value)) == str(value) else HIDDEN


def _storable(text: str) -> str:
    # JSON can spell half a surrogate pair, which no UTF-8 file can hold.
    return text[:MAX_VALUE].encode(errors="replace").decode()


def _noun(route: Route) -> str:
    words = [word for word in route.path.partition("?")[0].split("/") if word and "{" not in word]
    return re.sub(r"\W+", "_", words[-1]).removesuffix("s") if words else "effect"
