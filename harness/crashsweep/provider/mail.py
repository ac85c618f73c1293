"""One SMTP connection to the provider. An accepted message is an effect on the route `SMTP`."""

import asyncio
import logging
from email.parser import BytesHeaderParser
from typing import cast
from urllib.parse import urlencode

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session

from crashsweep.provider.connection import Desk
from crashsweep.provider.fields import MAX_BODY
from crashsweep.provider.ledger import Answer
from crashsweep.provider.message import Request
from crashsweep.provider.routes import MAIL

_STATUSES = {250: "2.0.0 Queued as", 451: "4.3.0 Try again later", 550: "5.7.1 Refused"}
# aiosmtpd insists on an idle timeout, which would run on the real clock.
_NEVER = 10**9

# Without a handler, its warning at each login would be printed in the middle of the report.
logging.getLogger("mail.log").addHandler(logging.NullHandler())


class MailConnection(SMTP):
    # Real servers take lines far longer than the 1,000 bytes of RFC 5321.
    line_length_limit = 2**20

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        super().__init__(
            _Mailbox(desk),
            hostname="localhost",
            ident="crashsweep",
            data_size_limit=MAX_BODY,
            enable_SMTPUTF8=True,
            timeout=_NEVER,
            auth_require_tls=False,
            authenticator=lambda *_: AuthResult(success=True),
            loop=asyncio.get_running_loop(),
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._link = cast(asyncio.Transport, transport)
        self._desk.track(self._link, opened=True)
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._desk.track(self._link, opened=False)
        super().connection_lost(error)


class _Mailbox:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def handle_EHLO(
        self, server: SMTP, session: Session, envelope: Envelope, name: str, offers: list[str]
    ) -> list[str]:
        """The relay answers STARTTLS, and this server never sees it."""
        session.host_name = name
        return [offers[0], "250-STARTTLS", *offers[1:]]

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        content = envelope.original_content or b""
        own = BytesHeaderParser().parsebytes(content.partition(b"\r\n\r\n")[0])
        headers = {name.lower(): str(value) for name, value in own.items()}
        addresses = {"from": envelope.mail_from or "", "to": ", ".join(envelope.rcpt_tos)}
        request = Request(
            MAIL,
            "",
            query=urlencode(addresses, errors="replace"),
            headers=headers | {"content-type": "message/rfc822"},
            body=content,
        )
        answers: asyncio.Queue[Answer] = asyncio.Queue()
        self._desk.submit(request, answers.put_nowait)
        call = (await answers.get()).call
        return f"{call.status} {_STATUSES[call.status]} req_{call.number}"
