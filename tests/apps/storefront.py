"""A shop with a web process, webhooks and a command for cron. FLAWS names what it does wrong."""

import hmac
import json
import os
import signal
import sys
import time

import tiny
from tiny import redis

FLAWS = set(os.environ.get("FLAWS", "").split())


def place(order):
    writes = [("SET", f"order:{order}", "pending", "NX"), ("ZADD", "jobs", "NX", 0, order)]
    if "new-id" in FLAWS:
        order = os.urandom(12).hex()
        writes = [("SET", f"order:{order}", "pending"), ("ZADD", "jobs", 0, order)]
    elif redis("EXISTS", f"order:{order}"):
        return 200, {"order": order}
    if "dual-write" in FLAWS:
        for write in writes:
            redis(*write)
    else:
        redis.atomically(*writes)
    return 201, {"order": order}


def paid(order):
    """Ships it. The worker leaves a job that looks the charge up, should this never be called."""
    if "forgets-early" in FLAWS and redis("GET", f"order:{order}") != "charging":
        return 200, {}
    key = None if "ships-again" in FLAWS else f"ship-{order}"
    tiny.call("POST", "/shipments", key, order=order)
    redis.atomically(("SET", f"order:{order}", "paid"), ("ZREM", "jobs", order))
    return 200, {}


def charge(order, attempt):
    if attempt > 1 and "cancels" in FLAWS:
        return redis.atomically(("SET", f"order:{order}", "cancelled"), ("ZREM", "jobs", order))
    tiny.call("POST", "/charges", f"charge-{order}", order=order)
    if "trusts" in FLAWS:
        return redis.atomically(("SET", f"order:{order}", "charging"), ("ZREM", "jobs", order))
    return paid(order) if attempt > 1 else None


def signed(headers, body):
    parts = dict(part.split("=") for part in headers["stripe-signature"].split(","))
    secret = os.environ["STRIPE_WEBHOOK_SECRET"].encode()
    wanted = hmac.new(secret, f"{parts['t']}.".encode() + body, "sha256").hexdigest()
    return wanted == parts["v1"] and abs(time.time() - int(parts["t"])) < 300


def answer(link):
    if not (line := link.readline()):
        return
    headers = dict(
        text.decode().strip().lower().split(": ", 1) for text in iter(link.readline, b"\r\n")
    )
    body = link.read(int(headers["content-length"]))
    path, fields = line.split()[1].decode(), json.loads(body)
    try:
        if path == "/orders":
            status, reply = place(fields["id"])
        elif path == "/hooks" and ("stripe-signature" not in headers or signed(headers, body)):
            status, reply = paid(fields["order"])
        else:
            status, reply = 404, {"error": "no such page"}
    except OSError:
        status, reply = 503, {}
    link.write(f"HTTP/1.0 {status} Done\r\n\r\n{json.dumps(reply)}".encode())
    link.flush()


def serve(port):
    server = tiny.socket.create_server(("127.0.0.1", int(port)))
    signal.signal(signal.SIGTERM, lambda *_: (tiny.stopping.set(), server.close()))
    while not tiny.stopping.is_set():
        try:
            with server.accept()[0] as client, client.makefile("rwb") as link:
                answer(link)
        except OSError:
            pass


def drain():
    if os.environ.get("AT") == time.strftime("%H:%M", time.gmtime()):
        tiny.put_back()
    while claimed := tiny.claim():
        tiny.handle(*claimed)


if __name__ == "__main__":
    if sys.argv[1] == "web":
        serve(sys.argv[2])
    elif sys.argv[1] == "drain":
        drain()
    else:
        tiny.handle = charge
        tiny.work()
