import struct
from uuid import UUID

import pytest

from crashsweep.stores.postgres.types import UNKNOWN, from_binary, from_text

ID = "0b0e7a52-6d0f-4f7e-9c53-0c4a3f6b1d29"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (struct.pack("!i", 482913057), "482913057"),
        (b"!ABC", "557924931"),
        (struct.pack("!q", -5), "-5"),
        (UUID(ID).bytes, ID),
        (b"todo", "todo"),
        (b"sixteen letters!", "sixteen letters!"),
        (b'\1{"job": 7}', '{"job": 7}'),
        (b"\1", "t"),
        (b"\x80\x04job", "\\x80\x04job"),
    ],
)
def test_a_value_of_unknown_type_is_told_by_its_look(raw, text):
    assert from_binary(raw, UNKNOWN) == text


@pytest.mark.parametrize("oid", [20, 700, 1082, 1184, 1186, 1700, 2950])
def test_a_value_that_does_not_fit_its_type_is_shown_as_bytes(oid):
    assert from_binary(b"abc", oid) == "abc"


def test_hex_is_decoded_only_where_it_may_be_bytea():
    assert [from_text(b"\\x6869", oid) for oid in (17, UNKNOWN, 25)] == ["hi", "hi", "\\x6869"]
