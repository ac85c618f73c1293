"""Clients that know of no proxy reach the fake, and nothing else. `make clients` has more."""

import shutil
import subprocess

import pytest

from tests.confined import ROUTE, URL, points, python
from tests.targets import TINY

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")
DIRECT = """
import http.client
link = http.client.HTTPSConnection(host)
link.request("POST", "/charges", f"order={job}")
assert link.getresponse().status == 201
"""
GUARD = """
import ipaddress, socket
found = socket.getaddrinfo(host := "api.example.test", 443)
assert all(ipaddress.ip_address(each[4][0]).is_global for each in found)
"""
OWN_BUNDLE = """
import certifi, httpx, ssl
trust = ssl.create_default_context(cafile=certifi.where())
httpx.post(url, data={"order": job}, verify=trust, trust_env=False).raise_for_status()
"""
# As PHP loads it.
DEEPLY_BOUND = """
import ctypes, os
curl = ctypes.CDLL("libcurl.so.4", os.RTLD_NOW | os.RTLD_DEEPBIND)
curl.curl_easy_init.restype = ctypes.c_void_p
handle = ctypes.c_void_p(curl.curl_easy_init())
for option, value in (10002, url), (10165, f"order={job}"):
    curl.curl_easy_setopt(handle, option, value.encode())
sys.exit(curl.curl_easy_perform(handle))
"""
MAIL = """
import smtplib, ssl
trust = ssl.create_default_context()
mail = {}
mail.login("shop", "secret")
mail.sendmail("shop@example.test", "buyer@example.test", f"Subject: {{job}}\\n\\nHello")
"""
FETCH = f"fetch('{URL}', {{method: 'POST', body: 'order=' + process.argv[1]}})"


@pytest.mark.parametrize(
    "client",
    [python(GUARD + DIRECT), python(OWN_BUNDLE), python(DEEPLY_BOUND), ["node", "-e", FETCH]],
    ids=["a guard against SSRF", "a bundle of its own", "a deeply bound library", "fetch"],
)
def test_a_client_that_ignores_proxies_reaches_the_fake(tmp_path, client):
    if not shutil.which(client[0]):
        pytest.skip(f"needs {client[0]}")
    status, said = points(tmp_path, client)
    assert (status, f"provider POST {URL}" in said) == (0, True), said


@pytest.mark.parametrize(
    "opening",
    [
        "smtplib.SMTP('smtp.example.test', 587); mail.starttls(context=trust)",
        "smtplib.SMTP_SSL('smtp.example.test', 465, context=trust)",
    ],
    ids=["STARTTLS", "implicit"],
)
def test_mail_takes_tls_at_its_written_in_host(tmp_path, opening):
    status, said = points(tmp_path, python(MAIL.format(opening)), "[route.SMTP]\n")
    assert (status, "mail SMTP" in said) == (0, True), said


@pytest.mark.parametrize("host", ["other.example.test", "192.0.2.7"])
def test_any_other_address_is_refused_and_named(tmp_path, host):
    status, said = points(tmp_path, python(f"host = {host!r}{DIRECT}"))
    assert (status, f"the host {host!r} was refused, on port 443" in said) == (3, True), said


@pytest.mark.parametrize("host", ["cache", "localhost", "192.0.2.7"])
def test_a_written_in_address_leads_to_the_store(tmp_path, host):
    client = f"import redis; redis.Redis({host!r}, 6379).set(f'seen:{{job}}', 1)"
    status, said = points(tmp_path, python(client), f'[service.redis]\naddress = "{host}:6379"\n')
    assert (status, "redis SET seen:*" in said) == (0, True), said


def test_a_process_that_cannot_be_confined_is_named_before_the_first_job(tmp_path):
    source = f"""#include <stdlib.h>
    int main(void) {{ return system("env -u LD_PRELOAD {" ".join(TINY)}"); }}"""
    build = ["cc", "-static", "-xc", "-o", tmp_path / "wrapper", "-"]
    if subprocess.run(build, input=source, text=True).returncode:
        pytest.skip("needs a static libc")
    _, said = points(tmp_path, [], ROUTE, worker=["./wrapper"], horizon=1)
    before, _, after = said.partition("the app cannot be kept from real hosts, since `wrapper`")
    assert ("clean run" in before, "clean run" in after) == (False, True), said
