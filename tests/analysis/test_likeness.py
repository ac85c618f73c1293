"""Values of one run, held to those of another."""

import pytest

from crashsweep.analysis.baseline.likeness import ABSENT, Translation
from crashsweep.model.history import History, Job


def run(names, status):
    return History("run", "default", "virtual", 60, (Job(names, (), status=status),), ())


@pytest.mark.parametrize(
    ("names", "status", "value", "fits"),
    [
        ({}, -1, "for site-{job}", True),
        ({}, -1, "to site-{job}", False),
        ({}, -1, ABSENT, False),
        ({"slug": "site-2"}, 0, "for site-{job}", False),
    ],
)
def test_a_name_from_an_answer_that_was_lost_may_be_anything(names, status, value, fits):
    translation = Translation(run({"slug": "site-1"}, 0), run(names, status))
    assert translation.fits("note", "for {job}", value) == fits
