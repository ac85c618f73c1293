"""The copy of `web` makes the imports of its first request, where no start could tell."""

import sys
from pathlib import Path

import pytest

from tests.targets import APPS, CHARGE, STATE, found, sweep, write

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")
SAVE = "redis MULTI (SET order:*"
# A module says so in the log each time that it is imported. A copy has no log.
SAYS = "import os, random, signal, socket, threading, time, state\nprint(__name__, flush=True)\n"
MAIN = """
import importlib, os, random, state, storefront, sys, time
state.STARTED = time.time()
state.OWN = os.urandom(8).hex()
def place(order, place=storefront.place):
    for name in os.environ["LAZY"].split():
        try:
            importlib.import_module(name)
        except ImportError:
            pass
    print("marks", sys.__dict__.get("marks"), flush=True)
    return place({order})
storefront.place = place
storefront.serve(sys.argv[1])
"""
MARK = "import sys; sys.marks = sys.__dict__.get('marks', 0) + 1"
AHEAD = {
    "views": "import library\nclass View:\n    limit = 3",
    "site-packages/library": "time.time(); socket.socket().close()",
    "innocent": "",
}
BY_EACH_START = {
    "reads_the_time": "import innocent; time.time()",
    "reads_its_id": "os.getpid()",
    "draws_bytes": "os.urandom(1)",
    "draws_a_number": "KEY = random.random()",
    "reads_a_file": "open('main.py').close()",
    "writes_a_file": "open('written', 'w').close()",
    "opens_a_socket": "socket.socket().close()",
    "starts_a_thread": "threading.Thread().start()",
    "starts_a_child": "os.system('true')",
    "handles_a_signal": "signal.signal(signal.SIGUSR1, print)",
    "takes_what_was_learnt": "from state import STARTED",
    "keeps_it_in_an_object": "class Client: pass\nclient = Client(); client.keys = [state.OWN]",
    "changes_the_app": "state.HANDLERS.append('one')",
    "imports_one_that_acts": "import acts",
    "is_a_tangle": "ALL = [[] for _ in range(50)]; [each.extend(ALL) for each in ALL]",
    "fails": f"{MARK}; raise ImportError",
    "site-packages/appends": "open('appended', 'a').close()",
    "site-packages/keeps_a_socket": "KEPT = socket.socket()",
    "site-packages/keeps_its_id": "PID = os.getpid()",
}


def shop(folder, modules, lazy, order="order"):
    (folder / "site-packages").mkdir()
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(SAYS + text)
    (folder / "state.py").write_text("STARTED = OWN = None\nHANDLERS = []")
    (folder / "main.py").write_text(MAIN.format(order=order))
    env = {"PYTHONPATH": f"{APPS}:site-packages", "LAZY": " ".join(names(lazy))}
    web = [sys.executable, "-SB", "main.py", "{web_port}"]
    request = {"request": "POST /orders", "json": {"id": "{job}"}, "retry": True}
    tables = STATE if order == "order" else STATE.replace("{job}", "{order}")
    return write(folder, "", tables, env, web=web, enqueue=request)


def names(modules):
    return [Path(name).name for name in modules]


def test_only_the_imports_that_neither_act_nor_learn_are_made_ahead(tmp_path):
    modules = AHEAD | BY_EACH_START | {"acts": "time.time()"}
    report = sweep(shop(tmp_path, modules, ["views", *BY_EACH_START]), "kill", points=(SAVE,))
    assert (report.start, found(report)) == ("warm", {})
    [trial] = [t for t in report.trials if t.id.startswith("kill web after")]
    logs = [log.read_text().splitlines() for log in Path(trial.saved).glob("web*.log")]
    assert len(logs) == 2
    for lines in logs:
        assert set(lines) == {*names(BY_EACH_START), "acts", "marks 1"}


def test_a_key_that_a_view_takes_from_its_start_is_not_shared_by_the_replacement(tmp_path):
    modules = {"views": "KEY = state.OWN or 'a1b2c3d4e5f60718'"}
    path = shop(tmp_path, modules, modules, order="order + sys.modules['views'].KEY")
    report = sweep(path, "kill", points=(SAVE,))
    assert report.start == "warm"
    assert found(report)["duplicate-effect"] == [f"kill web after {SAVE})"]


@pytest.mark.slow
def test_an_import_that_never_ends_in_the_copy_is_given_up(tmp_path):
    modules = {"views": "while not state.OWN: pass"}
    report = sweep(shop(tmp_path, modules, modules), "kill", points=(CHARGE,))
    assert (report.start, found(report)) == ("warm", {})
