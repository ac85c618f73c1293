"""The claim is a row lock, which ends with the connection, and the charge has a key."""

import asyncio

from billing import Invoice, Session, poll, provider
from sqlalchemy import select

NEXT = select(Invoice).filter_by(status="due").limit(1).with_for_update(skip_locked=True)


async def collect() -> None:
    async with Session.begin() as session:
        if not (invoice := await session.scalar(NEXT)):
            return
        body = {"invoice": invoice.id, "amount": invoice.amount}
        headers = {"Idempotency-Key": f"invoice-{invoice.id}"}
        (await provider.post("/charges", json=body, headers=headers)).raise_for_status()
        invoice.status = "paid"


asyncio.run(poll(collect))
