"""Invoices, collected by a worker that polls their table. Usage: billing.py setup | add NUMBER"""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from traceback import print_exc

import httpx
from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

engine = create_async_engine(
    make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+asyncpg")
)
Session = async_sessionmaker(engine, expire_on_commit=False)
provider = httpx.AsyncClient(base_url=os.environ["PROVIDER_URL"], timeout=10)


class Base(DeclarativeBase):
    pass


class Invoice(Base):
    __tablename__ = "invoices"

    id: Mapped[int] = mapped_column(primary_key=True)
    amount: Mapped[int]
    status: Mapped[str] = mapped_column(default="due")


async def poll(collect: Callable[[], Awaitable[None]]) -> None:
    """Call `collect` every ten seconds until SIGTERM, whatever it raises."""
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    while not stop.is_set():
        try:
            await collect()
        except Exception:
            print_exc()
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 10)
    await engine.dispose()


async def main(command: str, number: str = "") -> None:
    if command == "setup":
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
    else:
        async with Session.begin() as session:
            session.add(Invoice(id=int(number), amount=100))
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
