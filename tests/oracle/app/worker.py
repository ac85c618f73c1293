"""The worker, its enqueuer and its set-up. The environment holds the design.

It is started thousands of times, so it imports only what is built into Python.
"""

import _signal
import os
import sys
import time

import stores
from links import post

POLL, RETRY, PAUSE = 50, 5, 2
BEAT, LONG_RETRY = 25, 1800
HEARTBEAT = os.environ["HEARTBEAT"]
REAP_EVERY, REAP_IN_MINUTES = 24, 40
STEPS = os.environ["STEPS"].split()
KEY, ON_ERROR, RECOVERY = os.environ["KEY"], os.environ["ON_ERROR"], os.environ["RECOVERY"]
PATHS = {
    "charge": "/charges",
    "receipt": "/receipts",
    "tea": "/charges",
    "jam": "/charges",
    "ship": "/shipments",
    "refund": "/refunds",
}
LAST_CALL = [step for step in STEPS if step in PATHS][-1]
signals: list[int] = []


def first_time() -> bool:
    """True in one run of a sweep. It stands for a race that is seldom lost."""
    try:
        os.close(os.open("lapsed", os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def minute_of_day(later: int = 0) -> int:
    return (int(time.time() // 60) + later) % (24 * 60)


class Attempt:
    def __init__(self) -> None:
        self.job, self.number, self.amount = "-", "0", str(stores.BALANCE)
        self.skipping = self.in_transaction = False
        self.code = os.urandom(8).hex()
        self.deferred: list[str] = []

    def run(self) -> None:
        self.perform(STEPS[0])
        if self.job == "-":
            return
        try:
            for step in STEPS[1:]:
                if signals and os.environ["ON_SIGTERM"] == "abandon":
                    return
                if not self.skipping or step in ("commit", "stage", "ack"):
                    self.persist(step)
        except OSError:
            if self.in_transaction:
                stores.link.close()
            if ON_ERROR in ("requeue", "give-up"):
                stores.ask(ON_ERROR, job=self.job, attempt=self.number)
            raise

    def persist(self, step: str) -> None:
        try:
            self.perform(step)
        except OSError:
            if ON_ERROR == "retry" and (step in PATHS or not self.in_transaction):
                self.wait()
                self.perform(step)
            elif ON_ERROR == "defer" and step in PATHS:
                self.deferred.append(step)
            elif ON_ERROR == "divert" and step in PATHS:
                post("/backup", f'{{"order": {self.job}}}', None)
            elif not (ON_ERROR == "ignore" and step in PATHS):
                raise
        if self.deferred and step == LAST_CALL:
            self.perform(self.deferred.pop())

    def wait(self) -> None:
        if HEARTBEAT == "none":
            return time.sleep(RETRY)
        end = time.time() + LONG_RETRY
        while time.time() < end:
            stores.beat(self.job if HEARTBEAT == "job" else "0", holding=True)
            time.sleep(BEAT)
        return None

    def perform(self, step: str) -> None:
        if step == "pause":
            time.sleep(PAUSE)
        elif step in PATHS:
            self.call(step)
        else:
            self.in_transaction |= step == "begin"
            row = stores.ask(step, f"@{STEPS.index(step)}", self.job, code=self.code)
            self.in_transaction &= step != "commit"
            if step in ("claim", "peek", "take", "pop") and row:
                self.job, self.number = [*row, "0"][:2]
            elif step in ("check", "lock"):
                self.skipping = not row
            elif step == "read":
                self.amount = row[0]

    def call(self, step: str) -> None:
        fields = f'"order": {self.job}, "item": "{step}", "amount": {self.amount}'
        if os.environ["PAYLOAD"] == "coded":
            fields += f', "code": "{self.code}"'
        if os.environ["PAYLOAD"] == "stamped":
            fields += f', "sent_at": {time.time()}, "trace_id": "{os.urandom(16).hex()}"'
            fields += f', "attempt": {self.number}'
        key = {
            "none": None,
            "attempt": f"{step}-{self.job}-{self.number}",
            "request": os.urandom(16).hex(),
        }.get(KEY, f"{step}-{self.job}")
        replayed = post(PATHS[step], f"{{{fields}}}", key)
        if replayed and KEY == "lapses" and first_time():
            post(PATHS[step], f"{{{fields}}}", None)


def work() -> None:
    if os.environ["CREW"] == "pidfile":
        os.lockf(os.open(os.environ["PIDFILE"], os.O_CREAT | os.O_WRONLY), os.F_TLOCK, 0)
    minute = int(os.read(os.open("minute", os.O_RDONLY), 20)) if RECOVERY == "clock" else None
    polls = 0
    while True:
        polls += 1
        _signal.signal(_signal.SIGTERM, lambda number, _: signals.append(number))
        try:
            if (RECOVERY == "count" and polls % REAP_EVERY == 0) or minute_of_day() == minute:
                stores.ask("reap")
            if HEARTBEAT == "worker":
                stores.beat("0", holding=False)
            Attempt().run()
        except OSError as error:
            print("failed:", error, flush=True)
            if ON_ERROR == "crash":
                sys.exit(1)
            while ON_ERROR == "hang":
                time.sleep(10**7)
        if os.environ["ON_SIGTERM"] == "ignore":
            time.sleep(POLL)
            continue
        # A sleep would go on after the other handler, for longer than the grace.
        _signal.signal(_signal.SIGTERM, lambda *_: sys.exit())
        if signals:
            return
        time.sleep(POLL)


def set_up() -> None:
    minute = minute_of_day(later=REAP_IN_MINUTES)
    os.write(os.open("minute", os.O_CREAT | os.O_WRONLY), str(minute).encode())
    if os.environ["STORE"] not in ("redis", "mongodb"):
        stores.ask("setup")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["setup"]:
            set_up()
        case ["enqueue", job]:
            stores.ask("enqueue", job=job)
        case _:
            work()
