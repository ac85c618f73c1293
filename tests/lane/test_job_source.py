"""What every `JobSource` must do."""

import os
import time
from pathlib import Path

import pytest

from crashsweep.clock.clock import Activity, RealClock
from crashsweep.lane import job_source
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.job_source import CommandSource
from crashsweep.lane.scheduler import Director, Scheduler
from crashsweep.lane.trigger import Trigger
from crashsweep.model.history import Job
from crashsweep.model.target import Target
from crashsweep.provider.ledger import Ledger
from crashsweep.system.loop import Loop
from crashsweep.workers.local import LocalLauncher
from crashsweep.workers.supervisor import Supervisor

JOB = Job({"job": "482913057"})


def command(supervisor, scheduler, behaviour):
    scripts = {
        "accepts": """echo working; echo '{"order": "o-{job}", "n": 7, "list": []}'""",
        "rejects": "echo sold out; exit 2",
        "dies": "kill -9 $$",
        "hangs": "exec sleep 600",
    }
    return CommandSource(supervisor, scheduler, ["sh", "-c", scripts[behaviour]])


@pytest.fixture(params=[command])
def submit(request, tmp_path):
    """Submits a job to an application that behaves in one of four ways."""
    loop, now, target = Loop(), time.monotonic, Target(Path(tmp_path, "t.toml"), (), (), ())
    writer = HistoryWriter(now, Ledger(target, now, time.time), ())
    launcher = LocalLauncher(loop)
    supervisor = Supervisor(target, launcher, lambda *each: (os.environ, each[2]), now, writer)
    activity = Activity(0, writer, bool, supervisor.owners)
    scheduler = Scheduler(RealClock(loop, None), now, activity, supervisor, Trigger(now, writer))

    def submit(behaviour):
        source, said = request.param(supervisor, scheduler, behaviour), []

        async def play():
            said.append(await source.submit(JOB, said.append))

        scheduler.play(Director(), play())
        sender, receipt = said
        assert sender in supervisor.processes
        assert not supervisor.live()
        return receipt

    yield submit
    supervisor.close()


def test_a_job_that_is_accepted_has_the_names_that_the_application_gave(submit):
    receipt = submit("accepts")
    assert (receipt.outcome, receipt.status, receipt.trouble) == ("accepted", 0, "")
    assert receipt.names == {"order": "o-482913057", "n": "7"}


def test_a_rejection_comes_with_the_applications_words(submit):
    receipt = submit("rejects")
    assert receipt.outcome == "rejected"
    assert receipt.status
    assert "sold out" in receipt.trouble.splitlines()[-1]


@pytest.mark.parametrize(("behaviour", "why"), [("dies", "died"), ("hangs", "had not ended")])
def test_with_no_answer_the_outcome_is_unknown(submit, monkeypatch, behaviour, why):
    if behaviour == "hangs":
        monkeypatch.setattr(job_source, "LONGEST_ENQUEUE", 0)
    receipt = submit(behaviour)
    assert receipt.outcome == "unknown"
    assert receipt.status
    assert why in receipt.trouble
