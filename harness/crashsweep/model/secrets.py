"""Hides credentials in what is printed or saved. Ids stay, since they are the evidence.

Every pattern starts at a fixed word and never backtracks over a value, so the cost is linear.
"""

import re

HIDDEN = "***"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "token", "authorization")
_SECRET_WORDS = frozenset({"pwd", "pass", "auth", "cookie", "credential", "credentials"})
_KEY_KINDS = ("api", "secret", "private", "access", "signing", "encryption", "auth", "license")
# Tokens that name a job, a claim or a page, and open nothing.
_HARMLESS_TOKENS = ("idempotency", "fencing", "fence", "lease", "lock", "claim", "client", "page")

_HINTS = ("pass", "pwd", "secret", "token", "key", "auth", "cookie", "credential")
_URL_PASSWORD = re.compile(r"(://[^\s/:@\"']*+:)[^\s/\"]+(?=@)")
_SCHEME = re.compile(r"\b(bearer|basic)([ \t]++)([\w.~+/-]++=*+)", re.IGNORECASE)
_VENDOR_KEY = re.compile(r"\b((?:[sr]k_(?:live|test)|whsec)_)\w++")
_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{4,}+\.[\w-]++\.[\w-]*+")
_SQL_PASSWORD = re.compile(r"\b(password\s++e?')(?:[^']++|'')*+", re.IGNORECASE)
_NAME = re.compile(
    r"""
    (?<![\w.%-]) (?P<name>[\w.%-]++) \]?+ (?:\\*+["'])?+
    (?P<sign> [ \t]*+ (?:=>|[:=]) [ \t]*+ | [ \t]++ )
    """,
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""
      b?" ((?:[^"\\\n]++|\\.)*+)
    | [bE]?' ((?:[^'\\\n]++|\\.|'')*+)
    | \\++" ((?:[^"\\\n]++|\\++(?!"))*+)
    | (?:(?i:bearer|basic|token|digest)[ \t]++)?+ ([^\s"'&,;(){}\[\]\\]++)
    """,
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(r"\$\d+|%s?|\?|null|none|true|false", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def is_secret(name: str) -> bool:
    """Whether a field, header or variable of this name holds a credential."""
    words = [word.lower() for word in _WORDS.findall(name[-100:])]
    if words and words[-1] in ("hash", "digest", "confirmation", "base", "value"):
        words.pop()
    if not words:
        return False
    joined = "".join(words)
    if joined.endswith("token"):
        return not joined.removesuffix("token").endswith(_HARMLESS_TOKENS)
    if joined.endswith("key"):
        return joined.removesuffix("key").endswith(_KEY_KINDS)
    return joined.endswith(_SECRET_ENDINGS) or words[-1] in _SECRET_WORDS


def redact(text: str) -> str:
    lower = text.lower()
    if "://" in text and "@" in text:
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}", text)
    if "k_live_" in text or "k_test_" in text or "whsec_" in text:
        text = _VENDOR_KEY.sub(rf"\1{HIDDEN}", text)
    if "eyJ" in text:
        text = _JWT.sub(HIDDEN, text)
    if "bearer" in lower or "basic" in lower:
        text = _SCHEME.sub(_mask_scheme, text)
    if "password" in lower:
        text = _SQL_PASSWORD.sub(rf"\1{HIDDEN}", text)
    if any(hint in lower for hint in _HINTS):
        text = _mask_named(text)
    return text


def _mask_scheme(found: re.Match[str]) -> str:
    value = found[3]
    # "basic plan" and "Bearer token is missing" are prose.
    prose = value.rstrip(".").isalpha() and (value.islower() or value.istitle())
    if prose or (found[1].lower() == "basic" and not _is_base64(value)):
        return found[0]
    return found[1] + found[2] + HIDDEN


def _is_base64(value: str) -> bool:
    return len(value) % 4 == 0 and not value.isdigit() and "-" not in value


def _mask_named(text: str) -> str:
    kept = []
    start = at = 0
    while found := _NAME.search(text, at):
        at = found.end()
        name = found["name"].replace("%5B", ".").removesuffix("%5D")
        # Only a flag is parted from its value by space alone.
        if found["sign"].isspace() and not name.startswith("--"):
            continue
        if not is_secret(name) or not (value := _VALUE.match(text, at)):
            continue
        group = value.lastindex or 0
        if _is_evidence(name, value[group]):
            continue
        kept += [text[start : value.start(group)], HIDDEN]
        start = at = value.end(group)
    return "".join(kept) + text[start:]


def _is_evidence(name: str, value: str) -> bool:
    if not value or _PLACEHOLDER.fullmatch(value):
        return True
    # Queues call the id of a claim plain `token`.
    return name.lower() == "token" and (value.isdigit() or bool(_UUID.match(value)))
