import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from crashsweep.cli import init as command
from crashsweep.cli import main
from crashsweep.config.load import load_target

CELERY = {
    "src/shop/__init__.py": "",
    "src/shop/celery.py": "from celery import Celery\napp = Celery('shop')\n",
    "src/shop/tasks.py": "from celery import shared_task\n@shared_task(\n  a=1\n)\ndef pay(o): ...",
}
# The files of a project, its framework, and the ends of `worker` and `enqueue`.
PROJECTS = [
    (CELERY, "Celery", "-A shop.celery worker", "shop.celery, shop.tasks; shop.tasks.pay.delay("),
    (
        {"jobs.py": "from rq.decorators import job\n@job('default')\ndef pay(order): ..."},
        "RQ",
        "rq worker",
        "jobs.pay :{job}",
    ),
    (
        {"jobs.py": "import dramatiq\n@dramatiq.actor\ndef pay(order): ..."},
        "Dramatiq",
        "dramatiq jobs --processes",
        "import jobs; jobs.pay.send({job})",
    ),
    (
        {"jobs.py": "import procrastinate\nq = procrastinate.App()\n@q.task\ndef pay(order): ..."},
        "Procrastinate",
        "--app=jobs.q worker",
        "jobs.pay.defer(order={job})",
    ),
    ({"shop.py": "from dbos import DBOS\nDBOS.launch()"}, "DBOS", "python -m shop", "enqueue.py"),
    (
        {"src/work.mjs": "import { Worker } from 'bullmq';\nnew Worker('charges', pay);"},
        "BullMQ",
        "node src/work.mjs",
        "('charges', ",
    ),
]


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Runs the command among those files, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(files, *arguments, status=0):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        assert main(["init", *arguments]) == status
        return "".join(capsys.readouterr())

    return run


def written():
    return load_target(Path("crashsweep.toml"))


@pytest.mark.parametrize(("files", "title", "worker", "enqueue"), PROJECTS)
def test_the_commands_name_the_projects_own_code(init, files, title, worker, enqueue):
    assert f"wrote crashsweep.toml, for {title}\n" in init(files)
    assert worker in " ".join(written().worker)
    assert enqueue in " ".join(written().enqueue)


@pytest.mark.parametrize(
    ("files", "title"),
    [
        ({"pyproject.toml": 'dependencies = ["Celery[redis]>=5"]'}, "Celery"),
        ({"requirements.txt": "# celery\ntorque\nrq==2.0"}, "RQ"),
        ({"requirements-dev.in": "dramatiq"}, "Dramatiq"),
        ({"Pipfile": 'procrastinate = "*"'}, "Procrastinate"),
        ({"api/pyproject.toml": 'dbos = "^1"'}, "DBOS"),
        ({"package.json": '{"dependencies": {"bullmq": "5"}}'}, "BullMQ"),
        ({}, "any worker"),
    ],
)
def test_every_template_is_short_and_loads_with_or_without_its_options(init, files, title):
    assert f", for {title}" in init(files)
    plain, lines = written(), Path("crashsweep.toml").read_text().splitlines()
    assert len(lines) <= 20
    assert not plain.state

    options = ("# [", "# order ", "# setup ", "# CELERY_", "# PAYMENTS_")
    enabled = [line[2:] if line.startswith(options) else line for line in lines]
    Path("crashsweep.toml").write_text("\n".join(enabled))
    assert list(written().state) == ["order"]


def test_what_the_sources_import_beats_a_manifest(init):
    assert "for Dramatiq" in init({"requirements.txt": "celery", "jobs.py": "import dramatiq"})


def test_environments_tests_and_odd_files_are_not_the_app(init, tmp_path):
    places = (".venv/a.py", "env/lib/a.py", "env/a.py", "node_modules/a.py", "tests/a.py")
    files = dict.fromkeys((*places, "test_a.py", "it's; odd.py"), "import celery")
    (tmp_path / "gone.py").symlink_to("nowhere")
    assert "for any worker" in init({**files, "env/pyvenv.cfg": "", "blob.py": b"\xff\x00\xfe"})
    assert shlex.join(written().worker) == "python worker.py"


def test_editors_are_pointed_at_the_schema(init):
    init({})
    directive, url = Path("crashsweep.toml").read_text().splitlines()[0].split()
    assert directive == "#:schema"
    assert '"crashsweep target"' in Path(unquote(urlsplit(url).path)).read_text()


def test_a_schema_inside_the_project_has_a_relative_path(init, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "SCHEMA", tmp_path / ".venv/target.schema.json")
    init({})
    assert Path("crashsweep.toml").read_text().startswith("#:schema ./.venv/target.schema.json\n")


def test_another_folder_can_be_named(init):
    assert "`pytest api/crashsweep.toml`" in init({"api/jobs.py": "import rq"}, "api")
    assert load_target(Path("api/crashsweep.toml")).worker[0] == "rq"


def test_a_target_file_is_never_overwritten(init):
    assert "exists" in init({"crashsweep.toml": "mine"}, status=2)
    assert Path("crashsweep.toml").read_text() == "mine"


def test_a_link_is_not_written_through(init, tmp_path):
    (tmp_path / "crashsweep.toml").symlink_to("elsewhere")
    assert "exists" in init({}, status=2)
    assert not Path("elsewhere").exists()


@pytest.mark.parametrize("folder", ["missing", "file", "x" * 300])
def test_what_is_not_a_folder_is_refused(init, folder):
    assert "is not a folder" in init({"file": ""}, folder, status=2)
