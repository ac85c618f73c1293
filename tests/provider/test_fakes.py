import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crashsweep.model.errors import CannotRun
from crashsweep.model.exchange import Failure
from crashsweep.model.target import Provider
from crashsweep.provider import fakes

SOURCE = """
import asyncio, json, threading
from own_fakes.store import contacts

entered, leave = threading.Event(), threading.Event()

def plain(request):
    if request.method == "GET":
        return contacts
    if not request.fields.get("name"):
        return 422, {"error": "no name"}
    contacts.append(request.json()["name"])
    return 201, {"id": f"c{len(contacts)}"}, {"Location": "/contacts/1"}

async def coroutine(request):
    return plain(request)

async def asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        scope["state"]["seen"] = []
        await send({"type": "lifespan.startup.complete"})
        await receive()
        return await send({"type": "lifespan.shutdown.complete"})
    scope["state"]["seen"].append([scope["path"], (await receive())["body"].decode()])
    await send({"type": "http.response.start", "status": 200, "headers": [(b"x-own", b"1")]})
    await send({"type": "http.response.body", "body": json.dumps(scope["state"]).encode()})

def slow(request):
    entered.set()
    leave.wait(30)

async def hangs(request):
    await asyncio.Event().wait()

def deduplicates(request):
    again = request.json() in contacts
    contacts.append(request.json())
    return 200, {}, {"Crashsweep-Effect": "none"} if again else {}

def broken(request):
    return request.fields["missing"]

def bad_header(request):
    return 200, {}, {"no spaces": "allowed"}
"""


@pytest.fixture(autouse=True)
def package(tmp_path):
    (tmp_path / "own_fakes").mkdir()
    (tmp_path / "own_fakes" / "crm.py").write_text(SOURCE)
    (tmp_path / "own_fakes" / "store.py").write_text("contacts = []")


def fake(attribute, host=None):
    return Provider(attribute, host, app=f"own_fakes.crm:{attribute}")


@pytest.mark.parametrize("handler", ["plain", "coroutine"])
def test_a_handler_answers_and_the_ledger_counts_its_effects(serve, handler):
    bench = serve(providers=(fake(handler),))
    created = bench.post("/contacts", name="Ann")

    assert (created.status_code, created.headers["Location"]) == (201, "/contacts/1")
    assert bench.post("/contacts").status_code == 422
    assert bench.http.get("/contacts").json() == ["Ann"]
    assert (bench.outcomes, bench.calls[0].references) == (["effect", "refused", "read"], ("c1",))


def test_keys_failures_and_refusals_stand_in_front_of_a_fake(serve):
    bench = serve(providers=(fake("plain"),))
    bench.ledger.reset({"POST /deals": 403})
    for failure in (Failure(500), Failure(500, acts=True)):
        bench.ledger.fail_next(failure)
        assert bench.post("/contacts", key="k", name="Ann").status_code == 500

    assert bench.post("/contacts", key="k", name="Ann").json() == {"id": "c1"}
    assert bench.post("/deals", name="Bob").status_code == 403
    assert bench.http.get("/contacts").json() == ["Ann"]


def test_a_fake_can_say_that_a_success_changed_nothing(serve):
    bench = serve(providers=(fake("deduplicates"),))
    assert [bench.post("/contacts", name="Ann").status_code for _ in range(2)] == [200, 200]
    assert bench.outcomes == ["effect", "replayed"]


def test_several_fakes_serve_their_hosts_and_start_afresh_in_each_trial(serve):
    bench = serve(providers=(fake("plain", "crm.test"), fake("asgi", "erp.test")))
    for _ in range(2):
        crm = bench.http.post("/contacts", json={"name": "Ann"}, headers={"Host": "crm.test"})
        erp = bench.http.post("/a%20b", content=b"hi", headers={"Host": "erp.test"})

        assert (crm.json(), erp.json()) == ({"id": "c1"}, {"seen": [["/a b", "hi"]]})
        assert (erp.headers["x-own"], bench.outcomes) == ("1", ["effect", "effect"])
        bench.reset()


def test_the_server_is_busy_and_the_key_in_flight_while_a_fake_works(serve):
    bench = serve(providers=(fake("slow"),))
    module = sys.modules["own_fakes.crm"]
    assert not bench.server.busy
    with ThreadPoolExecutor() as pool:
        first = pool.submit(bench.post, key="k")
        module.entered.wait(30)
        assert (bench.post(key="k").status_code, bench.server.busy) == (409, True)
        module.leave.set()
        assert first.result().status_code == 200

    assert (bench.post(key="k").status_code, bench.server.busy) == (200, False)


@pytest.mark.parametrize(
    ("handler", "cause"),
    [("broken", "KeyError: 'missing'"), ("bad_header", "header name"), ("hangs", "no answer")],
)
def test_a_fake_that_fails_is_reported(serve, monkeypatch, handler, cause):
    bench = serve(providers=(fake(handler),))
    if handler == "hangs":
        monkeypatch.setattr(fakes, "PATIENCE", 0)
    assert (bench.post().status_code, bench.outcomes) == (500, ["failed"])
    monkeypatch.undo()

    [error] = bench.server.errors
    assert f"provider.{handler} failed on POST /charges" in error
    assert cause in error
    bench.reset()
    assert bench.server.errors == []


@pytest.mark.parametrize("app", ["nowhere:app", "own_fakes.crm:absent", "own_fakes.crm:contacts"])
def test_a_fake_that_cannot_be_loaded_stops_the_run_and_leaves_nothing(serve, tmp_path, app):
    with pytest.raises(CannotRun, match=f"provider.crm: cannot load '{app}'"):
        serve(providers=(Provider("crm", app=app),))
    assert str(tmp_path) not in sys.path
    assert not [name for name in sys.modules if name.startswith("own_fakes")]
