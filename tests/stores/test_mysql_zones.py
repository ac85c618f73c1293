"""A zone's changes of offset, from a file that lists few of them."""

import struct
from datetime import UTC, datetime

from crashsweep.stores.mysql.zones import changes


def test_the_yearly_rule_is_followed_to_the_second_until_2038():
    block = b"TZif2" + bytes(15) + struct.pack("!6IiBB", 0, 0, 0, 0, 1, 4, 3600, 0, 0) + b"CET\0"
    found = dict(changes(2 * block + b"\nCET-1CEST,M3.5.0,M10.5.0/3\n"))
    assert found[datetime(2030, 3, 31, 1, tzinfo=UTC).timestamp()] == (7200, 1, "CEST")
    assert max(found) == datetime(2037, 10, 25, 1, tzinfo=UTC).timestamp()
    assert len(found) == 1 + 2 * 68
