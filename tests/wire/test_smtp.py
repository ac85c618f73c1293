import pytest

from crashsweep.model.exchange import Command, Reply
from crashsweep.wire.framer import WireError
from crashsweep.wire.smtp import SmtpFramer
from tests.wire.talk import Talk


@pytest.fixture
def talk():
    talk = Talk(SmtpFramer())
    talk.server(b"220 hello\r\n")
    talk.client(b"mail FROM:<a@x.test> SIZE=9\r\nRCPT TO:<b@x.test>\r\nRCPT TO: c@x.test\r\n")
    talk.server(b"250 ok\r\n" * 3)
    return talk


def test_the_end_of_data_is_the_only_operation(talk):
    talk.client(b"DATA\r\n")
    talk.server(b"354 go\r\n")
    assert talk.client(b"QUIT\r\n..dot\r\n.\r") == []
    talk.client(b"\nQUIT\r\n")
    assert talk.server(b"250-queued\r\n") == []
    talk.server(b"250 as req_4\r\n221 bye\r\n")
    (request,) = talk.check().requests
    mail = ("a@x.test", "b@x.test, c@x.test", "QUIT\r\n.dot\r\n")
    assert request.commands == (Command("SMTP", mail),)
    assert talk.replies == [Reply("data", "250", call=4)]


def test_only_the_last_chunk_acts(talk):
    first, last = talk.client(b"BDAT 2\r\nabBDAT 1 LAST\r\nc")
    talk.server(b"250 ok\r\n554 refused req_5\r\n")
    assert (first.message, last.message.commands[0].args[2]) == (None, "abc")
    assert talk.check().replies == [Reply("error", "554", call=5)]


def test_commands_follow_a_refused_data(talk):
    talk.client(b"DATA\r\n")
    talk.server(b"554 no\r\n")
    talk.client(b"QUIT\r\n")
    assert talk.check().requests == []


def test_accepted_starttls_is_an_error(talk):
    talk.client(b"STARTTLS\r\n")
    with pytest.raises(WireError, match="STARTTLS"):
        talk.server(b"220 go\r\n")
