"""Placing an order, and the job that starts its run."""

from typing import Any

from reference_worker.database import Database
from reference_worker.errors import Permanent, UsageError
from reference_worker.flows import CURRENT_ORDER_FLOW


def place_order(database: Database, order_id: int, sku: str, quantity: int) -> int:
    """Write an order and its job, both or neither, and return the order's revision.

    Safe to repeat, so a caller that got no answer can simply call again.
    """
    wanted: dict[str, Any] = {"order_id": order_id, "sku": sku, "quantity": quantity}
    latest = database.one("place_order", **wanted) or database.one("latest_revision", **wanted)
    if latest is None:
        raise UsageError(f"there is no product {sku!r}")
    if (latest["sku"], latest["quantity"]) != (sku, quantity):
        raise UsageError(f"order {order_id} can be revised only once it has been cancelled")
    return int(latest["revision"])


def start_order_run(payload: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    for name in ("order_id", "revision"):
        if name not in payload:
            raise Permanent(f"missing_field:{name}")
        if type(payload[name]) is not int:
            raise Permanent(f"invalid_field:{name}")
    flow = CURRENT_ORDER_FLOW
    return "start_order_run", {
        "order_id": payload["order_id"],
        "revision": payload["revision"],
        "flow": flow.name,
        "version": flow.version,
        "plan": [step.name for step in flow.steps],
    }


HANDLERS = {"order.placed": start_order_run}
