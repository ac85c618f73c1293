"""Shows the bug on the real clock, with no harness. Give it the DATABASE_URL of an empty one."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from settings import Q_CLUSTER

provider = socket.create_server(("127.0.0.1", 0))
provider.settimeout(2 * Q_CLUSTER["retry"])
os.environ["PROVIDER_URL"] = f"http://127.0.0.1:{provider.getsockname()[1]}"
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"

subprocess.run([sys.executable, "-m", "django", "migrate", "--verbosity", "0"], check=True)
subprocess.run([sys.executable, "enqueue.py", "1"], check=True)
worker = subprocess.Popen([sys.executable, "-m", "django", "qcluster"], start_new_session=True)

unanswered = []
with suppress(TimeoutError):
    while len(unanswered) < 2 * Q_CLUSTER["max_attempts"]:
        unanswered.append(provider.accept())
os.killpg(worker.pid, signal.SIGKILL)
print(f"{len(unanswered)} attempts, with max_attempts = {Q_CLUSTER['max_attempts']}")
