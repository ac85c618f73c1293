"""What every framer promises, whatever the protocol."""

import contextlib
import itertools
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crashsweep.wire import stream
from crashsweep.wire.framer import MAX_VALUE, WireError
from crashsweep.wire.values import MAX_TOTAL
from tests.wire import amqp, kafka, mongodb
from tests.wire import mysql as my
from tests.wire import talk as t
from tests.wire.samples import EXCHANGES, FRAMERS, OPENINGS, turns
from tests.wire.talk import Talk, resp

every_protocol = pytest.mark.parametrize("protocol", FRAMERS)
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def scripts(protocol):
    exchanges = st.lists(st.sampled_from(EXCHANGES[protocol]), min_size=1, max_size=5)
    return exchanges.map(lambda chosen: [*OPENINGS[protocol], *itertools.chain(*chosen)])


def opened(protocol):
    return Talk(FRAMERS[protocol]()).play(OPENINGS[protocol])


@every_protocol
@seeded
@given(data=st.data(), sizes=st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_any_split_gives_the_same_operations_and_bytes(protocol, data, sizes):
    script = data.draw(scripts(protocol))
    whole = Talk(FRAMERS[protocol]()).play(script).check()
    split = Talk(FRAMERS[protocol]()).play(script, itertools.cycle(sizes)).check()
    assert [p for p in split.outgoing if p.message] == [p for p in whole.outgoing if p.message]
    assert [p for p in split.incoming if p.reply] == [p for p in whole.incoming if p.reply]


@every_protocol
@seeded
@given(data=st.data())
def test_damaged_traffic_raises_nothing_but_wire_error(protocol, data):
    script = data.draw(scripts(protocol))
    turn = data.draw(st.integers(0, len(script) - 1))
    side, said = script[turn]
    at = data.draw(st.integers(0, len(said)))
    noise = data.draw(st.binary(min_size=1, max_size=4))
    script[turn] = side, said[:at] + noise + said[at + len(noise) :]
    with contextlib.suppress(WireError):
        Talk(FRAMERS[protocol]()).play(script).close()


@pytest.mark.parametrize("side", [t.CLIENT, t.SERVER])
@every_protocol
def test_garbage_names_the_protocol_and_the_sender(protocol, side):
    name = protocol.replace("sqs", "http")
    with pytest.raises(WireError, match=f"(?i)the {side} does not speak {name}"):
        opened(protocol).play([(side, b"\x00\x01\xfe garbage \xff\r\n\r\n")])


@every_protocol
def test_a_tls_handshake_is_named(protocol):
    with pytest.raises(WireError, match="TLS"):
        FRAMERS[protocol]().from_client(b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03" + bytes(32))


@pytest.mark.parametrize(
    ("protocol", "header"),
    [
        ("postgres", b"Q" + struct.pack("!I", 2**30)),
        ("redis", b"*1\r\n$999999999\r\n"),
        ("amqp", b"\3\0\1" + struct.pack("!I", 2**30)),
        ("mongodb", struct.pack("<iiii", 2**30, 1, 0, 2013)),
        ("smtp", b"BDAT 999999999 LAST\r\n"),
        ("http", b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n"),
    ],
)
def test_an_oversize_message_is_refused_at_its_header(protocol, header):
    with pytest.raises(WireError, match="limit of 256 MB"):
        opened(protocol).client(header)


def test_a_message_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(stream, "MAX_MESSAGE", 2**20)
    talk = opened("smtp")
    talk.client(b"DATA\r\n")
    with pytest.raises(WireError, match="limit of 1 MB"):
        talk.play([(t.CLIENT, b"x" * 2**21)], itertools.repeat(2**16))


def carrying(protocol, value):
    length = b"Content-Length: %d\r\n\r\n" % len(value)
    match protocol:
        case "postgres":
            return turns(t.run("select $1", value) + t.SYNC, t.row(value) + t.IDLE)
        case "redis":
            return turns(resp("GETSET", "k", value), resp(value))
        case "mysql":
            asked = my.prepare("select ?"), my.prepared(1), my.execute(value)
            return turns(
                *asked, my.answer(b"\1", my.column(), my.eof(), b"\0\0" + my.sized(value), my.eof())
            )
        case "amqp":
            return turns(amqp.publish(value), amqp.deliver(value))
        case "kafka":
            return turns(*kafka.produce(value))
        case "mongodb":
            text = value.decode(errors="backslashreplace")
            return turns(*mongodb.call({"findAndModify": "t", "query": text}, value={"a": text}))
        case "http" | "sqs":
            post = b"POST / HTTP/1.1\r\nHost: x\r\nX-Amz-Target: A.B\r\n"
            return turns(post + length + value, b"HTTP/1.1 200 OK\r\n" + length + value)
    return turns(b"DATA\r\n", b"354 go\r\n", value + b"\r\n.\r\n", b"250 ok\r\n")


@every_protocol
def test_a_huge_value_keeps_its_head_and_its_tail(protocol):
    script = carrying(protocol, b"head\xff" + b"x" * 8 * 2**20 + b"tail")
    talk = opened(protocol).play(script, itertools.repeat(2**16)).check()
    (request,), (reply,) = talk.requests, talk.replies
    for value in (max(request.commands[0].args, key=len), *reply.values):
        assert len(value) <= MAX_VALUE
        assert value.startswith("head\\xffxx")
        assert value.rstrip().endswith("xxtail")


@pytest.mark.parametrize(
    ("protocol", "script"),
    [
        (
            "postgres",
            turns(t.run("q", b"v" * 99) * 9000 + t.SYNC, t.row(b"v" * 99) * 9000 + t.IDLE),
        ),
        ("redis", turns(resp("X", *["v" * 99] * 9000), resp(*["v" * 99] * 9000))),
    ],
    ids=["postgres", "redis"],
)
def test_an_operation_keeps_a_bounded_total(protocol, script):
    talk = opened(protocol).play(script).check()
    args = [arg for command in talk.requests[0].commands for arg in command.args]
    assert 0 < len("".join(args)) <= MAX_TOTAL
    assert 0 < len("".join(talk.replies[0].values)) <= MAX_TOTAL
