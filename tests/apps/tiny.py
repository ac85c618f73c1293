"""A small queue worker that is right, until TRAITS names a flaw or a feature to give it.

It uses the standard library alone, so that it starts in milliseconds.
"""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import threading
import time

TRAITS = set(os.environ.get("TRAITS", "").split())
LEASE = float(os.environ.get("LEASE", "120"))
ATTEMPTS = 6
CLAIM = """
local job = redis.call('ZRANGEBYSCORE', KEYS[1], 0, ARGV[1], 'LIMIT', 0, 1)[1]
if not job then return nil end
redis.call('ZADD', KEYS[1], ARGV[2], job)
return {job, redis.call('HINCRBY', 'attempts', job, 1)}
"""
REAP = """
if ARGV[3] ~= KEYS[1] or ARGV[4] == '0' then return end
for _, job in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  redis.call('ZADD', KEYS[1], 0, job)
end
"""
ACKNOWLEDGE = "redis.call('ZREMRANGEBYSCORE', KEYS[1], 1, 'inf') return redis.call('INCR', 'acks')"


def dial(variable, timeout):
    port = os.environ[variable].split(":")[-1].split("/")[0]
    return socket.create_connection(("127.0.0.1", int(port)), timeout)


class Redis:
    link = None

    def __call__(self, *words):
        return self.send([words])

    def atomically(self, *commands):
        return self.send([("MULTI",), *commands, ("EXEC",)])

    def send(self, commands):
        try:
            self.link = self.link or dial("REDIS_URL", 12).makefile("rwb")
            for words in commands:
                parts = (f"${len(str(word))}\r\n{word}\r\n" for word in words)
                self.link.write(f"*{len(words)}\r\n{''.join(parts)}".encode())
            self.link.flush()
            return [self.read() for _ in commands][-1]
        except OSError:
            self.link = None
            raise

    def read(self):
        line = self.link.readline().decode()
        kind, rest = line[:1], line[1:-2]
        if kind in ("", "-"):
            raise ConnectionError(rest)
        if rest == "-1":
            return None
        if kind == "*":
            return [self.read() for _ in range(int(rest))]
        if kind == "$":
            return self.link.read(int(rest) + 2)[:-2].decode()
        return int(rest) if kind == ":" else rest


redis = Redis()
stopping = threading.Event()
unsure = []


class Transient(OSError):
    retry_after = 0


class Refused(Exception):
    pass


def call(method, path, key=None, **fields):
    body = json.dumps(fields)
    headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    headers += f"Idempotency-Key: {key}\r\n" if key else ""
    with (
        dial("PROVIDER_URL", 0.1 if "hasty" in TRAITS else 15) as peer,
        peer.makefile("rwb") as link,
    ):
        start = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n"
        link.write(f"{start}{headers}\r\n{body}".encode())
        link.flush()
        ticks = (select.select([peer], [], [], 0.5)[0] for _ in range(600))
        if "counts-ticks" in TRAITS and not any(ticks):
            raise TimeoutError
        head, _, reply = link.read().decode().partition("\r\n\r\n")
    status = int(head[9:12] or 500)
    if status in (409, 429) or status >= 500:
        error = Transient(status)
        error.retry_after = int(head.lower().partition("retry-after:")[2][:4].split("\r")[0] or 0)
        raise error
    if status == 401:
        error = Transient(status)
        error.retry_after = 300
        raise error
    if status >= 400:
        raise Refused(status)
    return json.loads(reply)


def key_for(job, step, attempt):
    if "no-key" in TRAITS:
        return None
    if "random-key" in TRAITS:
        return os.urandom(8).hex()
    if "constant-key" in TRAITS:
        return step
    if "spends-key" in TRAITS:
        kept = redis("GET" if attempt == 1 else "GETDEL", f"key:{job}")
        if not kept and attempt == 1:
            raise Transient("another worker has taken over")
        return kept or os.urandom(8).hex()
    return f"{step}-{job}"


def perform(job, attempt):
    """Returns the order's new status."""
    if "sleeps" in TRAITS:
        for _ in range(10):
            time.sleep(30)
            redis("ZADD", "jobs", "XX", time.time() + LEASE, job)
    for _ in range(int(os.environ.get("WRITES", "0"))):
        redis("SADD", f"notes:{job}", "seen")
    if "token" in TRAITS:
        call("POST", "/oauth/token", client="shop")
    if "put" in TRAITS:
        call("PUT", f"/customers/{job}", plan="gold")
        return "paid"
    if "batch" in TRAITS:
        for item in ("tea", "jam", "oats"):
            call("POST", "/charges", key_for(job, item, attempt), order=job, item=item)
        return "paid"
    if "guard" in TRAITS and not redis("SET", f"guard:{job}", 1, "NX", "EX", 600):
        return "paid"
    if special := TRAITS.intersection(CHARGES):
        return CHARGES[special.pop()](job, attempt) or "paid"
    if "no-effect" in TRAITS or ("coin" in TRAITS and toss()):
        return "pending"
    made = call("POST", "/charges", key_for(job, "charge", attempt), order=job)
    return ship(job, attempt, made["id"]) if "saga" in TRAITS else "paid"


def charge(job, attempt, /, path="/charges", **fields):
    call("POST", path, key_for(job, "charge", attempt), order=job, **fields)


def zeroes(job, attempt):
    charge(job, attempt, amount=int(redis("GETSET", f"balance:{job}", 0) or 5000))


def fails_over(job, attempt):
    try:
        charge(job, attempt)
    except OSError:
        charge(job, attempt, "/backup")


def stamps(job, attempt):
    charge(job, attempt, at=time.time(), attempt=attempt, trace=os.urandom(16).hex())


def picks_a_region(job, attempt):
    """The same for the three jobs that are recorded, and then by turns."""
    count = earlier_tosses()
    charge(job, attempt, region="west" if count > 2 and count % 2 else "east")


def once_for_each_copy(job, attempt):
    for _ in range(int(redis("GET", f"copies:{job}"))):
        charge(job, attempt)


def twice_the_third_time(job, attempt):
    (twice if earlier_tosses() == 2 else charge)(job, attempt)


def twice(job, attempt):
    charge(job, attempt)
    charge(job, attempt)


def takes_stock(job, attempt):
    redis("DECR", "stock:tea")
    charge(job, attempt)


def limits_its_rate(job, attempt):
    if redis("INCR", "rate") == 1:
        redis("EXPIRE", "rate", 60)
    charge(job, attempt)


def shows_secrets(job, attempt):
    token = os.environ["BOT_TOKEN"]
    redis("SET", f"session:{token}", "x" * 190 + token)
    print(os.environ["HOOK_URL"], flush=True)
    call("GET", f"/maps?place={job}&k={os.environ['MAPS_KEY']}")
    fields = {"to": os.environ["HOOK_URL"], token: token}
    call("POST", f"/bot{token}/send", f"{token}-{job}", order=job, **fields)


def warms_a_cache(job, attempt):
    if toss():
        redis("SET", f"cached:{job}", 1, "EX", 60)
    charge(job, attempt)


def computes(job, attempt):
    end = time.process_time() + (attempt > 1)
    while time.process_time() < end:
        sum(range(20_000))
    charge(job, attempt)


def forks(job, attempt):
    """The child's death goes unnoticed."""
    if not (child := os.fork()):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        call("GET", "/prices")
        charge(job, attempt)
        os._exit(0)
    os.waitpid(child, 0)


def loses_a_race_once(job, attempt):
    if attempt > 1 and not os.path.exists("lost"):  # noqa: PTH110
        os.mkdir("lost")  # noqa: PTH102
        TRAITS.add("no-key")
    charge(job, attempt)


def looks_up_carelessly(job, attempt):
    """Only a second attempt asks, and it takes any error for a no."""
    with contextlib.suppress(OSError, Refused):
        if attempt > 1 and call("GET", f"/charges/{job}"):
            return
    call("POST", "/charges", order=job)


def calls_a_vendor(job, attempt):
    from urllib.request import Request, urlopen

    headers = {"Content-Type": "application/json", os.environ["HEADER"]: f"order-{job}"}
    body = json.dumps({"order": job}).encode()
    urlopen(Request(os.environ["URL"], body, headers), timeout=15).close()


def reads_a_stream(job, attempt):
    """It acts on as much of the answer as it gets."""
    from urllib.request import Request, urlopen

    body = json.dumps({"model": "m", "stream": True, "messages": []}).encode()
    with urlopen(Request("https://api.openai.com/v1/chat/completions", body), timeout=15) as events:
        charge(job, attempt, whole=b"data: [DONE]\n" in list(events))


CHARGES = {
    each.__name__.replace("_", "-"): each
    for each in (
        zeroes, fails_over, stamps, picks_a_region, once_for_each_copy, twice, takes_stock,
        limits_its_rate, shows_secrets, warms_a_cache, computes, forks, loses_a_race_once,
        looks_up_carelessly, calls_a_vendor, reads_a_stream, twice_the_third_time,
    )
}  # fmt: skip


def earlier_tosses():
    """0, 1, 2 and so on, across runs."""
    with open("tosses", "a") as tosses:  # noqa: PTH123
        count = tosses.tell()
        tosses.write(".")
    return count


def toss():
    return earlier_tosses() % 2 == 1


def ship(job, attempt, charge):
    try:
        call("POST", "/shipments", f"ship-{job}", order=job)
        return "paid"
    except Refused:
        if "skips-refund" not in TRAITS or attempt == 1:
            key = None if "no-refund-key" in TRAITS else f"refund-{job}"
            call("POST", "/refunds", key, charge=charge)
        return "refunded"


def finish(job, status):
    redis.atomically(("SET", f"order:{job}", status), ("ZREM", "jobs", job))


def handle(job, attempt):
    if "ack-first" in TRAITS:
        redis.atomically(("ZREM", "jobs", job), ("HDEL", "attempts", job), ("DEL", f"order:{job}"))
    if attempt > 1 and "notes-retries" in TRAITS:
        redis("SET", f"retried:{job}", 1, "EX", 60)
    if attempt > ATTEMPTS and "no-limit" not in TRAITS:
        return finish(job, "review")
    try:
        status = perform(job, attempt)
    except Refused:
        if "retries-refusal" not in TRAITS:
            return finish(job, "review")
        return retry(job, attempt, 0)
    except OSError as error:
        if "tidies" in TRAITS:
            TRAITS.add("untidy")
        if "remembers" in TRAITS:
            unsure.append(job)
            return finish(job, "unsure")
        while "hangs-renewing" in TRAITS:
            time.sleep(LEASE / 3)
            redis("ZADD", "jobs", "XX", time.time() + LEASE, job)
        if "parks" in TRAITS:
            return retry(job, attempt, 10**9)
        if "times-out" in TRAITS:
            time.sleep(40)
            raise SystemExit(1) from None
        if "shelves" in TRAITS:
            return finish(job, "shelved")
        if "gives-up" in TRAITS:
            return finish(job, "failed")
        return retry(job, attempt, getattr(error, "retry_after", 0))
    return finish(job, status)


def retry(job, attempt, retry_after):
    pause = 1 if "no-backoff" in TRAITS else max(min(2**attempt, 600), retry_after)
    redis("ZADD", "jobs", "XX", time.time() + pause, job)


def claim():
    lease = time.time() + (10**8 if "no-expiry" in TRAITS else LEASE)
    if "asks-first" in TRAITS and not redis("ZCOUNT", "jobs", 0, time.time()):
        return None
    if "looks-first" in TRAITS:
        for job in redis("ZRANGEBYSCORE", "jobs", 0, time.time()):
            redis("ZADD", "jobs", lease, job)
            return job, 1
        return None
    if "locks" in TRAITS:
        expiry = () if "for-ever" in TRAITS else ("EX", 30)
        if not redis("SET", "turn", 1, "NX", *expiry):
            return None
        redis("DEL", "turn")
    claimed = redis("EVAL", CLAIM, 1, "jobs", time.time(), lease)
    if "counts-turns" in TRAITS:
        count_turn()
    return claimed


def count_turn():
    """In a thread, so that the job goes on once the write has landed, answered or not."""
    before = redis("INCRBY", "turns", 0)
    threading.Thread(target=Redis(), args=("INCR", "turns")).start()
    while int(redis("GET", "turns")) == before:
        pass


def put_back():
    """Recovery that no timer brings about."""
    for job in redis("ZRANGE", "jobs", 0, -1):
        redis("ZADD", "jobs", 0, job)
    for key in redis("KEYS", "order:*"):
        if redis("GET", key) == "shelved":
            redis("ZADD", "jobs", 0, key.partition(":")[2])


def put_back_by_turns(polls):
    """One request serves each of two queues, and seldom has the flag on the job's."""
    for queue, every in (("others", 30), ("jobs", int(os.environ.get("TURN", "2500")))):
        skipped = "skips-a-queue" in TRAITS and queue == "jobs" and redis("ZCARD", queue)
        due = polls % every == 0 and not skipped
        redis("EVAL", REAP, 1, "jobs", "reap", time.time(), queue, int(due))


def acknowledge_in_the_background():
    """As a consumer that commits its offsets on a timer does, whatever has become of the jobs."""
    own = Redis()
    while True:
        time.sleep(5)
        with contextlib.suppress(OSError):
            own("EVAL", ACKNOWLEDGE, 1, "jobs")


def listen():
    """It stops as RQ does: if the answer comes before the flag is down, it waits again."""
    link, running = dial("REDIS_URL", 60), [True]
    link.sendall(b"*2\r\n$9\r\nSUBSCRIBE\r\n$4\r\nnews\r\n")

    def read():
        while running:
            with contextlib.suppress(TimeoutError):
                link.recv(999)

    def stop():
        link.sendall(b"*1\r\n$11\r\nUNSUBSCRIBE\r\n")
        end = time.process_time() + 0.03
        while time.process_time() < end:
            os.sched_yield()
        running.clear()

    threading.Thread(target=read).start()
    return stop


def sign_off():
    while True:
        try:
            return redis("DEL", "worker")
        except OSError:
            time.sleep(1)


def work():
    polls, errors, busy = 0, 0, time.time()
    if "one-at-a-time" in TRAITS:
        alone = socket.socket(socket.AF_UNIX)
        alone.bind(f"\0{os.getcwd()}")  # noqa: PTH109
    if "ignores-sigterm" in TRAITS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    elif "no-handler" not in TRAITS:
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    if "acks-by-timer" in TRAITS:
        threading.Thread(target=acknowledge_in_the_background, daemon=True).start()
    stop_listening = listen() if "listens" in TRAITS else lambda: None
    while not stopping.is_set():
        try:
            polls += 1
            if os.environ.get("AT") == time.strftime("%H:%M", time.gmtime()):
                put_back()
            if polls % int(os.environ.get("EVERY", "1000000000")) == 0:
                put_back()
            if "many-queues" in TRAITS:
                put_back_by_turns(polls)
            if unsure and polls % 500 == 0:
                perform(unsure.pop(), 2)
            if claimed := claim():
                handle(*claimed)
                busy = time.time()
                continue
            if "untidy" in TRAITS:
                redis("DEL", "scratch")
        except OSError:
            errors, busy = errors + 1, time.time()
            if "crashes" in TRAITS:
                raise
            if "hangs" in TRAITS or ("tires" in TRAITS and errors > 5):
                stopping.wait()
            if "sulks" in TRAITS:
                stopping.wait(1200)
        # Unless told its pace, it polls less often the longer it has had nothing to do.
        stopping.wait(float(os.environ.get("POLL", min(max(1, (time.time() - busy) / 20), 300))))
    stop_listening()
    if "signs-off" in TRAITS:
        sign_off()


def enqueue(job):
    writes = [("SET", f"order:{job}", "pending"), ("ZADD", "jobs", "NX", 0, job)]
    if "spends-key" in TRAITS:
        writes.append(("SET", f"key:{job}", f"charge-{job}"))
    if "once-for-each-copy" in TRAITS:
        writes.append(("INCR", f"copies:{job}"))
    if "dual-write" in TRAITS:
        for write in writes:
            redis(*write)
    else:
        redis.atomically(*writes)


if __name__ == "__main__":
    enqueue(sys.argv[1]) if sys.argv[1:] else work()
