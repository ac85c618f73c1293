"""Each job charges once with no key, and is killed on each side of that call."""

import pytest

from crashsweep.analysis.baseline.build import build_baseline, corrected
from crashsweep.analysis.baseline.outcome import Criteria
from tests.analysis.histories import told
from tests.analysis.recordings import load

TWICE = "duplicate-effect: POST /charges took effect twice"


@pytest.mark.parametrize(
    ("name", "claim", "before", "after"),
    [
        ("rq-retry", "redis BLMOVE rq:queue:default", "complete", TWICE),
        ("bullmq", "redis EVALSHA", "complete", TWICE),
        ("celery", "redis BRPOP celery", "lost-effect: POST /charges never took", "complete"),
        ("procrastinate-retry", "postgres SELECT procrastinate_fetch_job", "complete", TWICE),
    ],
)
def test_a_framework_is_judged_from_its_recording(tmp_path, name, claim, before, after):
    idle_profile, first, second, trials = load(name, tmp_path)
    baseline = build_baseline(idle_profile, first, second)
    criteria = Criteria(baseline, [baseline], {})

    assert corrected(idle_profile, first, second) == idle_profile
    work = [point for point in baseline.points if point.role == "worker"]
    assert next(point for point in work if point.name.startswith(claim)).whens == ("after",)
    assert [point.name for point in work if point.service == "provider"] == [
        "provider POST /charges"
    ]
    assert told(second.history.before_probe(), criteria) == "complete"
    assert told(trials["before"], criteria).startswith(before)
    assert told(trials["after"], criteria).startswith(after)
    assert "state-differs" not in told(trials["before"], criteria) + told(trials["after"], criteria)
