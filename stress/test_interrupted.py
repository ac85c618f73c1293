"""Fifty runs, each interrupted at a random moment, leave nothing behind."""

import random
import signal
import subprocess

from tests.processes import watched
from tests.targets import TINY, write

RUNS = 50


def test_fifty_interrupted_runs_leave_nothing_behind(tmp_path):
    # The enqueuer greets Postgres too, so that both stores are running.
    greet = "import os, psycopg; psycopg.connect(os.environ['DATABASE_URL']).execute('select 1')"
    enqueue = ["sh", "-c", '"$0" -c "$1" && shift && exec "$@"', TINY[0], greet, *TINY, "{job}"]
    write(tmp_path, services=["postgres", "redis"], enqueue=enqueue)
    chance = random.Random(1)
    with watched(tmp_path) as world:
        for _ in range(RUNS):
            number = chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
            run = world.start("run", "--fault", "freeze,all", "-n", "2")
            try:
                # The moment is the input here, not a guess at when something is done.
                run.wait(chance.uniform(0.2, 7))
            except subprocess.TimeoutExpired:
                world.note_family(run)
                run.send_signal(number)
            _, errors = run.communicate()
            if number != signal.SIGKILL:
                assert "Traceback" not in errors, errors
                assert world.processes() == []
        following = world.start("points")
        following.communicate()
        assert (following.returncode, world.left()) == (0, [])
