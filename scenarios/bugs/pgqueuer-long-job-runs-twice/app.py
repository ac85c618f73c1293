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

    @pgq.entrypoint("export", retry_timer=timedelta(seconds=45))
    async def export(job):
        await asyncio.sleep(200)  # stands for building a large file
        await asyncio.to_thread(post, "/deliveries", int(job.payload))

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, pgq.shutdown.set)
    await pgq.run(dequeue_timeout=timedelta(seconds=5))


async def main(command, order_id=None):
    connection = await asyncpg.connect(os.environ["DATABASE_URL"])
    driver = AsyncpgDriver(connection)
    if command == "setup":
        await Queries(driver).install()
    elif command == "enqueue":
        await Queries(driver).enqueue("export", order_id.encode())
    else:
        await work(driver)
    await connection.close()


asyncio.run(main(*sys.argv[1:]))
