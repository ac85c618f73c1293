"""The events that Stripe sends to a webhook, and how it signs them."""

import hmac
from typing import Any

SIGNATURE = "stripe-signature"
SECRET_VARIABLE, SECRET = "STRIPE_WEBHOOK_SECRET", "whsec_crashsweep"


def event(name: str, kind: str, created: int, about: Any) -> dict[str, Any]:
    return {
        "id": name,
        "object": "event",
        "api_version": None,
        "created": created,
        "data": {"object": about},
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": None, "idempotency_key": None},
        "type": kind,
    }


def signature(body: bytes, secret: str, now: int) -> str:
    """Each attempt is signed anew, so a late one is within the SDKs' five minutes."""
    digest = hmac.new(secret.encode(), b"%d.%s" % (now, body), "sha256").hexdigest()
    return f"t={now},v1={digest}"
