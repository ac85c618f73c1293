"""Charges through the SDK's default host. It runs only where loopback is the one interface."""

import os
import subprocess
import sys
import time
from pathlib import Path

from crashsweep.model.target import Route, Target
from crashsweep.provider.authority import Authority
from crashsweep.provider.ledger import Ledger
from crashsweep.provider.routes import hosts_of
from crashsweep.provider.server import ProviderServer
from tests.provider.proxy import proxy

JOB = """
import stripe
stripe.api_key = "sk_test_fake"
intent = stripe.PaymentIntent.create(amount=5, currency="usd", confirm=True, payment_method="pm_1")
assert intent.status == "succeeded"
"""


def main(folder):
    # Some kernels give each namespace tunnel devices, which are down and have no address.
    up = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    assert [line.split()[0] for line in up.splitlines()] == ["lo"]

    route = Route("POST", "/v1/payment_intents", "api.stripe.com")
    target = Target(folder / "crashsweep.toml", (), (), (), routes=(route,))
    ledger = Ledger(target, time.monotonic, time.time)
    server = ProviderServer(ledger, target, lambda _, finish: finish())
    authority = Authority(hosts_of(target), folder)
    with proxy(authority, server.http_address) as url:
        env = os.environ | authority.env(url, os.environ)
        subprocess.run([sys.executable, "-c", JOB], env=env, check=True)
    assert [(call.route, call.outcome) for call in ledger.calls] == [(route.name, "effect")]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
