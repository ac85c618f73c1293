import math

import pytest

from crashsweep.model.durations import parse_duration, spell


@pytest.mark.parametrize(
    ("value", "seconds"),
    [(30, 30), (1e-5, 1e-5), (" 30 S ", 30), ("250ms", 0.25), ("1.5 hours", 5400), ("2d", 172800)],
)
def test_durations_are_read_as_people_type_them(value, seconds):
    assert parse_duration(value) == seconds


@pytest.mark.parametrize("value", ["", "s", "1h30", "1,5s", "1:30", "3 months", -1, math.nan, True])
def test_anything_unclear_is_refused_with_an_example(value):
    with pytest.raises(ValueError, match='"30s"'):
        parse_duration(value)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0.0 s"),
        (0.2, "0.2 s"),
        (45, "45 s"),
        (120, "2 min"),
        (829, "13 m 49 s"),
        (3600, "1 h 00 m"),
        (86400, "24 h"),
        (86460, "24 h 01 m"),
        (math.inf, "forever"),
    ],
)
def test_what_is_spelt_can_be_read_back(seconds, text):
    assert (spell(seconds), parse_duration(text)) == (text, seconds)


def test_rounding_carries_into_the_next_unit():
    assert [spell(seconds) for seconds in (9.99, 119.9, 3599.9)] == ["10 s", "2 min", "1 h 00 m"]
