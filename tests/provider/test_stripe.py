import pytest
import stripe

from crashsweep.model.exchange import Failure
from crashsweep.model.target import Provider, Route

PRESET = (Provider("pay", "pay.test", "stripe"),)
CREATE = "POST https://pay.test/v1/payment_intents"
ORDER = {"amount": 100, "currency": "usd"}
CHARGE = {**ORDER, "confirm": True}


def connect(bench, retries=0):
    addresses = {"api": bench.url}
    return stripe.StripeClient(
        "sk_test_fake", base_addresses=addresses, max_network_retries=retries
    ).v1


@pytest.fixture(autouse=True)
def no_pause_between_retries(monkeypatch):
    monkeypatch.setattr(stripe.HTTPClient, "INITIAL_DELAY", 0)


@pytest.fixture
def bench(serve):
    return serve(providers=PRESET)


@pytest.fixture
def sdk(bench):
    return connect(bench)


def test_an_intent_is_created_confirmed_captured_and_retrieved(bench, sdk):
    intents = sdk.payment_intents
    intent = intents.create({**ORDER, "capture_method": "manual", "metadata": {"order": 7}})
    assert (intent.status, intent.metadata["order"]) == ("requires_payment_method", "7")
    assert intents.confirm(intent.id, {"payment_method": "pm_1"}).status == "requires_capture"
    assert intents.capture(intent.id, {"amount_to_capture": 60}).amount_received == 60
    assert intents.retrieve(intent.id).status == "succeeded"

    assert bench.outcomes == ["effect", "effect", "effect", "read"]
    assert (bench.calls[0].route, bench.calls[0].references) == (CREATE, (intent.id,))
    assert not any(call.assumed for call in bench.calls)
    assert intent.client_secret not in repr(bench.calls)


def test_an_intent_in_the_wrong_state_is_an_error_and_no_effect(bench, sdk):
    intent = sdk.payment_intents.create(ORDER)
    assert sdk.payment_intents.cancel(intent.id).status == "canceled"
    with pytest.raises(stripe.InvalidRequestError) as caught:
        sdk.payment_intents.confirm(intent.id)
    assert (caught.value.code, bench.outcomes[-1]) == (
        "payment_intent_unexpected_state",
        "rejected",
    )


def test_refunds_stop_at_the_amount_received(sdk):
    intent = sdk.payment_intents.create(CHARGE)
    sdk.refunds.create({"payment_intent": intent.id, "amount": 30})
    assert sdk.refunds.create({"charge": intent.latest_charge}).amount == 70
    with pytest.raises(stripe.InvalidRequestError, match="already been refunded"):
        sdk.refunds.create({"payment_intent": intent.id})
    assert [each.amount for each in sdk.refunds.list({"payment_intent": intent.id})] == [70, 30]


def test_intents_are_listed_and_searched(sdk):
    intents = sdk.payment_intents
    first = intents.create({**CHARGE, "customer": "cus_1", "metadata": {"order": "1"}})
    intents.create({**CHARGE, "metadata": {"order": "2"}})

    assert [each.id for each in intents.list({"customer": "cus_1"})] == [first.id]
    found = intents.search({"query": "metadata['order']:'1' AND status:'succeeded'"})
    assert [each.id for each in found.auto_paging_iter()] == [first.id]
    with pytest.raises(stripe.InvalidRequestError, match="searches only by"):
        intents.search({"query": "amount>5"})
    with pytest.raises(stripe.InvalidRequestError, match="No such payment_intent"):
        intents.retrieve("pi_9")


def test_a_refusal_with_402_is_a_card_error(bench, sdk):
    bench.ledger.reset({"POST /v1/payment_intents": 402})
    with pytest.raises(stripe.CardError) as caught:
        sdk.payment_intents.create(CHARGE)
    assert (caught.value.code, caught.value.request_id) == ("card_declined", "req_1")


def test_throttling_and_validation_errors_leave_the_key_free(bench, sdk):
    key = {"idempotency_key": "k"}
    bench.ledger.fail_next(Failure(429))
    with pytest.raises(stripe.RateLimitError):
        sdk.payment_intents.create(CHARGE, key)
    with pytest.raises(stripe.InvalidRequestError, match="currency"):
        sdk.payment_intents.create({"amount": 1}, key)
    sdk.payment_intents.create(CHARGE, key)
    assert bench.outcomes == ["failed", "rejected", "effect"]


def test_a_key_spans_the_account_for_a_day(bench, sdk):
    key = {"idempotency_key": "k"}
    intent = sdk.payment_intents.create(CHARGE, key)
    with pytest.raises(stripe.IdempotencyError):
        sdk.refunds.create({"payment_intent": intent.id}, key)
    bench.now = 24 * 3600 - 1
    assert sdk.payment_intents.create(CHARGE, key).id == intent.id
    bench.now += 1
    assert sdk.payment_intents.create(CHARGE, key).id != intent.id


def test_the_sdks_own_key_covers_its_retries_and_not_a_second_call(bench):
    sdk = connect(bench, retries=1)
    bench.ledger.fail_next(Failure(500, acts=True))
    with pytest.raises(stripe.APIError):
        sdk.payment_intents.create(CHARGE)
    sdk.payment_intents.create(CHARGE)

    assert bench.outcomes == ["effect", "replayed", "effect"]
    assert bench.calls[0].key == bench.calls[1].key != bench.calls[2].key


def test_a_declared_reply_is_laid_over_the_object(serve):
    route = Route("POST", "/v1/payment_intents", "pay.test", reply={"status": "processing"})
    intents = connect(serve(route, providers=PRESET)).payment_intents
    intent = intents.retrieve(intents.create(CHARGE).id)
    assert (intent.status, intent.amount) == ("processing", 100)
