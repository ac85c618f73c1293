import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from crashsweep.cli import init as command
from crashsweep.cli import main
from crashsweep.config.load import load_target
from crashsweep.model.target import Image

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
    ],
)
def test_every_template_is_short_and_loads_with_or_without_its_options(init, files, title):
    assert f", for {title}" in (said := init(files))
    plain, lines = written(), Path("crashsweep.toml").read_text().splitlines()
    assert len(lines) <= 24
    assert "Left to fill in:\n  enqueue: " in said
    assert not plain.state

    options = ("# [", "# order ", "# setup ", "# idempotency ")
    enabled = [line[2:] if line.startswith(options) else line for line in lines]
    Path("crashsweep.toml").write_text("\n".join(enabled))
    assert list(written().state) == ["order"]
    assert [route.idempotency for route in written().routes] == ["none"]
    assert """idempotency = "key" only where the provider's docs""" in "".join(lines)


def test_what_the_sources_import_beats_a_manifest(init):
    assert "for Dramatiq" in init({"requirements.txt": "celery", "jobs.py": "import dramatiq"})


def test_environments_tests_and_odd_files_are_not_the_app(init, tmp_path):
    places = (".venv/a.py", "env/lib/a.py", "env/a.py", "node_modules/a.py", "tests/a.py")
    files = dict.fromkeys((*places, "test_a.py", "it's; odd.py"), "import celery")
    (tmp_path / "gone.py").symlink_to("nowhere")
    assert "for Celery" not in init({**files, "env/pyvenv.cfg": "", "blob.py": b"\xff\x00\xfe"})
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


MANAGE = """os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
execute_from_command_line(sys.argv)"""


def commands(target):
    every = {"worker": target.worker, "web": target.web, "setup": target.setup, **target.sidecars}
    return {name: " ".join(words) for name, words in every.items() if words}


def test_djangos_settings_give_the_variables(init):
    settings = """if os.getenv("KIND") == "postgres":
    DATABASES = {"HOST": os.getenv("SHOP_DB_HOST"), "PORT": env.int("SHOP_DB_PORT"),
                 "NAME": os.environ["DB_NAME"], "X": os.getenv("DB_HOSTILE")}"""
    files = {"site/manage.py": MANAGE, "site/shop/settings.py": settings}
    files |= {name.replace("src", "site"): text for name, text in CELERY.items()}
    said = init(files)
    assert "setup: from site/manage.py" in said
    assert written().env == {
        "KIND": "postgres",
        "SHOP_DB_HOST": "{database_host}",
        "SHOP_DB_PORT": "{database_port}",
        "DB_NAME": "{database_name}",
        "CELERY_BROKER_URL": "{redis_url}",
        "PYTHONPATH": "site",
    }
    assert written().enqueue[:3] == ("python", "site/manage.py", "shell")
    assert [service.name for service in written().services] == ["postgres", "redis"]


def test_an_address_in_the_settings_is_kept(init):
    settings = """DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql",
        "HOST": "db", "PORT": 6432, "NAME": "shop", "USER": "clerk"}}"""
    init({"manage.py": MANAGE, "shop/settings.py": settings})
    [service] = written().services
    assert (service.address, service.login) == (("db", 6432), {"user": "clerk", "name": "shop"})


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_procfile_gives_each_process_its_role(init, ending):
    lines = [
        "\ufeffweb: gunicorn shop.wsgi -b 0.0.0.0:$PORT --workers 2",
        "release: ./manage.py migrate",
        "# old: python old.py",
        "clock: celery -A shop beat",
        "reports: python reports.py",
        "worker: MODE=live celery -A shop worker -Q $QUEUES",
    ]
    said = init({"Procfile": ending.join(lines)})
    assert commands(written()) == {
        "worker": 'sh -c exec celery -A shop worker -Q "$QUEUES"',
        "web": "gunicorn shop.wsgi --workers 2 --bind 127.0.0.1:{web_port}",
        "setup": "python manage.py migrate",
        "clock": "celery -A shop beat",
    }
    assert written().env == {"MODE": "live"}
    assert '# reports  = "python reports.py"' in Path("crashsweep.toml").read_text()
    assert "worker, web, setup, env.MODE, sidecar.clock: from Procfile" in said
    assert "Left to fill in:\n  enqueue: " in said


def test_a_compose_file_gives_stores_commands_and_variables(init):
    compose = """
x-app: &app
  build: .
  env_file: [.env, missing.env]
  environment: [DEBUG=no, "DB_URL=postgres://db/shop", "LEVEL=${LEVEL:-info}", "KEY=${KEY}"]
services:
  db: {image: "postgres:16.2-alpine", environment: {POSTGRES_USER: clerk, POSTGRES_DB: shop}}
  cache: {image: "valkey/valkey:8", command: valkey-server --save 60 1}
  proxy: {image: caddy, command: caddy run}
  jobs:
    <<: *app
    ports: !reset []
    command: sh -c "alembic upgrade head && exec python -m shop.consume"
"""
    init({"compose.yaml": compose, ".env": "A=1"})
    target = written()
    assert commands(target) == {"worker": "python -m shop.consume", "setup": "alembic upgrade head"}
    assert [(s.name, s.version, s.address) for s in target.services] == [
        ("postgres", "16.2", ("db", 5432)),
        ("redis", None, ("cache", 6379)),
    ]
    assert target.env == {"DEBUG": "no", "LEVEL": "info", "DB_URL": "{database_url}"}
    assert target.env_file == {"A": "1"}


@pytest.mark.parametrize(
    ("timer", "every", "cron"),
    [
        ("OnCalendar=*:0/15", None, "*/15 * * * *"),
        ("OnCalendar=*-*-* 03:30:00", None, "30 03 * * *"),
        ("OnCalendar=hourly", None, "0 * * * *"),
        ("OnUnitActiveSec=5min", 300, None),
    ],
)
def test_units_run_this_projects_files(init, timer, every, cron):
    start = "[Service]\nExecStart=/srv/shop/venv/bin/python3 \\\n /srv/shop/app/run.py"
    files = {
        "deploy/shop-rq.service": f'{start} rqworker --config /etc/rq.cfg\nEnvironment="A=b c"',
        "deploy/tidy.service": f"{start} tidy",
        "deploy/tidy.timer": f"[Timer]\n{timer}",
        "app/run.py": "",
    }
    assert "/etc/rq.cfg, from deploy/shop-rq.service, is not in this project" in init(files)
    assert commands(written()) == {
        "worker": "python app/run.py rqworker --config /etc/rq.cfg",
        "tidy": "python app/run.py tidy",
    }
    schedule = written().schedules["tidy"]
    assert (schedule.every, schedule.cron, written().env) == (every, cron, {"A": "b c"})


@pytest.mark.parametrize(
    ("files", "worker"),
    [
        ({"uwsgi.ini": "[uwsgi]\nattach-daemon = ./run.py alerts"}, "python run.py alerts"),
        ({"crontab": "* * * * * cd /srv && php send.php >> /log 2>&1"}, "php send.php"),
        ({"package.json": '{"scripts": {"worker": "node jobs.js", "lint": "x"}}'}, "node jobs.js"),
        ({"package.json": '{"scripts": {"queue": "tsx jobs.ts"}}'}, "npm run queue"),
    ],
)
def test_other_places_that_name_a_worker(init, files, worker):
    assert f"worker: from {next(iter(files))}" in init(files)
    assert commands(written()) == {"worker": worker}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"compose.yml": "services: [\n"}, "compose.yml could not be read"),
        ({"compose.yml": "services: {a: 3}"}, "compose.yml could not be read"),
        ({"compose.yml": "services: {a: {extends: a}}"}, "compose.yml could not be read"),
        ({"compose.yml": "services: {a: {extends: {file: x, service: a}}}"}, "could not be read"),
        ({"compose.yml": "services: {a: {image: redis}}", ".env": "a b"}, "line 1 of .env"),
        ({"Procfile": "worker: python 'a"}, "a command in Procfile could not be read"),
        ({"package.json": "[1"}, "worker: the command that"),
        ({"a.service": "ExecStart=a", "a.timer": "OnCalendar=Mon 1:2"}, "the schedule of a"),
    ],
)
def test_what_cannot_be_read_is_left_to_the_user(init, files, said):
    assert said in init(files).partition("Left to fill in:")[2]
    assert shlex.join(written().worker) == "python worker.py"


def test_a_command_stays_text(init):
    init({"Procfile": """worker: run 'a"\\' '[env]' é"""})
    assert written().worker == ("run", 'a"\\', "[env]", "é")


def test_a_compose_file_gives_the_logins_of_mariadb_and_rabbitmq(init):
    compose = """
services:
  db: {image: "mariadb:11.4", environment: {MARIADB_USER: clerk, MARIADB_PASSWORD: 12345}}
  mq: {image: "rabbitmq:4-management", environment: {RABBITMQ_DEFAULT_VHOST: shop}}
  cache: {image: redis}
"""
    settings = 'os.getenv("BROKER_URL"), os.getenv("RESULT_BACKEND"), os.getenv("DB_HOST")'
    init({"compose.yaml": compose, "config.py": settings, **CELERY})
    db, mq, _ = written().services
    assert (db.flavour, db.version, db.address) == ("mariadb", "11.4", ("db", 3306))
    assert (db.login, mq.login) == ({"user": "clerk", "password": "12345"}, {"vhost": "shop"})
    wanted = {
        "BROKER_URL": "{amqp_url}",
        "RESULT_BACKEND": "{redis_url}",
        "DB_HOST": "{mysql_host}",
    }
    assert wanted.items() <= written().env.items()


def test_a_compose_file_gives_kafka_and_mongodb(init):
    compose = """
services:
  broker: {image: "apache/kafka:3.7.0"}
  docs: {image: "mongo:7", environment: {MONGO_INITDB_DATABASE: shop}}
"""
    settings = 'os.getenv("KAFKA_BROKERS"), os.getenv("MONGO_URI")'
    init({"compose.yaml": compose, "worker.py": settings})
    broker, documents = written().services
    # That Kafka is older than any that works.
    assert (broker.version, broker.address) == (None, ("broker", 9092))
    assert (documents.version, documents.login) == ("7", {"name": "shop"})
    assert written().env == {"KAFKA_BROKERS": "{kafka_servers}", "MONGO_URI": "{mongodb_url}"}


@pytest.mark.parametrize(
    ("url", "store", "value"),
    [("pyamqp://guest@localhost//", "rabbitmq", "{amqp_url}"), ("sqs://", "sqs", "sqs://")],
)
def test_celery_gets_the_broker_that_it_names(init, url, store, value):
    init({"tasks.py": f'from celery import Celery\napp = Celery("shop", broker="{url}")'})
    assert [service.name for service in written().services] == [store]
    assert written().env["CELERY_BROKER_URL"] == value


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ('queue = boto3.client("sqs")', True),
        ("queue = session.resource(\n    service_name='sqs',\n)", True),
        ('files = boto3.client("s3")', False),
        ('# queue = boto3.client("sqs")', False),
    ],
)
def test_an_sdk_for_many_services_means_sqs_only_where_it_opens_that(init, line, found):
    init({"requirements.txt": "boto3", "consume.py": f"import boto3\n{line}"})
    assert ([service.name for service in written().services] == ["sqs"]) == found


@pytest.mark.parametrize(("more", "store"), [("", "mysql"), ("import psycopg", "postgres")])
def test_settings_that_offer_two_databases_get_one(init, more, store):
    settings = """DATABASES = {"default": {"ENGINE": "django.db.backends.mysql",
        "HOST": "db", "USER": "clerk", "PASSWORD": "secret"}}\n"""
    init({"manage.py": MANAGE, "shop/settings.py": settings + more})
    [service] = written().services
    assert (service.name, service.login.get("password")) == (store, None if more else "secret")


def test_a_compose_file_gives_the_workers_image_and_how_it_is_run(init, tmp_path):
    compose = """
services:
  web: {build: ., image: "shop-web", command: gunicorn shop.wsgi}
  jobs:
    build: .
    image: "shop:${TAG:-test}"
    command: celery -A shop worker
    init: true
    stop_signal: SIGQUIT
    stop_grace_period: 1m30s
    volumes: ["./src:/app:ro", "data:/data", "./missing:/other"]
"""
    init({"compose.yaml": compose, "src/shop.py": ""})
    mount = {str(tmp_path.resolve() / "src"): "/app"}
    assert (written().image, written().grace) == (
        Image("shop:test", None, "SIGQUIT", True, mount),
        90,
    )


def test_an_image_that_may_not_be_built_is_only_proposed(init, tmp_path):
    said = init({"compose.yaml": "services: {jobs: {build: ., command: rq worker}}"})
    assert (written().image, "image: build it" in said) == (None, True)
    assert f'# image    = "{tmp_path.name.lower()}-jobs"' in Path("crashsweep.toml").read_text()


@pytest.mark.parametrize(
    ("image", "store", "version"),
    [
        ("rabbitmq:4.1-management", "rabbitmq", "4.1"),
        ("mysql:8.0", "mysql", "8.0"),
        ("${REDIS_IMAGE:-redis:7.2}", "redis", "7.2"),
        ("registry.example.test:5000/library/redis:7.2@sha256:00", "redis", "7.2"),
        ("postgres:${PG:-16}", "postgres", "16"),
        ("postgres:${PINNED:-16}", "postgres", "15.4"),
        ("${REGISTRY:?a/b}/postgres:${A:-${B:-16}}", "postgres", "16"),
        ("postgres:${PG:?say: which}", "postgres", None),
        ("timescale/timescaledb:2.17.2-pg16", "postgres", None),
    ],
)
def test_an_image_gives_its_store_and_whole_version(init, image, store, version):
    compose = f"""
services:
  metrics: {{image: prometheuscommunity/postgres-exporter}}
  api: {{image: postgrest/postgrest}}
  it: {{image: "{image}"}}
"""
    init({"compose.yaml": compose, ".env": "PINNED=15.4"})
    [service] = written().services
    assert (service.name, service.version, service.address[0]) == (store, version, "it")


@pytest.mark.parametrize(
    ("environment", "env"),
    [
        ("[B=2, C=2]", {"A": "1", "B": "2", "C": "2"}),
        ("[]", {"A": "1", "B": "1"}),
        ("!override {C: 2}", {"C": "2"}),
        ("{A: !reset null}", {"B": "1"}),
    ],
)
def test_an_override_file_is_laid_over_the_usual_one(init, environment, env):
    compose = "services: {jobs: {build: ., command: rq worker, environment: {A: 1, B: 1}}}"
    override = f"services: {{jobs: {{command: python local.py, environment: {environment}}}}}"
    said = init({"compose.yaml": compose, "compose.override.yaml": override})
    assert (commands(written()), written().env) == ({"worker": "python local.py"}, env)
    assert "from compose.override.yaml" in said


def test_a_service_has_what_it_extends(init):
    base = "services: {app: {build: ., env_file: app.env, environment: [A=1, B=1]}}"
    compose = """
services:
  shared: {extends: {file: deploy/base.yaml, service: app}, environment: {B: 2}}
  jobs: {extends: shared, command: rq worker}
"""
    init({"compose.yaml": compose, "deploy/base.yaml": base, "deploy/app.env": "C=3"})
    assert (written().env, written().env_file) == ({"A": "1", "B": "2"}, {"C": "3"})


def test_a_stores_env_file_gives_its_login_and_no_secret_is_copied(init):
    compose = """
services:
  db: {image: mysql, env_file: db.env, environment: {MYSQL_DATABASE: "${NAME}"}}
  jobs: {build: ., command: rq worker, environment: ["KEY=${KEY}"]}
"""
    login = "MYSQL_USER=clerk\nMYSQL_DATABASE=other\nMYSQL_PASSWORD=hidden"
    said = init({"compose.yaml": compose, "db.env": login, ".env": "NAME=shop\nKEY=hidden"})
    assert written().services[0].login == {"user": "clerk", "name": "shop"}
    assert "hidden" not in Path("crashsweep.toml").read_text()
    assert "service.mysql.password, if" in said
