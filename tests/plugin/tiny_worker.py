"""A queue worker on bare sockets, which starts in a few milliseconds. An argument is enqueued.

It keeps a job in Redis until that is done, so it charges twice unless `KEY` is set.
"""

import os
import socket
import sys

assert "PYTEST_CURRENT_TEST" not in os.environ, "an app could mistake this for its own tests"


def connect(port):
    return socket.create_connection(("127.0.0.1", int(os.environ[port]))).makefile("rwb")


def redis(*words):
    link.write(f"*{len(words)}\r\n".encode())
    link.write("".join(f"${len(word)}\r\n{word}\r\n" for word in words).encode())
    link.flush()
    head = link.readline()
    assert head, "the connection closed"
    return link.readline().strip().decode() if head[:1] == b"$" and head[1:2] != b"-" else None


def charge(job):
    key = f"Idempotency-Key: charge-{job}\r\n" if os.environ.get("KEY") else ""
    with connect("PROVIDER_PORT") as http:
        http.write(f"POST /charges?order={job} HTTP/1.1\r\nHost: localhost\r\n{key}".encode())
        http.write(b"Connection: close\r\n\r\n")
        http.flush()
        assert http.read().startswith(b"HTTP/1.1 20")


link = connect("REDIS_PORT")
if sys.argv[1:]:
    redis("LPUSH", "jobs", sys.argv[1])
    sys.exit()
redis("RPOPLPUSH", "claimed", "jobs")
while True:
    job = redis("BRPOPLPUSH", "jobs", "claimed", "0")
    charge(job)
    redis("LREM", "claimed", "1", job)
