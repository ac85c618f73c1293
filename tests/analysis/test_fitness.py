"""What a pass says that it rests on."""

from pathlib import Path

from crashsweep.analysis.checks import fitness
from crashsweep.model.baseline import IdleProfile
from crashsweep.model.target import Target
from tests.analysis.histories import criteria, history

TARGET = Target(Path("crashsweep.toml"), ("worker",), ("enqueue",), ())


def test_a_group_that_is_taken_to_have_joined_early_is_named_once():
    usual = criteria(history("charge"))
    readers = frozenset({("billing", "orders", 3), ("billing", "refunds", 1)})
    late = usual.with_baseline(idle_profile=IdleProfile(late_readers={"kafka": readers}))
    known = list(fitness.notes(TARGET, usual))
    assert [note for note in fitness.notes(TARGET, late) if note not in known] == [
        "billing skips what came before it first joined, so it is taken to have joined early"
    ]
