"""Tests of what the fixture refuses. `test_guard.py` runs them where loopback is all there is."""

import asyncio
import errno
import smtplib
import socket
import subprocess
from contextlib import suppress
from socket import gethostbyname

import httpx
import pytest
import requests

from crashsweep.model.errors import CannotRun
from crashsweep.provider.inprocess import InProcessProvider

AWAY = ("192.0.2.1", 8125)


@pytest.fixture(autouse=True, scope="module")
def loopback_only():
    up = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    assert [line.split()[0] for line in up.splitlines()] == ["lo"]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def keyed(provider):
    return provider.route("POST /charges", idempotency="key")


def charge():
    with httpx.Client(verify=False, trust_env=False) as client:
        client.post("https://pay.test/charges", headers={"Idempotency-Key": "k"}).raise_for_status()


def on_socket(method, *args, family=socket.AF_INET, kind=socket.SOCK_STREAM):
    with socket.socket(family, kind) as sock:
        return getattr(sock, method)(*args)


def careless(call):
    def job():
        with suppress(OSError):
            call()
        charge()

    return job


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: requests.post("https://api.example.test"), "api.example.test:443"),
        (lambda: smtplib.SMTP("mail.example.test", 25), "mail.example.test:25"),
        (lambda: asyncio.run(asyncio.open_connection(*AWAY)), "192.0.2.1:8125"),
        (lambda: on_socket("connect", ("example.test", 80)), "example.test:80"),
        (lambda: on_socket("connect_ex", AWAY), "192.0.2.1:8125"),
        (lambda: on_socket("sendto", b"1", AWAY, kind=socket.SOCK_DGRAM), "192.0.2.1:8125"),
        (lambda: on_socket("sendmsg", [b"1"], [], 0, AWAY, kind=socket.SOCK_DGRAM), "192.0.2.1"),
        (lambda: gethostbyname("example.test"), "a lookup of example.test"),
        (lambda: socket.getaddrinfo(b"example.test", "https"), "example.test:https"),
        (lambda: socket.gethostbyaddr("192.0.2.1"), "a lookup of 192.0.2.1"),
        (lambda: socket.getnameinfo(AWAY, 0), "a lookup of 192.0.2.1"),
    ],
)
def test_a_swallowed_refusal_makes_the_sweep_inconclusive(keyed, call, named):
    sweep = keyed.sweep(careless(call))
    assert (sweep.verdict, f"refused {named}" in str(sweep)) == ("inconclusive", True)


def test_a_refusal_that_only_a_fault_leads_to_is_not_blamed_on_the_job(keyed):
    def job():
        try:
            charge()
        except httpx.HTTPError:
            with suppress(OSError):
                requests.post("https://backup.example.test")

    sweep = keyed.sweep(job)
    assert (sweep.verdict, "backup.example.test" in str(sweep)) == ("inconclusive", True)


def test_loopback_is_open_but_for_a_proxy(keyed, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]

        def job():
            socket.getfqdn("127.0.0.1")
            socket.create_connection(("localhost", port)).close()
            charge()

        keyed.sweep(job).assert_ok()
        monkeypatch.setenv("HTTPS_PROXY", f"http://localhost:{port}")
        sweep = keyed.sweep(careless(lambda: requests.post("https://example.test", timeout=1)))
    assert sweep.verdict == "inconclusive"
    assert f":{port}, the proxy in HTTPS_PROXY" in str(sweep)


def test_direct_ports_are_left_to_the_network(provider, tmp_path):
    (path := tmp_path / "crashsweep.toml").write_text(
        'worker = "w"\nenqueue = "e"\nservices = ["redis"]\ndirect = [8125]'
    )
    provider.direct(5432).load(path).route("POST /charges", idempotency="key")
    for port in (5432, 8125):
        assert on_socket("connect_ex", (AWAY[0], port)) == errno.ENETUNREACH
    provider.sweep(careless(lambda: socket.getaddrinfo("db.example.test", 5432))).assert_ok()
    other = careless(lambda: on_socket("connect", (AWAY[0], 443)))
    assert provider.sweep(other).verdict == "inconclusive"


def test_a_refusal_outside_a_sweep_is_raised_at_the_end_and_the_guard_is_lifted():
    with pytest.raises(CannotRun, match=r"192\.0\.2\.1:8125"), InProcessProvider() as provider:
        assert on_socket("connect_ex", AWAY) == errno.ECONNREFUSED
        verdict = provider.route("POST /charges", idempotency="key").sweep(charge).verdict
    assert (verdict, on_socket("connect_ex", AWAY)) == ("pass", errno.ENETUNREACH)
    with pytest.raises(socket.gaierror) as caught:
        gethostbyname("example.test")
    assert "refused" not in str(caught.value)


def test_a_refusal_does_not_hide_the_error_that_it_led_to():
    with pytest.raises(KeyError) as caught, InProcessProvider():
        raise KeyError(on_socket("connect_ex", AWAY))
    assert "192.0.2.1:8125" in caught.value.__notes__[0]
