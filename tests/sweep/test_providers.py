"""A whole sweep through HTTPS, a user's own fake, and mail."""

from pathlib import Path

import pytest

from crashsweep.model.errors import CannotRun
from tests.targets import TINY, found, recorded, sweep, write

CONTACTS = "POST https://crm.example.test/contacts"
TABLES = """
[provider.crm]
host = "crm.example.test"
app = "fakes:crm"
[route.SMTP]
"""
FAKE = """
def crm(request):
    return 201, {"id": "contact-1"}
"""
WORKER = f"""
import os, smtplib, sys, urllib.request
sys.path.insert(0, {str(Path(TINY[-1]).parent)!r})
import tiny

def perform(job, attempt):
    urllib.request.urlopen(f"https://{{os.environ['CRM']}}/contacts", f"order={{job}}".encode())
    with smtplib.SMTP(os.environ["SMTP_HOST"], int(os.environ["SMTP_PORT"]), "shop.test") as mail:
        mail.sendmail("shop@example.test", "buyer@example.test", f"Subject: {{job}}\\n\\nHello")
    return "paid"

tiny.perform = perform
tiny.work()
"""


def target(folder, host):
    (folder / "fakes.py").write_text(FAKE)
    (folder / "worker.py").write_text(WORKER)
    return write(
        folder, "", TABLES, {"CRM": host}, declared=False, worker=[*TINY[:-1], "-B", "worker.py"]
    )


def test_effects_behind_a_host_name_and_in_mail_each_have_their_window(tmp_path):
    report = sweep(target(tmp_path, "crm.example.test"), "kill")
    assert report.cases[0].effects == {CONTACTS: 1, "SMTP": 1}
    twice = {t.id: [finding.message for finding in t.findings] for t in report.trials}
    assert twice["kill before mail SMTP"] == [f"{CONTACTS} took effect twice"]
    assert "SMTP took effect twice" in twice["kill after mail SMTP"]
    assert list(found(report)) == ["duplicate-effect"]


def test_an_undeclared_host_is_refused_and_named(tmp_path):
    path = target(tmp_path, "other.example.test")
    with pytest.raises(CannotRun, match=r"'other\.example\.test' was refused"), recorded(path):
        pass
