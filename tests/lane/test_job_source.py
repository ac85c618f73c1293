"""What every `JobSource` must do."""

import os
import re
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from crashsweep.clock.clock import Activity, RealClock
from crashsweep.lane import job_source
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.job_source import CommandSource, RequestSource
from crashsweep.lane.scheduler import Scheduler, ScriptHooks
from crashsweep.lane.trigger import Trigger
from crashsweep.lane.web import Web
from crashsweep.model.history import Job
from crashsweep.model.target import Target, WebRequest
from crashsweep.provider.ledger import Ledger
from crashsweep.system.loop import Loop
from crashsweep.system.sockets import Port
from crashsweep.workers.local import LocalLauncher
from crashsweep.workers.supervisor import Supervisor

JOB = Job({"job": "482913057"})


SERVER = """
import os, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
client = server.accept()[0]
job = client.recv(9999).split()[1][1:].decode()
replies = {
    "accepts": f'201 OK\\r\\n\\r\\n{{"order": "o-{job}", "n": 7, "list": []}}',
    "rejects": "409 No\\r\\n\\r\\nsold out",
}
if sys.argv[2] == "hangs":
    client.recv(1)
client.sendall(f"HTTP/1.0 {replies[sys.argv[2]]}".encode() if sys.argv[2] in replies else b"")
"""


def over_http(supervisor, scheduler, behaviour):
    port, sandbox = (
        Port().number,
        Mock(real=False, elapsed=time.monotonic, loop=scheduler._clock._loop),
    )
    sandbox.web_port.return_value = port
    web = Web(sandbox, supervisor, scheduler, lambda action: None)
    name = supervisor.spawn("web", [sys.executable, "-c", SERVER, str(port), behaviour], {})
    web.port_for(name.launch.name, "web")
    if behaviour == "hangs":
        web.timeout = 0
    return RequestSource(web, scheduler, WebRequest("GET", "/{job}", retry=False))


def command(supervisor, scheduler, behaviour):
    scripts = {
        "accepts": """echo working; echo '{"order": "o-{job}", "n": 7, "list": []}'""",
        "rejects": "echo sold out; exit 2",
        "dies": "kill -9 $$",
        "hangs": "exec sleep 600",
    }
    return CommandSource(supervisor, scheduler, ["sh", "-c", scripts[behaviour]])


@pytest.fixture(params=[command, over_http], ids=["command", "request"])
def submit(request, tmp_path):
    """Submits a job to an application that behaves in one of four ways."""
    loop, now, target = Loop(), time.monotonic, Target(Path(tmp_path, "t.toml"), (), (), ())
    writer = HistoryWriter(now, Ledger(target, now, time.time), ())
    launcher = LocalLauncher(loop)
    supervisor = Supervisor(target, launcher, lambda *each: (os.environ, each[2]), now, writer)
    activity = Activity(0, writer, bool, supervisor.owners)
    scheduler = Scheduler(
        RealClock(loop, None), now, activity, supervisor, Trigger(now, writer), bool
    )

    def submit(behaviour):
        source, said = request.param(supervisor, scheduler, behaviour), []

        async def play():
            said.append(await source.submit(JOB, said.append))

        scheduler.play(ScriptHooks(), play())
        sender, receipt = said
        assert sender in (*supervisor.processes, job_source.CLIENT)
        assert not [each for each in supervisor.live() if each.launch.role == "enqueue"]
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
    assert "sold out" in receipt.trouble.replace("echo sold out", "")


@pytest.mark.parametrize(
    ("behaviour", "why"), [("dies", "died|closed"), ("hangs", "had not ended|no answer|no process")]
)
def test_with_no_answer_the_outcome_is_unknown(submit, monkeypatch, behaviour, why):
    if behaviour == "hangs":
        monkeypatch.setattr(job_source, "LONGEST_ENQUEUE", 0)
    receipt = submit(behaviour)
    assert receipt.outcome == "unknown"
    assert receipt.status
    assert re.search(why, receipt.trouble)
