"""The events that Stripe sends to a webhook, and how it signs them."""

import hmac
from typing import Any

from crashsweep.provider.message import Request

SIGNATURE = "stripe-signature"
SECRET_VARIABLE, SECRET = "STRIPE_WEBHOOK_SECRET", "whsec_crashsweep"
# The field of an effect that names its connected account.
ACCOUNT = "stripe_account"
# For a client that asks for none.
API_VERSION = "2026-12-16.endive"


def version_of(request: Request) -> str:
    """Typed SDKs take only events of their own version, which they send with any beta flags."""
    return request.headers.get("stripe-version", "").partition(";")[0].strip() or API_VERSION


def event(
    name: str, kind: str, created: int, about: Any, version: str, account: str | None
) -> dict[str, Any]:
    return {
        "id": name,
        "object": "event",
        **({"account": account} if account else {}),
        "api_version": version,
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
