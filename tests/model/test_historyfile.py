from pathlib import Path

from crashsweep import Operation, read_history
from crashsweep.model.historyfile import write_history

RELEASED = Path(__file__).with_name("history-format-1.jsonl")


def test_a_history_of_the_first_release_opens_whole(tmp_path):
    history = read_history(RELEASED)
    assert len(history.events) == len(RELEASED.read_text().splitlines()) - 2
    assert len(history.effects("POST /charges")) == 2
    assert {op.service for op in history.each(Operation)} == {"redis", "provider"}
    write_history(history, tmp_path / "again.jsonl")
    assert read_history(tmp_path / "again.jsonl") == history
