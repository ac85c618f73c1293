"""Logging that keeps ids and error codes, and masks secrets and personal data.

Nothing here logs a payload on purpose. Masking catches what slips in through an exception's
message or an operator's free text.
"""

import logging
import re

_SECRETS = (
    r"(?<=://)[^/\s@]+(?=@)",  # the user and password in a URL
    r"(?i)\b(bearer|basic) [\w.~+/=-]{8,}",
    r"(?i)(password|secret|token|api[_-]?key)[\"']?\s*[=:]\s*\S+",
    r"\b[sr]k_(live|test)_\w+",
    r"[\w.+-]+@[\w-]+(\.[\w-]+)+",  # a mail address
    r"\b\d{4}([ -]?\d{4}){3}\b",  # a card number
    r"(?<=DETAIL:  ).*",  # Postgres quotes the failing row here
)


def mask(text: str) -> str:
    for pattern in _SECRETS:
        text = re.sub(pattern, "***", text)
    return text


class MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(MaskingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("reference_worker").setLevel(logging.INFO)
