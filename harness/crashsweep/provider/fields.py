"""Request bodies as flat fields: `{"card": {"last4": 1}}` and `card[last4]=1` are `card.last4`."""

import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from email import policy
from email.message import Message
from email.parser import BytesHeaderParser, BytesParser
from typing import Any
from urllib.parse import parse_qsl

MAX_BODY = 128 * 2**20


def parse_body(headers: Mapping[str, str], body: bytes) -> Any:
    """The body as data. One that is not JSON, a form or a mail is the single field `body`."""
    if not body:
        return {}
    header = Message()
    header["Content-Type"] = headers.get("content-type", "")
    kind = header.get_content_type()
    try:
        if headers.get("content-encoding") == "gzip":
            body = zlib.decompressobj(wbits=31).decompress(body, MAX_BODY)
        if kind == "message/rfc822":
            return _parse_mail(body)
        if kind == "multipart/form-data" and (boundary := header.get_boundary()):
            return _gather(_parts(body, boundary.encode()))
        # curl and urllib label JSON as a form unless they are told otherwise.
        if kind.endswith("json") or body[:64].lstrip().startswith((b"{", b"[")):
            return json.loads(body)
        if kind == "application/x-www-form-urlencoded":
            return parse_form(body.decode())
    except (ValueError, LookupError, RecursionError, zlib.error):
        pass
    return {"body": _text(body)}


def parse_form(text: str) -> dict[str, Any]:
    return _gather(parse_qsl(text, keep_blank_values=True))


def flatten(data: Any) -> dict[str, Any]:
    """Each scalar in `data` under its dotted name. Items of a list are numbered from 0."""
    flat: dict[str, Any] = {}
    stack: list[tuple[str, Any]] = [("", data)]
    while stack:
        name, value = stack.pop()
        if isinstance(value, dict | list):
            items = list(value.items() if isinstance(value, dict) else enumerate(value))
            stack += [(f"{name}.{key}" if name else str(key), item) for key, item in items[::-1]]
        else:
            flat[name or "body"] = value
    return flat


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _gather(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    values: dict[str, list[str]] = defaultdict(list)
    for name, value in pairs:
        values[name].append(value)
    data = {
        re.sub(r"\[([^\[\]]*)\]", r".\1", name.removesuffix("[]")): (
            found if len(found) > 1 or name.endswith("[]") else found[0]
        )
        for name, found in values.items()
    }
    return flatten(data)


def _parts(body: bytes, boundary: bytes) -> Iterator[tuple[str, str]]:
    # The email package reads line by line, which takes seconds on a large upload.
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = BytesHeaderParser().parsebytes(head.lstrip())
        name = str(headers.get_param("name", "part", "content-disposition"))
        if filename := headers.get_filename():
            yield f"{name}.filename", filename
        yield name, _text(content)


def _parse_mail(body: bytes) -> dict[str, str]:
    mail = BytesParser(policy=policy.default).parsebytes(body)
    part = mail.get_body(("plain", "html"))
    text = part.get_content() if part is not None else ""
    return {"subject": str(mail.get("subject", "")), "body": text.replace("\r\n", "\n").strip()}


def _text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return f"<{len(content)} bytes, sha256 {hashlib.sha256(content).hexdigest()[:16]}>"
