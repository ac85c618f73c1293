import asyncio
import itertools
import subprocess
import sys
import uuid
from contextlib import suppress

import httpx
import httpx2
import pytest

from crashsweep.model.errors import UsageError
from crashsweep.provider import fixture
from crashsweep.provider.inprocess import InProcessProvider

provider = fixture.provider

LOST_REPLIES = [
    "timeout after provider POST /charges",
    "disconnect after provider POST /charges",
    "http-500 after provider POST /charges",
]


@pytest.fixture
def post():
    with httpx.Client(base_url="https://pay.test", verify=False, trust_env=False) as client:

        def send(path="/charges", key=None):
            headers = {"Idempotency-Key": key} if key else {}
            return client.post(path, json={"order": 1}, headers=headers).raise_for_status()

        yield send


def failed(sweep):
    return [trial.id for trial in sweep.failures]


async def charge_async():
    async with httpx.AsyncClient(verify=False, trust_env=False) as client:
        (await client.post("https://pay.test/charges")).raise_for_status()


def test_routes_take_the_keys_of_a_target_file(provider, post):
    provider.route("post https://pay.test/charges", reply={"id": "ch_{effect}"}, key_ttl="24h")

    assert [post(key="k").json() for _ in range(2)] == [{"id": "ch_1"}] * 2
    assert [call.fields for call in provider.effects("POST /charges")] == [{"order": "1"}]
    with pytest.raises(UsageError, match="did you mean 'idempotency'"):
        provider.route("POST /charges", idempotence="none")


def test_a_retry_that_sends_another_amount_is_a_wrong_effect(provider):
    balance = []

    def pay_out():
        with httpx.Client(verify=False, trust_env=False) as client:
            body = {"amount": balance.pop() if balance else 0}
            client.post("https://pay.test/payouts", json=body).raise_for_status()

    sweep = provider.sweep(pay_out, reset=lambda: balance.append(5000))
    [trial] = [trial for trial in sweep.trials if trial.id.startswith("http-429")]
    assert trial.findings[0].startswith("wrong-effect: POST /payouts took effect with amount = 0")


def test_a_target_file_gives_routes_and_fakes(tmp_path, post):
    (tmp_path / "inprocess_fake.py").write_text(
        "seen = []\ndef pay(r): seen.append(1); return seen"
    )
    (tmp_path / "crashsweep.toml").write_text(
        'worker = "w"\nenqueue = "e"\nservices = ["redis"]\n'
        '[provider.pay]\nhost = "pay.test"\napp = "inprocess_fake:pay"\n'
        '[route."POST https://pay.test/charges"]\nidempotency = "key"'
    )
    with InProcessProvider(tmp_path / "crashsweep.toml") as provider:
        assert [post().json(), post().json()] == [[1], [1, 1]]
        provider.sweep(lambda: post(key="k")).assert_ok()


def test_a_job_with_stable_keys_passes_every_fault_at_every_request(provider, post):
    provider.route("POST /charges", idempotency="key")
    sweep = provider.sweep(lambda: (post(key="a"), post(key="b")))

    sweep.assert_ok()
    assert len(sweep.trials) == 14
    assert sweep.trials[-1].id == "http-500 after provider POST /charges #2"


@pytest.mark.parametrize(
    ("key", "advice"), [(lambda: None, "send an Idempotency-Key"), (uuid.uuid4, "Key changed")]
)
def test_a_job_without_a_stable_key_charges_twice(provider, post, key, advice):
    sweep = provider.sweep(lambda: post(key=str(key() or "")))

    assert failed(sweep) == LOST_REPLIES
    with pytest.raises(AssertionError, match=f"duplicate-effect: POST /charges .*{advice}"):
        sweep.assert_ok()


def test_a_job_that_swallows_errors_loses_its_effect_unless_it_escalates(provider, post):
    review = []

    def job():
        try:
            post()
        except httpx.HTTPError:
            review.append("order 1")

    sweep = provider.sweep(job)
    assert [trial.findings[0][:11] for trial in sweep.failures] == ["lost-effect"] * 4
    provider.sweep(job, reset=review.clear, escalated=lambda: review).assert_ok()


def test_delivery_excuses_only_its_own_kind_of_failure(provider, post):
    def careless():
        with suppress(httpx.HTTPError):
            post()

    provider.route("POST /charges", delivery="at-least-once")
    assert [provider.sweep(job).verdict for job in (post, careless)] == ["pass", "fail"]
    provider.route("POST /charges", delivery="at-most-once")
    assert [provider.sweep(job).verdict for job in (post, careless)] == ["fail", "pass"]


def test_a_refund_is_a_right_ending_only_if_nothing_was_shipped(provider, post):
    provider.route("POST /charges", undone_by="POST /refunds", idempotency="key")
    provider.route("POST /shipments", idempotency="key")

    def job():
        post(key="k")
        try:
            post("/shipments", key="k")
        except httpx.HTTPError:
            post("/refunds", key="k")

    assert failed(provider.sweep(job)) == [
        trial.replace("/charges", "/shipments") for trial in LOST_REPLIES
    ]


def test_a_job_that_meets_a_stored_error_never_ends(provider, post):
    provider.route("POST /charges", replay_errors=True, idempotency="key")
    [trial] = provider.sweep(lambda: post(key="k"), attempts=3).failures
    assert (trial.attempts, trial.findings[0][:15]) == (3, "unbounded-retry")


def test_an_async_job_is_swept_from_a_sync_test_or_an_async_one(provider):
    async def test():
        with pytest.raises(UsageError, match="asweep"):
            provider.sweep(charge_async)
        return await provider.asweep(charge_async)

    assert failed(provider.sweep(charge_async)) == failed(asyncio.run(test())) == LOST_REPLIES


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_each_library_is_served_and_gets_its_own_errors(provider, library):
    provider.route("POST /charges", reply={"order": "{order}"}, idempotency="key")
    errors = set()

    def job(key=""):
        options = {"content": iter([b'{"order":', b"1}"]), "headers": {"Idempotency-Key": key}}
        options["headers"]["Content-Type"] = "application/json"
        try:
            with (
                library.Client(verify=False, trust_env=False) as client,
                client.stream("POST", f"{provider.url}/charges", **options) as response,
            ):
                assert b"".join(response.raise_for_status().iter_raw()) == b'{"order": 1}'
        except Exception as error:
            errors.add(type(error))
            raise

    async def job_async():
        async with library.AsyncClient(verify=False, trust_env=False) as client:
            (await client.post(f"{provider.url}/charges", json={"order": 1})).raise_for_status()

    provider.sweep(lambda: job("k")).assert_ok()
    assert failed(provider.sweep(job)) == failed(provider.sweep(job_async)) == LOST_REPLIES
    assert errors == {library.ReadTimeout, library.RemoteProtocolError, library.HTTPStatusError}


@pytest.mark.parametrize("port", ["5432", 0, [5432], True])
def test_a_direct_port_is_a_number(provider, port):
    with pytest.raises(UsageError, match="give port numbers"):
        provider.direct(port)


def test_a_job_that_cancels_at_stripe_must_expect_it_to_be_gone(provider):
    provider.provider("pay", host="pay.test", preset="stripe")

    def cancel(*fine):
        with httpx.Client(verify=False, trust_env=False) as client:
            response = client.delete("https://pay.test/v1/subscriptions/sub_1")
        if response.status_code not in fine:
            response.raise_for_status()

    assert [trial.split()[1] for trial in failed(provider.sweep(cancel))] == ["after"] * 3
    provider.sweep(lambda: cancel(404)).assert_ok()


def test_one_payment_to_each_of_two_connected_accounts_is_no_duplicate(provider):
    provider.provider("pay", host="pay.test", preset="stripe")
    provider.route("POST https://pay.test/v1/payouts", idempotency="key")

    def job():
        with httpx.Client(base_url="https://pay.test", verify=False, trust_env=False) as client:
            for account in ("acct_1", "acct_2"):
                headers = {"Stripe-Account": account, "Idempotency-Key": "k"}
                client.post("/v1/payouts", data={"amount": 5}, headers=headers).raise_for_status()

    sweep = provider.sweep(job)
    assert len(sweep.clean.effects()) == 2
    # Stripe stores a 500 under its key, so only those trials never end.
    assert {trial.split()[0] for trial in failed(sweep)} == {"http-500"}


def test_silence_is_never_a_pass(provider, post):
    provider.route("POST /token", effect=False)
    first, third = itertools.count(), itertools.count()
    jobs = {
        "made no request": lambda: None,
        "ZeroDivisionError": lambda: 1 / 0,
        "nothing to check": lambda: post("/token"),
        "pass reset=": lambda: next(first) or post(),
    }
    for cause, job in jobs.items():
        sweep = provider.sweep(job)
        assert sweep.verdict == "inconclusive"
        with pytest.raises(AssertionError, match=cause):
            sweep.assert_ok()

    unfired = provider.sweep(lambda: next(third) > 1 or post(), escalated=lambda: True)
    assert (unfired.verdict, "never fired" in str(unfired)) == ("inconclusive", True)


def test_an_unmounted_provider_runs_nothing():
    with pytest.raises(UsageError, match="not mounted"):
        InProcessProvider().sweep(pytest.fail)


def test_the_fixture_and_the_ledger_import_nothing_heavy():
    check = (
        "import sys, crashsweep.provider.fixture, crashsweep.provider.ledger;"
        "assert not {'respx', 'httpx', 'trustme', 'aiosmtpd', 'h11'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
