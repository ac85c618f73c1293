"""Hides credentials in what is printed or saved. Ids stay, since they are the evidence.

Every pattern starts at a fixed word and never backtracks over a value, so the cost is linear.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from os.path import commonprefix
from urllib.parse import quote, quote_plus, unquote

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

_GUARDED = re.compile(r"key|secret|token|pass|pwd|auth|credential|salt|signature", re.IGNORECASE)
_URL = re.compile(
    r"\w+://(?:(?P<user>[^\s/:@]*+)(?::(?P<password>[^\s/]*))?@)?[^\s/]*+(?P<rest>\S*+)"
)
_PART = re.compile(r"[\w%+~-]{16,}+")
# A shorter value turns up by chance. So much of a longer one is known even if the rest is cut off.
_SHORTEST, _START = 6, 12
# The values that this process must never show, in each form that a request may give them.
_known: dict[str, list[str]] = {}


def keep_secret(variables: Mapping[str, str], public: Iterable[str] = ()) -> None:
    """From now on, hide the credentials that those hold wherever they stand."""
    values = {secret for name, value in variables.items() for secret in _secrets_in(name, value)}
    for value in (value for value in values.difference(public) if len(value) >= _SHORTEST):
        spelt = (
            value,
            quote(value, safe=""),
            quote(value),
            quote_plus(value),
            json.dumps(value)[1:-1],
        )
        for form in {*spelt, *_in_base64(value)}:
            if form not in _known.setdefault(form[:_START], []):
                _known[form[:_START]].append(form)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if url := _URL.search(value):
        yield unquote(url["password"] or "")
        yield from filter(_is_random, _PART.findall(f"{url['user'] or ''} {url['rest']}"))
    elif value.startswith("/") or name.upper() in ("PWD", "OLDPWD"):
        return
    elif is_secret(name) or (_GUARDED.search(name) and _is_random(value)):
        # As in `Bearer abc`, and a key of several lines.
        yield from (value, *filter(_is_random, value.split()))


def _is_random(text: str) -> bool:
    return len(text) >= _START and bool(
        re.search(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]{2}|[A-Z]{2}[a-z]", text)
    )


def _in_base64(value: str) -> Iterator[str]:
    """The letters that it alone decides, at each of the three places where it may begin."""
    data = value.encode(errors="replace")
    for skip in range(3):
        if len(whole := data[skip:][: (len(data) - skip) // 3 * 3]) >= _SHORTEST:
            yield base64.b64encode(whole).decode()


def has_known(texts: Iterable[str]) -> bool:
    whole = "\n".join(texts) if _known else ""
    return any(start in whole for start in _known)


def hide_known(text: str) -> str:
    for start, forms in _known.items():
        if start in text:
            head, *rests = text.split(start)
            ends = [form[len(start) :] for form in forms]
            cuts = (max(len(commonprefix([end, rest])) for end in ends) for rest in rests)  # noqa: RUF071
            text = HIDDEN.join([head, *(rest[cut:] for rest, cut in zip(rests, cuts, strict=True))])
    return text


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
    lower = (text := hide_known(text)).lower()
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
