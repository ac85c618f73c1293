"""Shows the bug on the real clock, with no harness. Give it the DATABASE_URL of an empty one."""

import asyncio
import os
import subprocess
import sys
from urllib.parse import urlsplit

COMMAND = [sys.executable, "-m", "procrastinate", "--app", "app.app"]
URL = urlsplit(os.environ["DATABASE_URL"])


async def stop_during_a_fetch(silent):
    fetching = asyncio.Event()

    async def copy(reader, writer):
        while data := await reader.read(65536):
            if b"procrastinate_fetch_job" in data:
                fetching.set()
                if silent:
                    return
            writer.write(data)

    async def proxy(reader, writer):
        replies, requests = await asyncio.open_connection(URL.hostname, URL.port)
        await asyncio.gather(copy(reader, requests), copy(replies, writer))

    server = await asyncio.start_server(proxy, "127.0.0.1")
    url = URL.geturl().replace(f":{URL.port}", f":{server.sockets[0].getsockname()[1]}")
    env = os.environ | {"DATABASE_URL": url}
    worker = await asyncio.create_subprocess_exec(*COMMAND, "worker", env=env)
    await fetching.wait()
    worker.terminate()
    try:
        await asyncio.wait_for(worker.wait(), 90)
    except TimeoutError:
        worker.kill()
        await worker.wait()
        return "still running 90 s after SIGTERM"
    return "stopped"


subprocess.run([*COMMAND, "schema", "--apply"], check=True)
print("with a reply:", asyncio.run(stop_during_a_fetch(silent=False)))
print("with silence:", asyncio.run(stop_during_a_fetch(silent=True)))
