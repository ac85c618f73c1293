"""What every `Launcher` must do."""

import os
import signal

import psutil
import pytest

from crashsweep.hosting.host import patiently
from crashsweep.model.errors import CannotRun
from crashsweep.system import processes
from crashsweep.system.loop import Loop
from crashsweep.workers.launcher import Launch
from crashsweep.workers.local import LocalLauncher

# A shell with a child, each of which says when it gets SIGTERM.
TREE = """
    sh -c 'trap "echo child; exit" TERM; echo up; while :; do sleep 600 & wait; done' &
    trap 'echo main' TERM; echo up; while :; do sleep 600 & wait; done
"""


@pytest.fixture(params=[LocalLauncher])
def start(request, tmp_path):
    launcher, started = request.param(Loop()), []

    def start(*command):
        env = {"PATH": os.environ["PATH"], "OWN": "mine"}
        started.append(launcher.start(Launch("worker 1", "worker", command, tmp_path, env)))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def wait_for(condition):
    next(_ for _ in patiently("the process") if condition())


@pytest.fixture
def tree(start):
    process = start("sh", "-c", TREE)
    wait_for(lambda: process.printed() == "up\nup\n" and len(process.pids()) == 4)
    return process


def test_it_runs_where_and_as_it_was_told_and_keeps_its_output(start, tmp_path):
    process = start("sh", "-c", "echo $OWN $HOME; pwd -P; echo password=hunter2 >&2; exit 3")
    wait_for(lambda: process.status is not None)
    process.kill()
    assert (process.status, process.ended) == (3, True)
    assert process.printed() == f"mine\n{tmp_path.resolve()}\n"
    assert "password=***" in process.log()


def test_a_command_that_cannot_start_is_named(start):
    with pytest.raises(CannotRun, match="worker cannot start: `no-such-program a`"):
        start("no-such-program", "a")


def test_a_signal_reaches_the_main_process_or_the_whole_tree(tree):
    tree.signal_main(signal.SIGTERM)
    wait_for(lambda: "main" in tree.printed())
    assert "child" not in tree.printed()
    tree.signal_all(signal.SIGTERM)
    wait_for(lambda: "child" in tree.printed())


def test_the_whole_tree_is_frozen_and_thawed(tree):
    def stopped():
        return {processes.status(pid) == psutil.STATUS_STOPPED for pid in tree.pids()}

    tree.freeze()
    wait_for(lambda: stopped() == {True})
    assert tree.frozen
    tree.thaw()
    wait_for(lambda: stopped() == {False})
    assert not tree.frozen


def test_a_kill_leaves_nothing_even_of_a_frozen_tree(tree):
    processes.adopt_orphans()
    pids = tree.pids()
    tree.freeze()
    for _ in range(2):
        tree.kill()
    assert (tree.status, tree.ended) == (-signal.SIGKILL, True)
    assert not any(map(processes.living, pids))
