import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from crashsweep.clock.virtual.shared import SharedTime
from tests.clock.lab import Lab, hear, tell

SLEEPER = "import time; time.sleep(100); print('woke')"


def test_python_reads_the_wall_clock_that_was_set(lab: Lab) -> None:
    lab.page.set_wall(1e9)
    source = "import time, datetime; print(time.time(), datetime.datetime.now().timestamp())"
    seen = lab.finish(lab.python(source)).split()
    assert [float(each) for each in seen] == pytest.approx([1e9, 1e9], abs=0.1)


def test_node_reads_the_wall_clock_that_was_set(lab: Lab, node: str) -> None:
    lab.page.set_wall(1e9)
    seen = lab.finish(lab.start(node, "-p", "String(Date.now())"))
    assert float(seen) == pytest.approx(1e12, abs=100)


def test_a_loop_that_watches_the_clock_ends_by_itself(lab: Lab) -> None:
    source = "import time\nend = time.time() + 0.01\nwhile time.time() < end: pass\nprint('out')"
    assert hear(lab.python(source)) == "out"


def test_a_wait_ends_at_its_deadline_and_no_sooner(lab: Lab) -> None:
    sleeper = lab.python(SLEEPER)
    lab.step(99.9)
    assert sleeper.poll() is None
    lab.step(0.2)
    assert sleeper.poll() == 0


def test_setting_the_wall_clock_leaves_a_wait_its_length(lab: Lab) -> None:
    lab.python(SLEEPER)
    lab.settle()
    lab.page.set_wall(lab.page.wall() + 5000)
    assert lab.page.wake("worker") == 0
    assert lab.page.next_due("worker") == pytest.approx(100, abs=0.1)


def test_each_role_is_woken_apart(lab: Lab) -> None:
    server, worker = lab.python(SLEEPER, "server"), lab.python(SLEEPER)
    lab.settle()
    lab.page.advance(101)
    assert lab.page.wake("server") == 1
    lab.settle()
    assert (server.poll(), worker.poll()) == (0, None)


def test_an_answer_that_came_during_the_step_beats_the_time_out(lab: Lab) -> None:
    waiter = lab.python("import select; print(select.select([0], [], [], 100)[0])")
    lab.settle()
    lab.page.advance(200)
    tell(waiter)
    lab.page.wake("worker")
    assert hear(waiter) == "[0]"


def test_a_signal_interrupts_a_wait_which_then_goes_on(lab: Lab) -> None:
    sleeper = lab.python(
        "import signal, time\n"
        "signal.signal(signal.SIGUSR1, lambda *_: print('signal'))\n"
        "time.sleep(100)"
    )
    lab.step(40)
    sleeper.send_signal(signal.SIGUSR1)
    assert hear(sleeper) == "signal"
    lab.finish(sleeper)
    assert lab.page.now() == pytest.approx(100, abs=0.1)


def test_one_step_wakes_threads_in_the_order_of_their_deadlines(lab: Lab) -> None:
    # The earlier a thread is due, the longer it takes to say so.
    source = (
        "import hashlib, threading, time\n"
        "def run(turn):\n"
        "    time.sleep(10 + turn)\n"
        "    hashlib.sha256(bytes((4 - turn) << 18))\n"
        "    order.append(turn)\n"
        "order = []\n"
        "threads = [threading.Thread(target=run, args=[turn]) for turn in (2, 0, 3, 1)]\n"
        "for thread in threads: thread.start()\n"
        "for thread in threads: thread.join()\n"
        "print(order)"
    )
    process = lab.python(source)
    lab.step(100)
    assert lab.finish(process) == "[0, 1, 2, 3]"


@pytest.mark.parametrize(("alarm", "status"), [(10, -signal.SIGALRM), (30, 0)])
def test_the_earlier_of_an_alarm_and_a_wait_wins(lab: Lab, alarm: int, status: int) -> None:
    process = lab.python(
        f"import signal, time; signal.alarm({alarm}); time.sleep(20); signal.alarm(0)"
    )
    lab.step(100)
    assert process.poll() == status


def test_a_stopped_process_has_no_deadline_until_it_continues(lab: Lab) -> None:
    sleeper = lab.python(SLEEPER)
    lab.settle()
    sleeper.send_signal(signal.SIGSTOP)
    lab.settle()
    assert lab.page.next_due("worker") is None
    lab.step(500)
    sleeper.send_signal(signal.SIGCONT)
    assert hear(sleeper) == "woke"


def test_a_killed_process_leaves_no_deadline(lab: Lab) -> None:
    sleeper = lab.python("import signal; signal.alarm(50);" + SLEEPER)
    lab.settle()
    assert lab.page.next_due("worker") == pytest.approx(50, abs=0.1)
    sleeper.kill()
    sleeper.wait()
    assert lab.page.next_due("worker") is None


def test_a_forked_child_waits_on_the_same_clock_without_its_parents_alarm(lab: Lab) -> None:
    source = (
        "import os, signal, time\n"
        "signal.alarm(5000)\n"
        "if os.fork() == 0:\n"
        "    time.sleep(100); print(signal.alarm(0)); os._exit(0)\n"
        "os.wait(); print(signal.alarm(0))"
    )
    assert lab.finish(lab.python(source)).split() == ["0", "4900"]


def test_the_clock_and_the_alarm_outlive_an_exec(lab: Lab) -> None:
    process = lab.python("import os, signal; signal.alarm(100); os.execlp('sleep', 'sleep', '200')")
    lab.step(99)
    assert process.poll() is None
    lab.step(2)
    assert process.poll() == -signal.SIGALRM


def test_a_shell_passes_the_clock_to_its_children(lab: Lab) -> None:
    lab.page.set_wall(1e9)
    assert lab.finish(lab.start("sh", "-c", "sleep 100; (sleep 50); date +%s")) == "1000000150"


def test_the_shim_changes_nothing_without_a_page(lab: Lab) -> None:
    lab.page.set_wall(1e9)
    seen = lab.start("env", "-u", "CRASHSWEEP_CLOCK", "sh", "-c", "sleep 0.001 && date +%s")
    assert int(hear(seen)) > 1.5e9


def test_time_flows_while_the_caller_waits_for_a_server(lab: Lab) -> None:
    server = lab.python("import time; time.sleep(0.2); print('done')", "server")
    with lab.page.flowing():
        assert hear(server) == "done"
    assert lab.page.now() >= 0.2


def test_time_flows_beside_a_process_that_spins(lab: Lab) -> None:
    lab.python("while True: pass")
    server = lab.python("import time; time.sleep(0.03); print('done')", "server")
    with lab.page.flowing():
        assert hear(server) == "done"


def test_no_time_flows_while_the_caller_is_merely_slow(lab: Lab) -> None:
    lab.settle()
    with lab.page.flowing():
        end = time.monotonic() + 0.1
        while time.monotonic() < end:
            os.sched_yield()
    assert lab.page.now() == 0


def test_a_closed_page_leaves_no_file_and_refuses_to_wake(lab: Lab, folder: Path) -> None:
    lab.page.close()
    assert list(folder.iterdir()) == []
    with pytest.raises(ValueError, match="closed"):
        lab.page.wake("worker")


def test_a_folder_that_the_loader_would_split_is_refused(lab: Lab, folder: Path) -> None:
    with pytest.raises(ValueError, match="space"):
        SharedTime(folder / "two words", lab.detector)


def test_a_process_in_another_pid_namespace_is_woken(lab: Lab) -> None:
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("pid namespaces cannot be made here")
    lab.finish(lab.start(*unshare, "sh", "-c", "sleep 100; sleep 50"))
    assert lab.page.now() == pytest.approx(150, abs=0.1)
