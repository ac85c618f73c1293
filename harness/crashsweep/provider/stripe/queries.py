"""Stripe's lists and its search: which objects a request asks for, and which page of them."""

import operator
import re
from collections.abc import Callable, Sequence

from crashsweep.provider.fields import as_text, flatten
from crashsweep.provider.message import Request
from crashsweep.provider.stripe.errors import Fields, Invalid, Object, integer, required

PAGE, LONGEST_PAGE = 10, 100

_BOUNDS = {
    "created": operator.eq,
    "created.gt": operator.gt,
    "created.gte": operator.ge,
    "created.lt": operator.lt,
    "created.lte": operator.le,
}
_SIGNS = {
    ":": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_NUMBERS = ("amount", "created")
_COMMON = (*_NUMBERS, "currency", "customer", "metadata", "status")
_INDEXED = {"payment_intent": _COMMON, "charge": (*_COMMON, "disputed", "refunded")}
_CLAUSE = re.compile(
    r"""(?P<negated>-?) (?P<field>\w+) (?:\[['"](?P<key>[^'"]+)['"]\])? (?P<sign>:|[<>]=?)
    (?: '(?P<single>(?:\\.|[^'\\])*)' | "(?P<double>(?:\\.|[^"\\])*)"
      | (?P<bare>\d{1,18}|null) )""",
    re.VERBOSE | re.IGNORECASE,
)


def listing(request: Request, newest_first: Sequence[Object]) -> Object:
    fields, size = request.fields, _size(request.fields)
    if backwards := "ending_before" in fields:
        span = newest_first[: _place(newest_first, fields["ending_before"])]
    elif "starting_after" in fields:
        span = newest_first[_place(newest_first, fields["starting_after"]) + 1 :]
    else:
        span = newest_first
    owners = {"customer", "payment_intent", "charge"} & fields.keys()
    bounds = [(test, integer(fields, name, 0)) for name, test in _BOUNDS.items() if name in fields]
    found = [
        each
        for each in span
        if all(each.get(name) == fields[name] for name in owners)
        and all(test(each["created"], bound) for test, bound in bounds)
    ]
    data = found[-size:] if backwards else found[:size]
    return {"object": "list", "url": request.path, "has_more": len(found) > size, "data": data}


def search(request: Request, kind: str, indexed: Sequence[tuple[Object, Object]]) -> Object:
    """Each pair is an object as the index has it, which is matched, and as it is now."""
    fields, size = request.fields, _size(request.fields)
    query = required(fields, "query")
    tests = [_test(clause, kind) for clause in _CLAUSE.finditer(query)]
    joiners = set(_CLAUSE.sub(" ", query).upper().split())
    if not tests or joiners not in (set(), {"AND"}, {"OR"}):
        message = "A query is made of clauses such as field:'value', joined with AND or with OR."
        raise Invalid(400, "parameter_invalid", message)
    if "page" in fields:
        indexed = indexed[_place([now for _, now in indexed], fields["page"]) + 1 :]
    join = any if "OR" in joiners else all
    found = [now for then, now in indexed if join(test(_searchable(then)) for test in tests)]
    following = found[size - 1]["id"] if found[size:] else None
    page = {"has_more": bool(following), "next_page": following, "data": found[:size]}
    return {"object": "search_result", "url": request.path, **page}


def _searchable(content: Object) -> Fields:
    """To a search, `refunded` is false for a part refund, and null for none."""
    return flatten(content) | ({} if content.get("amount_refunded") else {"refunded": None})


def _test(clause: re.Match[str], kind: str) -> Callable[[Fields], bool]:
    field, sign, bare = clause["field"], clause["sign"], clause["bare"]
    if field not in _INDEXED[kind] or (field == "metadata") != bool(clause["key"]):
        raise Invalid(400, "parameter_invalid", f"The field `{field}` cannot be searched.")
    name = f"{field}.{clause['key']}" if clause["key"] else field
    wanted = re.sub(r"\\(.)", r"\1", clause["single"] or clause["double"] or bare or "").lower()
    numeric = field in _NUMBERS and wanted.isdecimal()
    if sign != ":" and not numeric:
        raise Invalid(400, "parameter_invalid", f"{sign} compares only numbers.")

    def holds(values: Fields) -> bool:
        if (value := values.get(name)) is None:
            return bool(bare) and wanted == "null"
        if numeric:
            return bool(_SIGNS[sign](value, int(wanted)))
        return as_text(value).lower() == wanted

    return lambda values: holds(values) != bool(clause["negated"])


def _size(fields: Fields) -> int:
    return min(integer(fields, "limit"), LONGEST_PAGE) if "limit" in fields else PAGE


def _place(objects: Sequence[Object], cursor: str) -> int:
    for place, each in enumerate(objects):
        if each["id"] == cursor:
            return place
    raise Invalid(400, "resource_missing", f"No such object: '{cursor}'")
