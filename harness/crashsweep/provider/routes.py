"""Which routes a target has, and which of them a request is for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from urllib.parse import parse_qsl

from crashsweep.model.errors import UsageError
from crashsweep.model.target import IDEMPOTENCY_KEY, Provider, Route, Target
from crashsweep.provider.message import Request, host_name
from crashsweep.provider.stripe import rules as stripe

MAIL = "SMTP"

_PARAMETER = re.compile(r"\{([\w.-]+)\}")
_ID = re.compile(
    r"""\d+
    | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12} | [0-9a-f]{16,}
    | [a-z]+([_-][a-z]+)*[_-](?!v\d+$)[a-z]*\d[a-z0-9_-]*   # ch_1, order-482913057
    | .*\d{6}.*""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Match:
    route: Route
    parameters: dict[str, str] = field(default_factory=dict)
    assumed: bool = False
    # For a lookup: the name of the route whose effects it finds.
    finds: str | None = None


def providers_of(target: Target) -> tuple[Provider, ...]:
    """The declared providers with their hosts settled. Naming Stripe's host implies its preset."""
    providers = []
    for provider in target.providers:
        named = provider.name == "stripe" or host_name(provider.host) == stripe.HOST
        if provider.preset or (named and not provider.app):
            provider = replace(provider, preset="stripe", host=provider.host or stripe.HOST)
        providers.append(provider)
    routed = {host_name(route.host) for route in target.routes}
    if stripe.HOST in routed - {host_name(provider.host) for provider in providers}:
        providers.append(Provider("stripe", stripe.HOST, "stripe"))
    return tuple(providers)


def hosts_of(target: Target) -> set[str]:
    """The host names that the provider answers for."""
    named = [route.host for route in target.routes] + [each.host for each in providers_of(target)]
    return {name for host in named if (name := host_name(host))}


def routes_of(target: Target) -> tuple[Route, ...]:
    """Declared routes, then those of presets. References are spelt as `Call.route` spells them."""
    presets = {
        _shape(route): route
        for provider in providers_of(target)
        if provider.preset
        for route in stripe.routes(provider.host or stripe.HOST)
    }
    routes = [_override(presets.pop(_shape(route), None), route) for route in target.routes]
    routes += presets.values()

    def spelt(reference: str | None, beside: Route) -> str | None:
        return reference and resolve(reference, routes, beside.host).name

    return tuple(
        replace(
            route,
            undone_by=spelt(route.undone_by, route),
            or_undone_by=spelt(route.or_undone_by, route),
            lookup=spelt(route.lookup, route),
            same_as=_original(route, routes, target),
        )
        for route in routes
    )


def _original(route: Route, routes: list[Route], target: Target) -> str | None:
    """Where `same_as` leads in the end. Routes that name each other all lead to one of them."""
    chain = [route]
    while (last := chain[-1]).same_as:
        following = resolve(last.same_as, routes, last.host)
        if following == last:
            raise UsageError(f'{target.path}: route."{last.name}".same_as must name another route')
        if following in chain:
            chain.append(min(chain[chain.index(following) :], key=routes.index))
            break
        chain.append(following)
    return None if chain[-1] == route else chain[-1].name


def parse_route(name: str) -> Route:
    """The route that `POST /charges` names, with the behaviour assumed of an undeclared one."""
    method, _, path = name.strip().partition(" ")
    path, host = path.strip(), None
    if origin := re.match(r"https?://([^/]+)", path):
        path, host = path[origin.end() :] or "/", origin[1]
    return Route.assumed(method.upper(), path, host)


def resolve(reference: str, routes: Iterable[Route], host: str | None = None) -> Route:
    """The route that a reference means. It may omit the host, and name parameters differently."""
    wanted = parse_route(reference)
    home = replace(wanted, host=wanted.host or host)
    alike = [route for route in routes if _shape(route)[1:] == _shape(wanted)[1:]]
    for candidate in (home, wanted):
        for route in alike:
            if _shape(route) == _shape(candidate):
                return route
    return alike[0] if len(alike) == 1 and not wanted.host else home


class Router:
    def __init__(self, target: Target) -> None:
        self.routes = routes_of(target)
        self.hosts = hosts_of(target)
        self.faked = {host_name(provider.host) for provider in target.providers if provider.app}

        references = [name for r in self.routes for name in (r.undone_by, r.same_as) if name]
        references += [hook.after for hook in target.webhooks]
        for case in target.cases:
            references += [*case.refuse, *case.expect.effects]
        # A route that is only referred to is still assumed, but goes by the name that it was given.
        implied = [resolve(reference, self.routes) for reference in references]
        known = [
            *(Match(parse_route(r.lookup), finds=r.name) for r in self.routes if r.lookup),
            *(Match(route) for route in self.routes),
            *(Match(route, assumed=True) for route in implied if route not in self.routes),
        ]
        self._known = sorted(known, key=lambda match: _vagueness(match.route))

    def match(self, request: Request) -> Match:
        found = [
            replace(match, parameters=parameters)
            for match in self._known
            if (parameters := _parameters(match.route, request)) is not None
        ]
        for match in found:
            if host_name(match.route.host) == request.host:
                return match
        # A client that ignores proxies is pointed at PROVIDER_URL, and keeps its vendor's paths.
        if found and request.host is None and None not in self.faked:
            return found[0]

        path, ids = "", dict[str, str]()
        for segment in request.segments:
            if _ID.fullmatch(segment):
                ids[f"id{len(ids) + 1}" if ids else "id"] = segment
                segment = "{id}"
            path += f"/{segment}"
        return Match(Route.assumed(request.method, path, request.host), ids, assumed=True)


def _override(preset: Route | None, declared: Route) -> Route:
    if declared.method == MAIL and declared.idempotency == IDEMPOTENCY_KEY:
        return replace(declared, idempotency="none")
    if preset is None:
        return declared
    values = ((each, getattr(declared, each.name)) for each in fields(Route))
    return replace(preset, **{each.name: value for each, value in values if value != each.default})


def _shape(route: Route) -> tuple[str | None, str, str]:
    return host_name(route.host), route.method, _PARAMETER.sub("{}", route.path).rstrip("/")


def _vagueness(route: Route) -> tuple[list[bool], bool]:
    """Sorts `/charges/search` before `/charges/{id}`, and a route with a query before its path."""
    path, _, query = route.path.partition("?")
    return ["{" in segment for segment in path.strip("/").split("/")], not query


def _parameters(route: Route, request: Request) -> dict[str, str] | None:
    path, _, query = route.path.partition("?")
    templates = path.strip("/").split("/")
    if route.method != request.method or len(templates) != len(request.segments):
        return None
    given = dict(parse_qsl(request.query))
    pairs = list(zip(templates, request.segments, strict=True))
    pairs += [(template, given.get(name, "")) for name, template in parse_qsl(query)]

    parameters: dict[str, str] = {}
    for template, value in pairs:
        pieces = _PARAMETER.split(template)
        found = re.fullmatch("(.+)".join(map(re.escape, pieces[::2])), value)
        if not found:
            return None
        parameters.update(zip(pieces[1::2], found.groups(), strict=True))
    return parameters
