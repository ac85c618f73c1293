import pytest

from crashsweep.config.load import load_target
from crashsweep.lane.environment import addresses, base_environment
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Service
from tests.targets import write

CLEAN = "A=1\nB=two words\n"


def read(folder, content):
    (folder / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_target(write(folder, env_file=".env")).env_file


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffA=1\r\nB=two words\r\n",
        "# settings\n\nexport A = 1 # one\n  B='two words'",
        'A=0\nA="1"\nUNSET\nB=two\xa0words  \n',
        "A=${NOWHERE_SET:-1}\nB=two words",
        "A: 1\nB: 'two words'",
    ],
)
def test_a_file_as_people_write_it_gives_the_same_values(tmp_path, text):
    assert read(tmp_path, text) == {"A": "1", "B": "two words"}


def test_quotes_decide_what_is_expanded(tmp_path):
    text = """A=x#y\nB="${A}\\n\\$A"\nC='${A}\\n'\nD="two\nlines"\n"""
    assert read(tmp_path, text) == {"A": "x#y", "B": "x#y\n$A", "C": "${A}\\n", "D": "two\nlines"}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$SET/$NOWHERE_SET/$", "x//$"),
        ("${NOWHERE_SET-a}${EMPTY-b}${EMPTY:-c}", "ac"),
        ("${SET:+a}${EMPTY:+b}${EMPTY+c}${NOWHERE_SET+d}", "ac"),
        ("${SET:?no}${EMPTY?no}", "x"),
        ("${NOWHERE_SET:-${EMPTY:-$SET}}}", "x}"),
        ("${SET:-${NOWHERE_SET:?no}}", "x"),
        ('"$$SET $${SET} $5"', "$SET ${SET} $5"),
        (r"'it\'s $SET'", "it's $SET"),
        ("'C:\\dir\\'\nB='b'", "C:\\dir\\"),
    ],
)
def test_values_are_expanded_as_compose_does(tmp_path, written, value):
    assert read(tmp_path, f"SET=x\nEMPTY=\nA={written}\n")["A"] == value


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('A=1\nB="open\n', "line 2 of .env is not NAME=VALUE, or lacks a quote"),
        ("A 1", "line 1 of .env"),
        ("A=\nB=${A:?ask the team}", "line 2 of .env needs A to be set: ask the team"),
        ("A=${NOWHERE_SET?}", "needs NOWHERE_SET to be set"),
        ("A=${B", "line 1 of .env has a .. with no }"),
        ("A=${B/x/y}", "cannot be expanded"),
        pytest.param("A=" + "${NOWHERE_SET:-" * 600 + "}" * 600, "too deeply", id="deep"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, said):
    with pytest.raises(UsageError, match=said):
        read(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.env: no such file, though env_file"):
        load_target(write(tmp_path, env_file=["gone.env"]))


def test_it_cannot_lead_the_app_to_a_developers_own_store():
    given = {"REDIS_URL": "redis://mine", "CACHE": "{redis_url}"}
    env = base_environment({"redis_url": "redis://ours"}, given, ())
    assert (env["REDIS_URL"], env["CACHE"]) == ("redis://ours", "redis://ours")


def test_with_sqs_no_real_credential_reaches_the_app(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, "real")
    given = {"AWS_SECRET_ACCESS_KEY": "real", "AWS_REGION": "eu-west-1"}
    env = base_environment({"sqs_url": "http://ours"}, given, [Service("sqs")])
    assert "real" not in [value for name, value in env.items() if name.startswith("AWS_")]
    assert (env["AWS_ENDPOINT_URL_SQS"], env["AWS_DEFAULT_REGION"]) == ("http://ours", "eu-west-1")
    assert base_environment({}, {}, ())["AWS_PROFILE"] == "real"


@pytest.mark.parametrize(("others", "scheme"), [({}, "mysql"), ({"postgres": 2}, "postgresql")])
def test_mysql_has_the_database_url_unless_postgres_does(others, scheme):
    services = [Service(name) for name in ("mysql", *others)]
    env = base_environment(addresses({**others, "mysql": 1}, services), {}, services)
    assert env["MYSQL_URL"] == "mysql://app:mysql@127.0.0.1:1/app"
    assert env["DATABASE_URL"].startswith(f"{scheme}://")
