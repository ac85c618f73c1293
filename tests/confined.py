"""`crashsweep points` in a network namespace that has loopback only, for a job made of commands."""

import json
import subprocess
import sys

import pytest

from scenarios.examples.isolation import isolate
from tests.targets import APPS, TINY, write

URL = "https://api.example.test/charges"
ROUTE = f'[route."POST {URL}"]\n'
WORKER = f"""
import json, os, subprocess, sys
sys.path.insert(0, {str(APPS)!r})
import tiny
def perform(job, attempt):
    done = subprocess.run([*json.loads(os.environ["CLIENT"]), job])
    return "failed" if done.returncode else "paid"
tiny.perform = perform
tiny.work()
"""
PAID = """
[state]
order = { redis = "GET order:{job}" }
[expect.state]
order = [["paid"]]
"""


def python(code):
    return [sys.executable, "-c", f"import sys; job, url = sys.argv[1], {URL!r}\n{code}"]


def points(folder, client, tables=ROUTE, *flags, env=None, **keys):
    """Gives the exit status and all the output. The client gets the job's id as its last word."""
    keys = {
        "declared": False,
        "worker": [*TINY[:-1], "-B", "-c", WORKER],
        "horizon": "1 min",
        **keys,
    }
    path = write(folder, "", tables + PAID, {"CLIENT": json.dumps(client), **(env or {})}, **keys)
    command = isolate(path, [sys.executable, "-m", "crashsweep", "points", str(path), *flags])
    if not command:
        pytest.skip("a test of blocking needs `unshare --net` and `ip`")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout
