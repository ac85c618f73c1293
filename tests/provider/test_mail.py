import smtplib
from email.message import EmailMessage

import pytest

from crashsweep.model.exchange import Failure
from crashsweep.model.target import Route
from crashsweep.provider.routes import routes_of

MAIL = Route("SMTP", "")


def connect(bench):
    return smtplib.SMTP(*bench.server.smtp_address, local_hostname="localhost", timeout=30)


def begin(smtp):
    smtp.ehlo()
    smtp.mail("shop@shop.test")
    smtp.rcpt("ann@mail.test")


def test_each_accepted_message_is_an_effect(serve):
    bench = serve(MAIL)
    message = EmailMessage()
    message["From"], message["To"] = "shop@shop.test", "ann@mail.test"
    message["Subject"], message["Idempotency-Key"] = "Reçu 42", "k"
    message.set_content("Merci, à bientôt")
    message.add_alternative("<p>Merci</p>", subtype="html")
    with connect(bench) as smtp:
        smtp.login("anyone", "anything")
        smtp.send_message(message)
        smtp.send_message(message)

    assert [(call.route, call.outcome) for call in bench.calls] == [("SMTP", "effect")] * 2
    assert bench.calls[0].fields == {
        "from": "shop@shop.test",
        "to": "ann@mail.test",
        "subject": "Reçu 42",
        "body": "Merci, à bientôt",
    }
    assert routes_of(bench.target)[0].idempotency == "none"


@pytest.mark.parametrize(
    ("arm", "code", "outcome"),
    [
        (lambda ledger: None, 250, "effect"),
        (lambda ledger: ledger.fail_next(Failure(429, retry_after=5)), 451, "failed"),
        (lambda ledger: ledger.fail_next(Failure(500, acts=True)), 451, "effect"),
        (lambda ledger: ledger.fail_always(Failure(400)), 550, "refused"),
        (lambda ledger: ledger.reset({"SMTP": 550}), 550, "refused"),
    ],
)
def test_the_final_status_has_the_outcome_and_the_calls_number(serve, arm, code, outcome):
    bench = serve(MAIL)
    arm(bench.ledger)
    with connect(bench) as smtp:
        begin(smtp)
        status, text = smtp.data("Subject: hi\n\nhello")

    assert (status, text[-6:]) == (code, b" req_1")
    assert (bench.calls[0].status, bench.outcomes) == (code, [outcome])


def test_only_a_message_with_its_final_dot_is_sent(serve):
    bench = serve(Route("SMTP", "", takes=1))
    for ending in (b"cut off\r\n", b"whole\r\n.\r\n"):
        smtp = connect(bench)
        begin(smtp)
        smtp.docmd("DATA")
        smtp.send(b"\r\n" + ending)
        smtp.close()
    bench.timers.get(timeout=30)
    assert [call.fields["body"] for call in bench.calls] == ["whole"]


def test_a_reset_drops_mail_connections(serve):
    bench = serve(MAIL)
    smtp = connect(bench)
    bench.reset()
    with pytest.raises(smtplib.SMTPServerDisconnected):
        smtp.noop()
