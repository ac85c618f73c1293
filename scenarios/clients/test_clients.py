"""Real HTTP clients, unchanged, in a network namespace that has loopback only."""

import shutil
from pathlib import Path

import pytest

from scenarios.examples.packages import install
from tests.confined import ROUTE, URL, points, python

HERE = Path(__file__).parent
STRIPE = "POST https://api.stripe.com/v1/payment_intents"
AIOHTTP = """
import aiohttp, asyncio
async def pay():
    connector = aiohttp.TCPConnector(resolver=aiohttp.{}())
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
        await session.post(url, data={{"order": job}})
asyncio.run(pay())
"""
PYCURL = """
import pycurl
curl = pycurl.Curl()
curl.setopt(pycurl.URL, url), curl.setopt(pycurl.POSTFIELDS, f"order={job}"), curl.perform()
"""
NO_PROXIES = """
import requests
request = requests.Request("POST", url, data={"order": job}).prepare()
requests.Session().send(request, proxies={}).raise_for_status()
"""
INTENT = """
import stripe
stripe.PaymentIntent.create(amount=100, currency="eur", description=job, api_key="sk_test_1")
"""
PYTHON = {
    "aiohttp": AIOHTTP.format("ThreadedResolver"),
    "aiohttp with c-ares": AIOHTTP.format("AsyncResolver"),
    "urllib3": "import urllib3; urllib3.request('POST', url, json={'order': job})",
    "pycurl": PYCURL,
    "requests": NO_PROXIES,
    "stripe-python": INTENT,
}
PHP = f"""$curl = curl_init("{URL}");
curl_setopt($curl, CURLOPT_POSTFIELDS, "order=$argv[1]");
exit(curl_exec($curl) ? 0 : 1);"""
NODE = """require("stripe")("sk_test_1").paymentIntents
.create({amount: 100, currency: "eur", description: process.argv[1]})"""
OTHERS = {
    "stripe-node": ["node", "-e", NODE],
    "php": ["php", "-r", PHP],
    "java": ["java", str(HERE / "Pay.java"), URL],
    "curl": ["curl", "--fail", "--noproxy", "*", URL, "--data"],
}


@pytest.mark.parametrize("name", [*PYTHON, *OTHERS])
def test_it_reaches_the_fake(tmp_path, name):
    env, client = {}, OTHERS.get(name)
    if not client:
        client = [str(install(HERE / "requirements.txt") / "bin/python"), *python(PYTHON[name])[1:]]
    elif not shutil.which(client[0]):
        pytest.skip(f"needs {client[0]}")
    elif client[0] == "node":
        env = {"NODE_PATH": str(install(HERE / "package.json") / "node_modules")}
    tables, route = ("[provider.stripe]\n", STRIPE) if "stripe" in name else (ROUTE, f"POST {URL}")
    status, said = points(tmp_path, client, tables, env=env)
    assert (status, f"provider {route}" in said) == (0, True), said
