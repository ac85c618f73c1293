"""The payment intents, charges and refunds of one trial, and what each endpoint does to them."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy

from crashsweep.model.target import Route
from crashsweep.provider.fields import as_text
from crashsweep.provider.message import Request, Response
from crashsweep.provider.replies import fill_reply
from crashsweep.provider.stripe import queries
from crashsweep.provider.stripe.errors import (
    DECLINE,
    Fields,
    Invalid,
    Object,
    error,
    integer,
    part_of,
    required,
)

# Stripe promises that search has a change within a minute, in normal times.
SEARCH_LAG = 60.0

_UNPAID = ("requires_payment_method", "requires_confirmation")
_SETTABLE = ("customer", "description", "payment_method", "receipt_email")
# A customer may have a default source, which the preset cannot know.
_WAYS_TO_PAY = {"payment_method", "payment_method_data", "confirmation_token", "source", "customer"}
_EXPANDABLE = {
    "latest_charge": "charge",
    "charge": "charge",
    "payment_intent": "payment_intent",
    "customer": "customer",
    "payment_method": "payment_method",
}


class Account:
    def __init__(self, wall: Callable[[], float]) -> None:
        self._wall = wall
        self._objects: list[Object] = []
        # By id, each object as every write to it left it, with the time of the write.
        self._versions: dict[str, list[tuple[float, Object]]] = {}
        # Ends the ids that the present request makes.
        self._serial = ""

    def answer(self, route: Route, request: Request, effect: int) -> Response | None:
        """None for an endpoint that the preset does not have."""
        if (action := _action(route)) is None:
            return None
        self._serial = str(effect)
        try:
            content = action(self, request)
        except Invalid as invalid:
            return error(*invalid.args)
        if isinstance(route.reply, Mapping):
            self._lay_over(
                content, fill_reply(route.reply, request.fields | {"effect": str(effect)})
            )
        if route.method == "POST":
            self._index()
        for name, path in request.fields.items():
            if name.partition(".")[0] == "expand":
                content = self._expanded(content, as_text(path).split("."))
        return Response.of(route.status or 200, content)

    def decline(self, route: Route, request: Request) -> Response | None:
        """A declined payment leaves its intent behind, and the error carries it."""
        self._serial = f"declined_{len(self._objects) + 1}"
        try:
            if _action(route) is Account.create:
                intent = self._new_intent(request.fields)
            elif _action(route) is Account.confirm:
                intent = self._intent(request.segments[2], *_UNPAID)
            else:
                return None
        except Invalid:
            return None
        intent.update(status=_UNPAID[0], payment_method=None, last_payment_error=DECLINE)
        self._index()
        return Response.of(402, {"error": DECLINE | {"payment_intent": intent}})

    def create(self, request: Request) -> Object:
        if confirm := _flag(request.fields, "confirm"):
            _need_a_way_to_pay(request.fields)
        intent = self._new_intent(request.fields)
        return self._pay(intent) if confirm else intent

    def update(self, request: Request) -> Object:
        fields = request.fields
        changes_payment = {"amount", "currency", "payment_method"} & fields.keys()
        intent = self._intent(request.segments[2], *(_UNPAID if changes_payment else ()))
        if "amount" in fields:
            intent["amount"] = integer(fields, "amount")
        intent |= {
            name: fields[name] or None for name in (*_SETTABLE, "currency") if name in fields
        }
        metadata = intent["metadata"] | _metadata(fields)
        intent["metadata"] = {name: value for name, value in metadata.items() if value}
        if changes_payment:
            intent["status"] = _UNPAID[bool(intent["payment_method"])]
        return intent

    def confirm(self, request: Request) -> Object:
        intent = self._intent(request.segments[2], *_UNPAID)
        _need_a_way_to_pay(intent | request.fields)
        intent["payment_method"] = request.fields.get("payment_method", intent["payment_method"])
        return self._pay(intent)

    def capture(self, request: Request) -> Object:
        intent = self._intent(request.segments[2], "requires_capture")
        amount = part_of(request.fields, "amount_to_capture", intent["amount"])
        intent.update(status="succeeded", amount_capturable=0, amount_received=amount)
        self._find("charge", intent["latest_charge"]).update(captured=True, amount_captured=amount)
        return intent

    def cancel(self, request: Request) -> Object:
        intent = self._intent(request.segments[2], *_UNPAID, "requires_capture")
        intent.update(status="canceled", amount_capturable=0, canceled_at=int(self._wall()))
        return intent

    def charge(self, request: Request) -> Object:
        fields = request.fields
        payment = _money(fields) | {name: fields.get(name) for name in _SETTABLE}
        captured = "capture" not in fields or _flag(fields, "capture")
        return self._new_charge(payment | {"metadata": _metadata(fields)}, captured=captured)

    def refund(self, request: Request) -> Object:
        fields = request.fields
        if not (name := fields.get("charge")):
            name = self._intent(required(fields, "payment_intent"), "succeeded")["latest_charge"]
        charge = self._find("charge", name)
        whole = charge["amount"]
        if charge["payment_intent"]:
            whole = self._intent(charge["payment_intent"], "succeeded")["amount_received"]
        if not (left := whole - charge["amount_refunded"]):
            message = f"Charge {name} has already been refunded."
            raise Invalid(400, "charge_already_refunded", message)
        amount = part_of(fields, "amount", left)
        charge.update(amount_refunded=charge["amount_refunded"] + amount, refunded=amount == left)
        refund = {name: charge[name] for name in ("currency", "payment_intent")}
        refund |= {"amount": amount, "charge": name, "reason": fields.get("reason")}
        return self._new("refund", "re", refund, status="succeeded", metadata=_metadata(fields))

    def retrieve(self, request: Request) -> Object:
        return self._find(request.segments[1].removesuffix("s"), request.segments[2])

    def listing(self, request: Request) -> Object:
        return queries.listing(request, self._all(request.segments[1].removesuffix("s")))

    def search(self, request: Request) -> Object:
        kind, found = request.segments[1].removesuffix("s"), []
        for now in self._all(kind):
            versions = self._versions.get(now["id"], ())
            if known := [then for at, then in versions if self._wall() >= at + SEARCH_LAG]:
                found.append((known[-1], now))
        return queries.search(request, kind, found)

    def _new(self, kind: str, prefix: str, values: Object, **more: object) -> Object:
        identity = {"id": f"{prefix}_{self._serial}", "object": kind, "created": int(self._wall())}
        self._objects.append(identity | {"livemode": False} | values | more)
        return self._objects[-1]

    def _new_intent(self, fields: Fields) -> Object:
        return self._new(
            "payment_intent",
            "pi",
            _money(fields) | {name: fields.get(name) for name in _SETTABLE},
            amount_capturable=0,
            amount_received=0,
            capture_method=fields.get("capture_method", "automatic"),
            client_secret=f"pi_{self._serial}_secret_test",
            last_payment_error=None,
            latest_charge=None,
            metadata=_metadata(fields),
            next_action=None,
            status=_UNPAID[bool(fields.get("payment_method"))],
        )

    def _new_charge(self, payment: Object, *, captured: bool) -> Object:
        return self._new(
            "charge",
            "ch",
            {name: payment[name] for name in ("amount", "currency", "metadata", *_SETTABLE)},
            amount_captured=payment["amount"] if captured else 0,
            amount_refunded=0,
            captured=captured,
            disputed=False,
            paid=True,
            payment_intent=payment.get("id"),
            refunded=False,
            status="succeeded",
        )

    def _pay(self, intent: Object) -> Object:
        captured = intent["capture_method"] != "manual"
        charge = self._new_charge(intent, captured=captured)
        intent.update(latest_charge=charge["id"], last_payment_error=None)
        if captured:
            intent.update(status="succeeded", amount_received=intent["amount"])
        else:
            intent.update(status="requires_capture", amount_capturable=intent["amount"])
        return intent

    def _lay_over(self, content: Object, reply: Object) -> None:
        """An id that the reply replaces is replaced wherever it stands."""
        for name in ("id", "latest_charge"):
            if name in reply and (old := content.get(name)):
                for each in self._objects:
                    each |= {key: reply[name] for key, value in each.items() if value == old}
        content |= reply

    def _index(self) -> None:
        """A write to an intent, or a refund, changes a charge too."""
        for each in self._objects:
            versions = self._versions.setdefault(each["id"], [])
            if not versions or versions[-1][1] != each:
                versions.append((self._wall(), deepcopy(each)))

    def _expanded(self, content: Object, path: list[str]) -> Object:
        """A copy. What the preset does not keep, such as a customer, expands to its id and kind."""
        if not path:
            return content
        name, *rest = path
        value = content.get(name)
        if isinstance(value, str) and (kind := _EXPANDABLE.get(name)):
            kept = (each for each in self._all(kind) if each["id"] == value)
            value = next(kept, {"id": value, "object": kind})
        if isinstance(value, dict):
            return content | {name: self._expanded(value, rest)}
        if name == "data" and isinstance(value, list):
            return content | {name: [self._expanded(each, rest) for each in value]}
        return content

    def _all(self, kind: str) -> list[Object]:
        return [each for each in reversed(self._objects) if each["object"] == kind]

    def _find(self, kind: str, name: str) -> Object:
        for each in self._all(kind):
            if each["id"] == name:
                return each
        raise Invalid(404, "resource_missing", f"No such {kind}: '{name}'")

    def _intent(self, name: str, *statuses: str) -> Object:
        intent = self._find("payment_intent", name)
        if statuses and intent["status"] not in statuses:
            message = f"This PaymentIntent's status is {intent['status']}."
            raise Invalid(400, "payment_intent_unexpected_state", message)
        return intent


def _action(route: Route) -> Callable[[Account, Request], Object] | None:
    return ACTIONS.get(re.sub(r"\{[^}]*\}", "{id}", f"{route.method} {route.path}"))


def _need_a_way_to_pay(fields: Fields) -> None:
    if not any(value and name.partition(".")[0] in _WAYS_TO_PAY for name, value in fields.items()):
        message = "A PaymentIntent needs a payment method before it is confirmed."
        raise Invalid(400, "payment_intent_unexpected_state", message)


def _flag(fields: Fields, name: str) -> bool:
    return as_text(fields.get(name)).lower() in ("true", "1")


def _money(fields: Fields) -> Object:
    return {"amount": integer(fields, "amount"), "currency": required(fields, "currency").lower()}


def _metadata(fields: Fields) -> dict[str, str]:
    return {
        name.removeprefix("metadata."): as_text(value)
        for name, value in fields.items()
        if name.startswith("metadata.")
    }


ACTIONS: dict[str, Callable[[Account, Request], Object]] = {
    "POST /v1/payment_intents": Account.create,
    "POST /v1/payment_intents/{id}": Account.update,
    "POST /v1/payment_intents/{id}/confirm": Account.confirm,
    "POST /v1/payment_intents/{id}/capture": Account.capture,
    "POST /v1/payment_intents/{id}/cancel": Account.cancel,
    "POST /v1/charges": Account.charge,
    "POST /v1/refunds": Account.refund,
    "GET /v1/payment_intents": Account.listing,
    "GET /v1/payment_intents/search": Account.search,
    "GET /v1/payment_intents/{id}": Account.retrieve,
    "GET /v1/charges": Account.listing,
    "GET /v1/charges/search": Account.search,
    "GET /v1/charges/{id}": Account.retrieve,
    "GET /v1/refunds": Account.listing,
    "GET /v1/refunds/{id}": Account.retrieve,
}
