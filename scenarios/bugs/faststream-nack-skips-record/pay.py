import json
import os
import urllib.request


def post_charge(order):
    """With KEYED set, the request has an idempotency key."""
    key = {"Idempotency-Key": f"charge-{order}"} if os.environ.get("KEYED") else {}
    body = json.dumps({"order": order, "amount": 100}).encode()
    headers = {"Content-Type": "application/json", **key}
    request = urllib.request.Request(os.environ["PROVIDER_URL"] + "/charges", body, headers)
    with urllib.request.urlopen(request, timeout=30) as reply:
        reply.read()
