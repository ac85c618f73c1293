"""Commits a claim that never expires, and gives it back if the charge raises."""

import asyncio

import httpx
from billing import Invoice, Session, poll, provider
from sqlalchemy import select

NEXT = select(Invoice).filter_by(status="due").limit(1).with_for_update(skip_locked=True)


async def collect() -> None:
    async with Session() as session:
        if not (invoice := await session.scalar(NEXT)):
            return
        invoice.status = "collecting"
        await session.commit()
        try:
            body = {"invoice": invoice.id, "amount": invoice.amount}
            (await provider.post("/charges", json=body)).raise_for_status()
            invoice.status = "paid"
        except httpx.HTTPError:
            invoice.status = "due"
        await session.commit()


asyncio.run(poll(collect))
