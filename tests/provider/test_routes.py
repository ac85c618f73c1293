import pytest

from crashsweep.model.target import Case, Provider, Route
from crashsweep.provider.routes import hosts_of, routes_of


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/v1/orders/482913057/ship", "/v1/orders/{id}/ship"),
        ("/charges/ch_1", "/charges/{id}"),
        ("/jobs/0b7c1a52-6c0e-4a0b-9d57-3f1f4e9a2c11", "/jobs/{id}"),
        ("/blobs/deadbeefdeadbeefdeadbeef", "/blobs/{id}"),
        ("/files/invoice482913057.pdf", "/files/{id}"),
        ("/oauth2/payment_intents/send_v2", "/oauth2/payment_intents/send_v2"),
    ],
)
def test_an_undeclared_route_is_named_without_its_ids(serve, path, route):
    bench = serve()
    bench.post(path)
    [call] = bench.calls
    assert (call.route, call.path, call.assumed) == (f"POST {route}", path, True)


def test_an_undeclared_get_is_an_empty_read(serve):
    bench = serve()
    response = bench.http.get("/health")
    assert (response.status_code, response.json(), bench.outcomes) == (200, {}, ["read"])


def test_a_literal_segment_wins_over_a_parameter(serve):
    bench = serve(Route("POST", "/orders/{id}"), Route("POST", "/orders/batch"))
    bench.post("/orders/batch")
    bench.post("/orders/7", id="other")

    assert [call.route for call in bench.calls] == ["POST /orders/batch", "POST /orders/{id}"]
    assert bench.calls[1].fields == {"id": "7", "body.id": "other"}


def test_a_route_that_is_only_referred_to_goes_by_that_name(serve):
    undo, ship = "POST /charges/{charge}/refund", "POST /orders/{order}/ship"
    bench = serve(Route("POST", "/charges", undone_by=undo), cases=(Case(refuse={ship: 422}),))
    bench.ledger.reset({ship: 422})
    bench.post("/charges/x/refund")
    bench.post("/orders/1/ship")

    assert [(call.route, call.assumed) for call in bench.calls] == [(undo, True), (ship, True)]
    assert bench.outcomes == ["effect", "refused"]


def test_references_take_the_host_and_spelling_of_their_route(target):
    charge, refund = routes_of(
        target(
            Route("POST", "/c", "pay.test", undone_by="POST /c/{id}/undo", lookup="GET /c/{ref}"),
            Route("POST", "/c/{charge}/undo", "pay.test"),
        )
    )
    assert (charge.undone_by, charge.lookup) == (refund.name, "GET https://pay.test/c/{ref}")


def test_the_host_chooses_the_route(serve):
    bench = serve(Route("POST", "/send", "a.test"), Route("POST", "/send"))
    for host in ("A.test:443", "localhost:80", "b.test"):
        bench.http.post("/send", headers={"Host": host})
    with bench.connect() as link:
        link.sendall(b"POST http://a.test/send HTTP/1.1\r\nHost: localhost\r\n\r\n")
        link.recv(1)

    assert [(call.route, call.outcome) for call in bench.calls] == [
        ("POST https://a.test/send", "effect"),
        ("POST /send", "effect"),
        ("POST https://b.test/send", "rejected"),
        ("POST https://a.test/send", "effect"),
    ]
    assert bench.ledger.undeclared_hosts == ["b.test"]


def test_a_client_pointed_at_the_provider_url_reaches_a_route_with_a_host(serve):
    bench = serve(Route("POST", "/send", "a.test"))
    bench.post("/send")
    assert bench.calls[0].route == "POST https://a.test/send"


def test_a_declared_route_overrides_only_what_it_sets(target):
    declared = Route("POST", "/v1/payment_intents", "pay.test", key_ttl=60)
    stripe = target(declared, providers=(Provider("pay", "pay.test", "stripe"),))
    [route] = [each for each in routes_of(stripe) if each.name == declared.name]

    assert (route.key_ttl, route.replay_errors) == (60, True)
    assert route.undone_by == "POST https://pay.test/v1/refunds"
    assert hosts_of(stripe) == {"pay.test"}
