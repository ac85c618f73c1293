"""`setup` runs again exactly when its result could differ."""

import os
import sys

import pytest

from crashsweep.config.load import load_target
from crashsweep.config.options import Options
from crashsweep.sweep import cache
from crashsweep.sweep.session import open_session
from tests.targets import APPS, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the virtual clock")
SETUP = f"""
import glob, os, sys
sys.path[:0] = [{str(APPS)!r}, os.environ["PACKAGES"]]
import tiny, library
names = [open(path).read() for path in sorted(glob.glob("migrations/*.sql"))]
local = open("local").read() if os.path.exists("local") else ""
piped = os.popen("cat seed").read()
parts = [*names, library.VERSION, local, piped, os.environ.get("X", "")]
tiny.redis("SET", "schema", "".join(parts))
open("token", "w").write("t")
open("runs", "a").write(".")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    home = tmp_path / "project"
    files = {"migrations/1.sql": "a", "../packages/library.py": "VERSION = 'v'", "seed": "s"}
    for name, text in {**files, "migrate.py": SETUP, "notes": ""}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setenv("PACKAGES", str(tmp_path / "packages"))
    state = '[state]\nschema = { redis = "GET schema" }'
    write(home, "", state, setup=[sys.executable, "-SB", "migrate.py"])
    return home


def schema(home, **options):
    """What a run starts from, and how often `setup` has run."""
    target = load_target(home / "crashsweep.toml")
    with open_session(target, Options(lanes=1, backend="local", **options)) as session:
        stored = session.recorded.cases["default"].state["schema"]
    return stored.strip('[]"'), len((home / "runs").read_text())


@pytest.mark.slow
def test_only_a_change_to_what_it_read_makes_it_run_again(project, monkeypatch):
    assert schema(project, reports=(project / "report.json",)) == ("avs", 1)
    (project / "report.json").touch()
    (project / "notes").write_text("not read")
    os.utime(project / "migrations/1.sql", (0, 0))
    assert schema(project) == ("avs", 1)

    changes = [
        ("migrations/1.sql", "b", "bvs"),
        ("migrations/2.sql", "c", "bcvs"),
        ("../packages/library.py", "VERSION = 'w'", "bcws"),
        ("local", "l", "bcwls"),
        ("seed", "t", "bcwlt"),
        ("token", "spent", "bcwlt"),
    ]
    for runs, (name, text, wanted) in enumerate(changes, 2):
        (project / name).write_text(text)
        assert schema(project) == (wanted, runs), name
    monkeypatch.setenv("X", "x")
    assert schema(project) == ("bcwltx", 8)
    assert schema(project, fresh=True) == ("bcwltx", 9)
    assert schema(project) == ("bcwltx", 9)
    monkeypatch.setattr(cache, "identity", lambda *_: ["a newer server"])
    assert schema(project) == ("bcwltx", 10)


def test_a_damaged_entry_is_only_a_miss(project, tmp_path):
    schema(project)
    [manifest] = tmp_path.glob("cache/setup/*/manifest.json")
    manifest.write_text("{")
    assert schema(project) == ("avs", 2)
