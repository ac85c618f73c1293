"""The order flow. A version that has runs is never edited: add another, and keep the old one."""

from dataclasses import replace

from reference_worker.saga.definition import Compensation, Flow, LocalStep, RemoteStep

LARGEST_UNAPPROVED_REFUND = 50_000  # cents

RESERVE = LocalStep(
    "reserve",
    change="reserve_stock",
    compensation=Compensation(LocalStep("release", change="release_stock"), owner="warehouse"),
)

REFUND = RemoteStep(
    "refund",
    path="/refunds",
    fields=("order_id", "amount"),
    key_lifetime=24 * 3600,
)

# Can be repeated, and can be compensated.
CHARGE = RemoteStep(
    "charge",
    path="/charges",
    fields=("order_id", "amount"),
    key_lifetime=24 * 3600,
    compensation=Compensation(
        REFUND,
        owner="payments",
        condition=lambda order: order["amount"] > 0,
        needs_approval=lambda order: order["amount"] > LARGEST_UNAPPROVED_REFUND,
    ),
)

# Takes no key, but can be looked up. Once a parcel has left, the run can only go forward.
SHIP = RemoteStep(
    "ship",
    path="/shipments",
    fields=("order_id", "sku", "quantity"),
    lookup="/shipments/{reference}",
    honours_deadline=True,
)

# No key, no lookup and never undone: if its outcome is unknown, only a person can find out.
NOTIFY = RemoteStep(
    "notify",
    path="/notifications",
    fields=("order_id",),
)

ORDER_V1 = Flow(
    "order",
    version=1,
    steps=(RESERVE, CHARGE, SHIP),
    on_success="fulfil_order",
    on_failure="cancel_order",
)
ORDER_V2 = replace(ORDER_V1, version=2, steps=(RESERVE, CHARGE, SHIP, NOTIFY))

CURRENT_ORDER_FLOW = ORDER_V2
FLOWS = {(flow.name, flow.version): flow for flow in (ORDER_V1, ORDER_V2)}
