"""The provider's HTTP API, and what each way of failing says about the request."""

import math
import time
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import httpx

from reference_worker.errors import Permanent, Transient, Unknown
from reference_worker.settings import Settings

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
TURNED_AWAY = (408, 429)  # past its deadline, or throttled: the provider did not act
KEY_IN_FLIGHT = 409


class Provider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def post(
        self, path: str, body: dict[str, Any], *, key: str | None, deadline: datetime, expect: str
    ) -> str:
        """Ask for an effect, and return the provider's reference to it."""
        headers = {"X-Deadline": str(int(deadline.timestamp()))}
        if key:
            headers["Idempotency-Key"] = key
        try:
            response = self._client.post(path, json=body, headers=headers)
        except NEVER_SENT as error:
            raise Transient(type(error).__name__) from error
        except httpx.RequestError as error:
            # A timeout or a reset proves only that no answer arrived.
            raise Unknown(type(error).__name__) from error

        status = response.status_code
        if response.is_success:
            return _reference(response, expect)
        if status in TURNED_AWAY:
            raise Transient(f"http_{status}", _retry_after(response))
        if response.is_client_error and status != KEY_IN_FLIGHT:
            raise Permanent(f"http_{status}")
        # A server can fail after it has acted.
        raise Unknown(f"http_{status}", _retry_after(response))

    def look_up(self, path: str, *, expect: str) -> str | None:
        """Return the reference of an effect, or None if the provider has none at this moment."""
        try:
            response = self._client.get(path)
        except httpx.RequestError as error:
            raise Transient(type(error).__name__) from error

        status = response.status_code
        if response.is_success:
            return _reference(response, expect)
        if status == 404:
            return None
        if response.is_server_error or status in TURNED_AWAY:
            raise Transient(f"http_{status}", _retry_after(response))
        raise Permanent(f"http_{status}")

    @cached_property
    def _client(self) -> httpx.Client:
        url = httpx.URL(self._settings.provider_url)
        return httpx.Client(
            base_url=url,
            timeout=self._settings.timeout,
            verify=url.scheme != "http",  # Plain HTTP has no use for the slow-loading CA bundle.
            trust_env=False,
        )


def _reference(response: httpx.Response, expect: str) -> str:
    """A success that cannot be read, or that reports another status, confirms nothing."""
    try:
        reply = response.json()
        reference, status = reply["id"], reply["status"]
    except (ValueError, KeyError, TypeError) as error:
        raise Unknown("unreadable_reply") from error
    if not reference or status != expect:
        raise Unknown("unexpected_result")
    return str(reference)


def _retry_after(response: httpx.Response) -> float:
    """The header is a number of seconds or a date."""
    text = response.headers.get("Retry-After", "0")
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except ValueError:
            return 0
    return seconds if 0 < seconds < math.inf else 0
