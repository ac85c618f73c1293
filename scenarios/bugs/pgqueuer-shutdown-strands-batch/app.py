import asyncio
import os
import signal
import sys
from datetime import timedelta

import asyncpg
from pay import post
from pgqueuer import AsyncpgDriver, PgQueuer, Queries


async def work(driver):
    pgq = PgQueuer(driver)

    @pgq.entrypoint("charge")
    async def charge(job):
        await asyncio.to_thread(post, "/charges", int(job.payload))

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, pgq.shutdown.set)
    await pgq.run(dequeue_timeout=timedelta(seconds=1), heartbeat_timeout=timedelta(seconds=10))


async def main(command, order_id=None):
    connection = await asyncpg.connect(os.environ["DATABASE_URL"])
    driver = AsyncpgDriver(connection)
    if command == "setup":
        await Queries(driver).install()
    elif command == "enqueue":
        await Queries(driver).enqueue("charge", order_id.encode())
    else:
        await work(driver)
    await connection.close()


asyncio.run(main(*sys.argv[1:]))
