from pathlib import Path
from unittest.mock import Mock

import pytest
from docker.errors import NotFound

from crashsweep.cli import doctor as command
from crashsweep.cli import main
from crashsweep.hosting import binaries
from crashsweep.hosting.docker.daemon import Engine


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    """Runs the command on a machine that has only the virtual clock, until a test adds more."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("crashsweep.hosting.docker.daemon._any_sign", lambda: False)
    monkeypatch.setattr(command, "unavailable", lambda: None)
    monkeypatch.setattr(binaries, "find", lambda *_: None)
    monkeypatch.setattr(binaries, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CRASHSWEEP_TOXIPROXY", "CRASHSWEEP_TOXIPROXY_IMAGE"):
        monkeypatch.delenv(name, raising=False)

    def run(status=0):
        assert main(["doctor"]) == status
        return pytest.LineMatcher("".join(capsys.readouterr()).splitlines())

    return run


def test_a_bare_machine_is_told_how_to_get_each_part_and_nothing_is_installed(
    doctor, monkeypatch, tmp_path
):
    monkeypatch.setattr(command, "unavailable", lambda: "it needs a C compiler")
    shown = doctor()
    shown.fnmatch_lines(
        [
            "backend   local",
            "*no container engine answers*",
            "*Start Docker*",
            "postgres  not installed",
            "*conda-forge*",
            "redis     not installed",
            "network   toxiproxy, not installed",
            "*Put toxiproxy-server on PATH*",
            "clock     real",
            "*it needs a C compiler*",
        ]
    )
    shown.no_fnmatch_line("*--backend local*")
    assert not list(tmp_path.iterdir())


def test_local_programs_are_named(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr(
        binaries, "find", lambda _, s: binaries.Binary(Path("/bin", s.name), (16, 2))
    )
    (tmp_path / "toxiproxy-server").touch(mode=0o755)
    doctor().fnmatch_lines(
        [
            "postgres  16.2, /bin/postgres",
            "redis     16.2, /bin/redis",
            "mysql     16.2, /bin/mysql",
            "rabbitmq  16.2, /bin/rabbitmq",
            "sqs       *fake*",
            "kafka     16.2, /bin/kafka",
            "mongodb   16.2, /bin/mongodb",
            f"network   toxiproxy, {tmp_path}/toxiproxy-server",
            "clock     virtual",
        ],
        consecutive=True,
    )


def test_an_engine_is_used_and_nothing_is_pulled(doctor, monkeypatch):
    api = Mock(**{"inspect_image.side_effect": [{}, NotFound("redis"), *[{}] * 5]})
    monkeypatch.setattr(command, "find_engine", lambda: Engine(Mock(client=Mock(api=api)), None))
    doctor().fnmatch_lines(
        [
            "backend   docker",
            "postgres  the image postgres:??",
            "redis     the image redis:*, not yet pulled",
            "mysql     the image mysql:*",
            "rabbitmq  the image rabbitmq:*",
            "sqs       *fake*",
            "kafka     the image apache/kafka:*",
            "mongodb   the image mongo:*",
            "network   toxiproxy, the image *toxiproxy*",
            "clock     virtual",
        ],
        consecutive=True,
    )
    api.pull.assert_not_called()


def test_an_engine_in_a_virtual_machine_costs_the_virtual_clock(doctor, monkeypatch):
    monkeypatch.setattr(command, "find_engine", lambda: Engine(Mock(), "it is in a VM"))
    doctor().fnmatch_lines(["clock     real", "*in a VM; --backend local*", "*`image`*"])


def test_a_setting_that_would_stop_every_run_is_an_error(doctor, monkeypatch):
    monkeypatch.setenv("CRASHSWEEP_TOXIPROXY", "nothing")
    doctor(status=3).fnmatch_lines(["crashsweep: CRASHSWEEP_TOXIPROXY is 'nothing'*"])
