"""`--backend auto`, and the choice of images. No test here needs a real engine."""

import json
import platform
import socket
import socketserver
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from crashsweep.hosting.choose import choose_backend, open_backend, remove_containers
from crashsweep.hosting.docker import daemon as engine
from crashsweep.hosting.docker import images
from crashsweep.model.errors import CannotRun, NeedsRealClock, UsageError
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES

NATIVE = {"ApiVersion": "1.41", "OSType": "linux", "KernelVersion": platform.release()}


@pytest.fixture(autouse=True)
def engine_socket(folder, monkeypatch):
    path = folder / "engine.sock"
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    monkeypatch.setattr(engine, "DEFAULT_SOCKET", path)
    return path


@pytest.fixture
def info(engine_socket):
    """What an engine on the socket says of itself, in answer to any request."""
    info = dict(NATIVE)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(info).encode())

    with socketserver.UnixStreamServer(str(engine_socket), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield info
        server.shutdown()


def test_auto_takes_containers_when_an_engine_answers(info):
    assert [choose_backend(asked) for asked in ("auto", "local")] == ["docker", "local"]


def test_auto_takes_local_processes_when_none_does(engine_socket):
    assert choose_backend("auto") == "local"
    with pytest.raises(CannotRun) as raised:
        choose_backend("docker")
    assert f"at unix://{engine_socket}: No such file or directory. Use --backend local" in str(
        raised.value
    )
    remove_containers("a run whose engine has gone")


def test_an_engine_that_hangs_counts_as_none(engine_socket, monkeypatch):
    monkeypatch.setattr(engine, "ANSWER_SECONDS", 0.1)
    with socket.create_server(str(engine_socket), family=socket.AF_UNIX):
        assert choose_backend("auto") == "local"


@pytest.mark.parametrize("url", ["tcp://engine.test:2375", "ssh://me@engine.test"])
def test_an_engine_on_another_machine_is_not_even_called(monkeypatch, url):
    monkeypatch.setenv("DOCKER_HOST", url)
    monkeypatch.setattr("docker.APIClient", lambda **_: pytest.fail("it was called"))
    assert choose_backend("auto") == "local"
    with pytest.raises(CannotRun, match="is on another machine"):
        choose_backend("docker")


def test_with_no_sign_of_an_engine_no_client_is_imported(engine_socket, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.delenv("DOCKER_CONFIG", raising=False)
    program = (
        "import sys, crashsweep.stores.registry; from crashsweep.hosting import choose, docker;"
        "docker.daemon.DEFAULT_SOCKET = sys.argv[1]; print(choose.choose_backend('auto'),"
        "{'docker', 'pg8000', 'redis', 'requests'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, engine_socket], text=True)
    assert printed == "local set()\n"


@pytest.mark.parametrize(
    ("says", "reason"),
    [
        ({"OperatingSystem": "Docker Desktop"}, "runs in a virtual machine"),
        ({"KernelVersion": "6.8.0-lima"}, "runs in a virtual machine"),
        ({"SecurityOptions": ["name=seccomp", "name=rootless"]}, "is rootless"),
        ({"SecurityOptions": ["name=userns"]}, "remaps user ids"),
        ({"DockerRootDir": "/var/snap/docker/common"}, "is a snap"),
    ],
)
def test_an_engine_that_the_virtual_clock_cannot_reach_says_why(info, folder, says, reason):
    info |= says
    assert choose_backend("auto") == "docker"
    with pytest.raises(NeedsRealClock, match=f"the container engine {reason}"):
        open_backend("docker", folder, virtual={"LD_PRELOAD": "clock.so"})


@pytest.mark.parametrize(
    ("says", "beside_us", "reason"),
    [({"OSType": "windows"}, True, "Linux containers"), ({}, False, "outside this network")],
)
def test_an_engine_whose_servers_could_not_be_reached_is_refused(says, beside_us, reason):
    with pytest.raises(CannotRun, match=reason):
        engine.placement(NATIVE | says, beside_us)


@pytest.mark.parametrize(
    ("version", "image", "chosen"),
    [
        (None, None, "postgres:17"),
        ("16-bookworm", None, "postgres:16-bookworm"),
        ("16-3.5", "postgis/postgis", "postgis/postgis:16-3.5"),
        ("16", "postgis/postgis:17-3.5", "postgis/postgis:17-3.5"),
        (None, "registry.test:5000/db", "registry.test:5000/db:latest"),
        ("16", "db@sha256:abc", "db@sha256:abc"),
    ],
)
def test_the_version_is_the_tag_unless_the_image_has_one(version, image, chosen):
    assert images.of(STORES["postgres"].program, Service("postgres", version, image)) == chosen


def test_an_official_image_that_is_too_old_is_refused():
    with pytest.raises(UsageError, match="the oldest that works is 13"):
        images.of(STORES["postgres"].program, Service("postgres", "12-alpine"))
