"""Which routes Stripe has, and how it treats a key on any of them."""

from dataclasses import replace

from crashsweep.model.target import Route
from crashsweep.provider.message import Request, Response
from crashsweep.provider.stripe.account import ACTIONS
from crashsweep.provider.stripe.errors import error

HOST = "api.stripe.com"
KEY_TTL = 24 * 3600.0
LONGEST_KEY = 255

_UNDOING = {
    "POST /v1/payment_intents": ("POST /v1/refunds", "POST /v1/payment_intents/{id}/cancel"),
    "POST /v1/charges": ("POST /v1/refunds", None),
}


def routes(host: str) -> list[Route]:
    found = []
    for name in ACTIONS:
        method, path = name.split()
        undo, other = _UNDOING.get(name, (None, None))
        route = Route(method, path, host, method == "POST", undone_by=undo, or_undone_by=other)
        found.append(with_key_rules(route))
    return found


def with_key_rules(route: Route) -> Route:
    """They cover every POST of version 1, whether or not the preset knows what it does."""
    if route.method != "POST" or not route.path.startswith("/v1/"):
        return route
    ttl = KEY_TTL if route.key_ttl is None else route.key_ttl
    return replace(route, key_ttl=ttl, replay_errors=True)


def deletes(route: Route) -> bool:
    """Version 1 ignores the key of a DELETE, and a repeat finds its object gone."""
    return route.method == "DELETE" and route.path.startswith("/v1/")


def missing(request: Request) -> Response:
    return error(404, "resource_missing", f"No such object: '{request.segments[-1]}'")


def once_deleted(request: Request, usual: Response) -> Response:
    """What a GET finds. Only subscriptions and customers leave anything behind."""
    match request.segments:
        case [_, "subscriptions", name]:
            known = usual.content if isinstance(usual.content, dict) else {}
            subscription = {"id": name, "object": "subscription", **known}
            return Response.of(200, subscription | {"status": "canceled"})
        case [_, "customers", name]:
            return Response.of(200, {"id": name, "object": "customer", "deleted": True})
    return missing(request)


def connected_account(request: Request) -> str:
    """Empty for the platform's own."""
    return request.headers.get("stripe-account", "")


def sent_by_an_sdk(request: Request) -> bool:
    return "x-stripe-client-user-agent" in request.headers


def stores(status: int) -> bool:
    """Whether an error that a fault or `refuse` asks for comes from an endpoint that has begun."""
    return status == 402 or status >= 500
