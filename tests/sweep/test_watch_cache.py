"""The watch of an idle worker is used again exactly when nothing that it read has changed."""

import sys

import pytest

from crashsweep.sweep import cache, watches
from tests.targets import APPS, SELDOM, recorded, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the virtual clock")


@pytest.mark.slow
def test_it_is_used_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(watches, "WORTH_KEEPING", 0)
    (home := tmp_path / "project").mkdir()
    (home / "notes").touch()
    main = home / "main.py"
    main.write_text("import tiny\ntiny.work()\n")
    env = {"PYTHONPATH": str(APPS), **SELDOM}
    path = write(home, env=env, worker=[sys.executable, "-SB", "main.py"])

    def record(**options):
        with recorded(path, **options) as session:
            minutes = session.recorded.criteria["default"].baseline.idle_profile.minutes
            return watches.REUSED in session.report().notes, minutes

    assert record() == (False, set())
    (home / "notes").write_text("not read")
    assert record() == (True, set())
    assert record(fresh=True) == (False, set())
    main.write_text("import os, tiny\nos.environ['AT'] = '03:00'\ntiny.work()\n")
    assert record() == (False, {180})
