"""The Stripe preset: payment intents and refunds, with the state that makes a repeat visible."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from crashsweep.model.target import Route
from crashsweep.provider.fields import as_text, flatten
from crashsweep.provider.message import Request, Response
from crashsweep.provider.replies import fill_reply

HOST = "api.stripe.com"
KEY_TTL = 24 * 3600.0

Object = dict[str, Any]

_CLAUSE = re.compile(r"""(\w+)(?:\[['"]([^'"]+)['"]\])?:(?:'([^']*)'|"([^"]*)"|(\d+))""")


class _Invalid(Exception):
    """Its arguments are those of `error`."""


def routes(host: str) -> list[Route]:
    return [
        Route(
            method,
            path,
            host,
            key_ttl=KEY_TTL,
            replay_errors=True,
            undone_by="POST /v1/refunds" if path == "/v1/payment_intents" else None,
        )
        if method == "POST"
        else Route(method, path, host, effect=False)
        for method, path in (name.split() for name in _ACTIONS)
    ]


def error(status: int, code: str, message: str) -> Response:
    """The SDKs choose their exception by status and `type`."""
    body = {"type": "invalid_request_error", "code": code, "message": message}
    if status == 402:
        body = {
            "type": "card_error",
            "code": "card_declined",
            "decline_code": "generic_decline",
            "message": "Your card was declined.",
        }
    elif status == 429:
        body["code"] = "rate_limit"
    elif status >= 500:
        body = {"type": "api_error", "message": message}
    elif code == "idempotency_error":
        body = {"type": code, "message": message}
    return Response.of(status, {"error": body})


class Account:
    """The objects of one trial."""

    def __init__(self, wall: Callable[[], float]) -> None:
        self._wall = wall
        self._objects: dict[str, Object] = {}
        self._effect = 0

    def answer(self, route: Route, request: Request, effect: int) -> Response | None:
        """None for an endpoint that the preset does not have."""
        action = _ACTIONS.get(re.sub(r"\{[^}]*\}", "{id}", f"{route.method} {route.path}"))
        if action is None:
            return None
        self._effect = effect
        try:
            content = action(self, request)
        except _Invalid as invalid:
            return error(*invalid.args)
        if isinstance(route.reply, Mapping):
            content |= fill_reply(route.reply, request.fields | {"effect": str(effect)})
            if "id" in content:
                self._objects[content["id"]] = content
        return Response.of(route.status or 200, content)

    def create(self, request: Request) -> Object:
        fields = request.fields
        amount, currency = _amount(fields, "amount"), _required(fields, "currency")
        intent: Object = self._new("payment_intent", "pi", fields) | {
            "amount": amount,
            "amount_capturable": 0,
            "amount_received": 0,
            "currency": currency.lower(),
            "capture_method": fields.get("capture_method", "automatic"),
            "client_secret": f"pi_{self._effect}_secret_test",
            "last_payment_error": None,
            "latest_charge": None,
            "next_action": None,
            "status": "requires_payment_method",
        }
        for name in ("customer", "description", "payment_method", "receipt_email"):
            intent[name] = fields.get(name)
        if as_text(fields.get("confirm")).lower() in ("true", "1"):
            self._charge(intent)
        elif intent["payment_method"]:
            intent["status"] = "requires_confirmation"
        self._objects[intent["id"]] = intent
        return intent

    def confirm(self, request: Request) -> Object:
        intent = self._intent(
            request.segments[2], "requires_payment_method", "requires_confirmation"
        )
        intent["payment_method"] = request.fields.get("payment_method", intent["payment_method"])
        self._charge(intent)
        return intent

    def capture(self, request: Request) -> Object:
        intent = self._intent(request.segments[2], "requires_capture")
        amount = _amount(request.fields, "amount_to_capture", most=intent["amount"])
        intent.update(status="succeeded", amount_capturable=0, amount_received=amount)
        return intent

    def cancel(self, request: Request) -> Object:
        intent = self._intent(
            request.segments[2],
            "requires_payment_method",
            "requires_confirmation",
            "requires_capture",
        )
        intent.update(status="canceled", amount_capturable=0, canceled_at=int(self._wall()))
        return intent

    def refund(self, request: Request) -> Object:
        fields = request.fields
        if charge := fields.get("charge"):
            charged = {each["latest_charge"]: each["id"] for each in self._all("payment_intents")}
            intent = self._intent(charged.get(charge, charge), "succeeded")
        else:
            intent = self._intent(_required(fields, "payment_intent"), "succeeded")
        earlier = [each for each in self._all("refunds") if each["payment_intent"] == intent["id"]]
        left = intent["amount_received"] - sum(each["amount"] for each in earlier)
        if not left:
            message = f"Charge {intent['latest_charge']} has already been refunded."
            raise _Invalid(400, "charge_already_refunded", message)
        refund: Object = self._new("refund", "re", fields) | {
            "amount": _amount(fields, "amount", most=left),
            "charge": intent["latest_charge"],
            "currency": intent["currency"],
            "payment_intent": intent["id"],
            "reason": fields.get("reason"),
            "status": "succeeded",
        }
        self._objects[refund["id"]] = refund
        return refund

    def retrieve(self, request: Request) -> Object:
        return self._find(request.segments[1].removesuffix("s"), request.segments[2])

    def listing(self, request: Request) -> Object:
        filters = {"customer", "payment_intent", "charge"} & request.fields.keys()
        found = [
            each
            for each in self._all(request.segments[1])
            if all(each.get(name) == request.fields[name] for name in filters)
        ]
        return {"object": "list", "url": request.path, "has_more": False, "data": found}

    def search(self, request: Request) -> Object:
        query = _required(request.fields, "query")
        joiners = set(_CLAUSE.sub(" ", query).split())
        wanted = [
            (f"{name}.{key}" if key else name, "".join(value).lower())
            for name, key, *value in _CLAUSE.findall(query)
        ]
        if not wanted or joiners not in (set(), {"AND"}, {"OR"}):
            message = "The preset searches only by field:'value', joined with AND or with OR."
            raise _Invalid(400, "parameter_invalid", message)
        join = any if "OR" in joiners else all
        found = [
            each
            for each in self._all("payment_intents")
            if join(as_text(flatten(each).get(name)).lower() == value for name, value in wanted)
        ]
        page = {"url": request.path, "has_more": False, "next_page": None, "data": found}
        return {"object": "search_result", **page}

    def _new(self, kind: str, prefix: str, fields: Mapping[str, Any]) -> Object:
        return {
            "id": f"{prefix}_{self._effect}",
            "object": kind,
            "created": int(self._wall()),
            "livemode": False,
            "metadata": {
                name.removeprefix("metadata."): as_text(value)
                for name, value in fields.items()
                if name.startswith("metadata.")
            },
        }

    def _charge(self, intent: Object) -> None:
        intent["latest_charge"] = f"ch_{self._effect}"
        if intent["capture_method"] == "manual":
            intent.update(status="requires_capture", amount_capturable=intent["amount"])
        else:
            intent.update(status="succeeded", amount_received=intent["amount"])

    def _all(self, collection: str) -> list[Object]:
        newest_first = reversed(self._objects.values())
        return [each for each in newest_first if f"{each['object']}s" == collection]

    def _find(self, kind: str, name: str) -> Object:
        found = self._objects.get(name)
        if not found or found["object"] != kind:
            raise _Invalid(404, "resource_missing", f"No such {kind}: '{name}'")
        return found

    def _intent(self, name: str, *statuses: str) -> Object:
        intent = self._find("payment_intent", name)
        if intent["status"] not in statuses:
            message = f"This PaymentIntent's status is {intent['status']}."
            raise _Invalid(400, "payment_intent_unexpected_state", message)
        return intent


def _required(fields: Mapping[str, Any], name: str) -> str:
    if fields.get(name) in (None, ""):
        raise _Invalid(400, "parameter_missing", f"Missing required param: {name}.")
    return as_text(fields[name])


def _amount(fields: Mapping[str, Any], name: str, most: int | None = None) -> int:
    """A positive amount. Where there is a `most`, that is also the default."""
    if most is not None and name not in fields:
        return most
    text = _required(fields, name)
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise _Invalid(400, "parameter_invalid_integer", f"Invalid positive integer: {text}")
    if most is not None and int(text) > most:
        raise _Invalid(400, "amount_too_large", f"{name} is greater than {most}.")
    return int(text)


_ACTIONS: dict[str, Callable[[Account, Request], Object]] = {
    "POST /v1/payment_intents": Account.create,
    "POST /v1/payment_intents/{id}/confirm": Account.confirm,
    "POST /v1/payment_intents/{id}/capture": Account.capture,
    "POST /v1/payment_intents/{id}/cancel": Account.cancel,
    "POST /v1/refunds": Account.refund,
    "GET /v1/payment_intents": Account.listing,
    "GET /v1/payment_intents/search": Account.search,
    "GET /v1/payment_intents/{id}": Account.retrieve,
    "GET /v1/refunds": Account.listing,
    "GET /v1/refunds/{id}": Account.retrieve,
}
