import asyncio
import os
import sys
from datetime import timedelta

from docket import Docket, Perpetual, Worker
from pay import post

URL = os.environ["REDIS_URL"]
HOURLY = Perpetual(every=timedelta(hours=1), automatic=True)


async def charge(order_id: int):
    await asyncio.to_thread(post, "/charges", order_id)


async def tidy(schedule: Perpetual = HOURLY):
    """Hourly housekeeping, so that one task is always waiting in the future."""


tasks = [charge, tidy]


async def main(command, order_id=None):
    if command == "enqueue":
        async with Docket(name="shop", url=URL) as docket:
            await docket.add(charge)(int(order_id))
    else:
        await Worker.run(
            docket_name="shop",
            url=URL,
            tasks=["app:tasks"],
            redelivery_timeout=timedelta(seconds=3),
            reconnection_delay=timedelta(seconds=1),
        )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
