"""What a command is called, and what its reply says.

As with SQL, a command's text has its form, and its arguments are the values that were taken out.
The fields that it writes stand between < and >, and are no part of its shape.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from crashsweep.analysis.baseline.masks import mask
from crashsweep.model.exchange import Command, Description, Reply
from crashsweep.stores.mongodb.documents import Document, plain
from crashsweep.wire.dialect import MAX_TEXT, cut, data_of, shown_arguments
from crashsweep.wire.values import Values, clip, count

# They say how a command is run, and not what it does.
_ENVELOPE = re.compile(
    r"\$.*|lsid|txnNumber|autocommit|startTransaction|recoveryToken|(read|write)Concern|api\w+"
    r"|maxTimeMS|comment|batchSize|singleBatch|cursor|ordered|collection|resumeAfter|startAfter"
)
_READS = re.compile(r"(find|getMore|count|distinct|list\w+|aggregate(?!.*\$(out|merge):))\b")
_BY_DRIVER = re.compile(r"(list\w+|create|createIndexes|(commit|abort)Transaction)\b")
_WRITTEN = re.compile(r"<[^<>]*>?")
_DEEPEST = 32


def command_of(request: Document) -> Command:
    verb, subject = next(iter(request.items()))
    subject = request.get("collection", subject)
    body = {k: v for k, v in request.items() if k != verb and not _ENVELOPE.fullmatch(k)}
    args = Values()
    form = _form(plain(body), args, 0) if body else ""
    words = verb, subject if isinstance(subject, str) else "", form
    return Command(clip(" ".join(filter(None, words))), tuple(args.items))


def _form(value: Any, args: Values, depth: int) -> str:
    """The size of a batch is no part of it, nor the order of a document that was read back."""
    if isinstance(value, dict) and depth < _DEEPEST:
        forms = ((name, _form(value[name], args, depth + 1)) for name in sorted(value))
        fields = (f"{k}: <{form}>" if _is_written(k, form) else f"{k}: {form}" for k, form in forms)
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, list) and depth < _DEEPEST:
        return "[" + ", ".join(dict.fromkeys(_form(v, args, depth + 1) for v in value)) + "]"
    args.add(_text(value))
    return "?"


def _is_written(name: str, form: str) -> bool:
    """A library that saves whole documents writes other fields once a job has failed."""
    replaces = name in ("u", "update") and "$" not in form
    return replaces or name in ("$set", "$setOnInsert", "$unset", "documents")


def _text(value: Any) -> str:
    return clip(value if isinstance(value, str) else json.dumps(value))


def describe(command: Command) -> Description:
    shape = mask(_WRITTEN.sub("", command.text))
    given = f" [{', '.join(shown_arguments(command))}]" if command.args else ""
    name = shape.partition(" {")[0][:80]
    text, reads = cut(command.text, MAX_TEXT) + given, bool(_READS.match(shape))
    return Description(
        shape, name, text, data_of(command), reads, False, bool(_BY_DRIVER.match(name))
    )


def reply_of(answer: Document) -> Reply:
    errors = [*answer.get("writeErrors", ()), *filter(None, [answer.get("writeConcernError")])]
    if errors or not answer.get("ok"):
        error = errors[0] if errors else answer
        return Reply("error", f"{error.get('code')} {error.get('errmsg')}"[:200])
    cursor = answer.get("cursor", {})
    if "value" in answer or "values" in answer or cursor:
        found = answer.get("values") or cursor.get("firstBatch") or cursor.get("nextBatch") or []
        found = [*found, *filter(None, [answer.get("value")])]
        values = Values()
        for value in _scalars(plain(found)):
            values.add(value)
        summary = count(len(found), "document")
        return Reply("data" if found else "empty", summary, tuple(values.items))
    if "n" not in answer:
        return Reply("data", "ok")
    made = tuple(_scalars([plain(each["_id"]) for each in answer.get("upserted", ())]))
    return Reply("data" if answer["n"] else "empty", count(answer["n"], "document"), made)


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    else:
        yield _text(value)
