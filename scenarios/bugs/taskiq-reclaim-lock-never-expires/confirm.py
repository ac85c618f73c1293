"""Shows the bug on the real clock, with no harness. Give it the REDIS_URL of an empty server."""

import os
import signal
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import redis

WORKER = ["taskiq", "worker", "app:broker", "--workers", "1", "--log-level", "ERROR"]
LOCK = "autoclaim:taskiq:taskiq"


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        calls.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()


def holds_the_lock(worker):
    if not store.exists(LOCK):
        return False
    os.killpg(worker.pid, signal.SIGSTOP)
    if store.ping() and store.exists(LOCK):
        return True
    os.killpg(worker.pid, signal.SIGCONT)
    return False


calls, store = [], redis.Redis.from_url(os.environ["REDIS_URL"])
provider = HTTPServer(("127.0.0.1", 0), Provider)
provider.timeout = 60
os.environ["PROVIDER_URL"] = f"http://127.0.0.1:{provider.server_port}"

first = subprocess.Popen(WORKER, start_new_session=True)
while not holds_the_lock(first):
    pass
os.killpg(first.pid, signal.SIGKILL)
print(f"killed with the lock held; its TTL is {store.ttl(LOCK)}")

# A job that a dead consumer took an hour ago.
subprocess.run([sys.executable, "enqueue.py", "1"], check=True)
[[_, [(entry, _)]]] = store.xreadgroup("taskiq", "dead", {"taskiq": ">"})
store.xclaim("taskiq", "taskiq", "dead", 0, [entry], idle=3_600_000)

second = subprocess.Popen(WORKER, start_new_session=True)
provider.handle_request()
os.killpg(second.pid, signal.SIGKILL)
print("the job ran" if calls else "the job did not run in 60 s")
