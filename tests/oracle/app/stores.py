"""Each step as one operation on a store.

An operation carries `@N`, the number of its step. It is a number so that it is masked, and two
steps can have one shape.
"""

import os
import time

from links import Kafka, Mongodb, Mysql, Postgres, Rabbitmq, Redis

LEASE, BALANCE = 2 * 86_400 if os.environ["RECOVERY"] == "late" else 90, 5000
QUEUED, RUNNING, STAGED, DONE = (
    ("10", "11", "12", "13")
    if os.environ["STATUSES"] == "numbers"
    else ("queued", "running", "staged", "done")
)
STATUS = {"stage": STAGED, "ack": DONE, "give-up": DONE}
BY_LEASE = os.environ["RECOVERY"] in ("lease", "late")

EXPIRED = f"status IN ('{RUNNING}', '{STAGED}') AND lease < now()"
READY = f"SELECT id FROM jobs WHERE (status = '{QUEUED}' OR {EXPIRED if BY_LEASE else 'false'})"
TAKE = (
    f"UPDATE jobs SET status = '{RUNNING}', lease = now() + interval '{LEASE} s', "
    "attempts = attempts + 1"
)
ORDER = f"({{job}}, false, {BALANCE}, 0, null, now() + interval '9' day)"
SQL = {
    "setup": "CREATE TABLE jobs (id bigint PRIMARY KEY, status text, attempts int, "
    "lease timestamptz); CREATE TABLE orders (id bigint PRIMARY KEY, paid bool, balance int, "
    "credit int, code text, paid_until timestamptz); "
    "CREATE TABLE beats (id int, beats int); INSERT INTO beats VALUES (1, 0)",
    "enqueue": f"WITH saved AS (INSERT INTO orders VALUES {ORDER}) "
    f"INSERT INTO jobs VALUES ({{job}}, '{QUEUED}', 0)",
    "claim": f"{TAKE} WHERE id = ({READY} AND {{tag}} LIMIT 1 FOR UPDATE SKIP LOCKED) "
    "RETURNING id, attempts",
    "peek": f"{READY} AND {{tag}} LIMIT 1",
    "take": f"{TAKE} WHERE {{this}} RETURNING id, attempts",
    "pop": f"DELETE FROM jobs WHERE id = ({READY} AND {{tag}} LIMIT 1 FOR UPDATE SKIP LOCKED) "
    "RETURNING id, attempts + 1",
    "begin": "BEGIN",
    "check": "SELECT id FROM orders WHERE {this} AND NOT paid",
    "lock": "SELECT id FROM orders WHERE {this} AND NOT paid FOR UPDATE SKIP LOCKED",
    "read": "SELECT balance FROM orders WHERE {this}",
    "zero": "UPDATE orders SET balance = 0 WHERE {this}",
    "mark": "UPDATE orders SET paid = true WHERE {this}",
    "add": "UPDATE orders SET credit = credit + 7 WHERE {this}",
    "set": "UPDATE orders SET credit = 7 WHERE {this}",
    "extend": "UPDATE orders SET paid_until = paid_until + interval '30' day WHERE {this}",
    "code": "UPDATE orders SET code = '{code}' WHERE {this}",
    "commit": "COMMIT",
    **{step: f"UPDATE jobs SET status = '{to}' WHERE {{this}}" for step, to in STATUS.items()},
    "requeue": f"INSERT INTO jobs VALUES ({{job}}, '{QUEUED}', {{attempt}}) "
    f"ON CONFLICT (id) DO UPDATE SET status = '{QUEUED}'",
    "reap": f"UPDATE jobs SET status = '{QUEUED}' WHERE {EXPIRED}",
    "beat": "UPDATE beats SET beats = beats + 1; UPDATE jobs SET lease = now() + "
    f"interval '{LEASE}' second WHERE status IN ('{RUNNING}', '{STAGED}') AND {{job}} IN (0, id) "
    "AND {holding} = 1",
}

# MySQL cannot return what a write has changed, so a claim is a procedure.
_MY_TAKE = TAKE.replace(f"'{LEASE} s'", f"{LEASE} second")
_PROCEDURE = f"""CREATE PROCEDURE %s(tag text) BEGIN DECLARE job bigint; START TRANSACTION;
{READY} LIMIT 1 INTO job FOR UPDATE SKIP LOCKED;
SELECT id, attempts + 1 FROM jobs WHERE id = job; %s WHERE id = job; COMMIT; END"""
MYSQL = SQL | {
    "setup": SQL["setup"].replace("timestamptz", "datetime(6)"),
    "enqueue": f"BEGIN; INSERT INTO orders VALUES {ORDER}; "
    f"INSERT INTO jobs VALUES ({{job}}, '{QUEUED}', 0, null); COMMIT",
    "claim": "CALL claim({tag})",
    "pop": "CALL pop({tag})",
    "take": f"{_MY_TAKE} WHERE {{this}}; SELECT id, attempts FROM jobs WHERE {{this}}",
    "requeue": f"INSERT INTO jobs VALUES ({{job}}, '{QUEUED}', {{attempt}}, null) "
    f"ON DUPLICATE KEY UPDATE status = '{QUEUED}'",
}
PROCEDURES = _PROCEDURE % ("claim", _MY_TAKE), _PROCEDURE % ("pop", "DELETE FROM jobs")

# A script's arguments are its tag, the time and the job.
EACH = f"""for _, id in ipairs(redis.call('SMEMBERS', KEYS[1])) do
local status, lease = unpack(redis.call('HMGET', 'job:' .. id, 'status', 'lease'))
local expired = (status == '{RUNNING}' or status == '{STAGED}') and lease + 0 < ARGV[2] + 0
"""
FIRST = f"{EACH} if status == '{QUEUED}' or {'expired' if BY_LEASE else 'false'} then"
COUNT = "return {id, redis.call('HINCRBY', 'job:' .. id, 'attempts', 1)}"
HOLD = f"redis.call('HSET', 'job:' .. id, 'status', '{RUNNING}', 'lease', ARGV[2] + {LEASE})"
QUEUE = f"redis.call('SADD', KEYS[1], id) redis.call('HSET', 'job:' .. id, 'status', '{QUEUED}')"
LUA = {
    "enqueue": f"local id = ARGV[3] {QUEUE} "
    f"redis.call('HSET', 'order:' .. id, 'unpaid', 'yes', 'balance', {BALANCE}, "
    "'paid_until', math.floor(ARGV[2]) + 9 * 86400)",
    "claim": f"{FIRST} {HOLD} {COUNT} end end",
    "peek": f"{FIRST} return id end end",
    "take": f"local id = ARGV[3] {HOLD} {COUNT}",
    "pop": f"{FIRST} redis.call('SREM', KEYS[1], id) {COUNT} end end",
    "add": "redis.call('HINCRBY', 'order:' .. ARGV[3], 'credit', 7)",
    "extend": "redis.call('HINCRBY', 'order:' .. ARGV[3], 'paid_until', 30 * 86400)",
    "limit": "redis.call('SET', 'limit:' .. ARGV[3], 'reached')",
    "expire": "redis.call('EXPIRE', 'limit:' .. ARGV[3], 30 * 86400)",
    "requeue": f"local id = ARGV[3] {QUEUE}",
    "reap": f"{EACH} if expired then {QUEUE} end end",
    "beat": f"redis.call('INCR', 'beats') {EACH} if ARGV[1] == '11' and lease then "
    f"redis.call('HSET', 'job:' .. id, 'lease', ARGV[2] + {LEASE}) end end",
}
COMMANDS = {
    "check": "HMGET order:{job} unpaid {tag}",
    "read": "HMGET order:{job} balance {tag}",
    "zero": "HSET order:{job} balance 0 step {tag}",
    "mark": "HDEL order:{job} unpaid {tag}",
    "set": "HSET order:{job} credit 7 step {tag}",
    "code": "HSET order:{job} code {code} step {tag}",
    **{step: f"HSET job:{{job}} status {to} step {{tag}}" for step, to in STATUS.items()},
}

# Beside a broker, an order is there only once it has been changed.
CHANGES = {
    "check": "HMGET order:{job} paid {tag}",
    "read": COMMANDS["read"],
    "zero": COMMANDS["zero"],
    "set": COMMANDS["set"],
    "code": COMMANDS["code"],
    **dict.fromkeys(("add", "limit", "expire"), ""),
    "mark": "HSET order:{job} paid yes step {tag}",
}

STORE = os.environ["STORE"]
BROKERED = STORE in ("rabbitmq", "kafka")
ADDRESS = next(
    (name for name in ("DATABASE_URL", "MONGODB_URL") if name in os.environ), "REDIS_URL"
)
link = {"postgres": Postgres, "mysql": Mysql, "mongodb": Mongodb}.get(STORE, Redis)(ADDRESS)
broker = Kafka("KAFKA_BOOTSTRAP_SERVERS") if STORE == "kafka" else Rabbitmq("AMQP_URL")
# Heartbeats are no part of the job's transaction.
beats = type(link)(ADDRESS)


def beat(job: str, *, holding: bool) -> None:
    """It has one shape, whether or not it renews a lease."""
    try:
        if STORE == "redis":
            beats.ask("EVAL", LUA["beat"], 1, "jobs", 10 + holding, time.time(), job.zfill(2))
        else:
            beats.ask(SQL["beat"].format(job=job, holding=int(holding)))
    except OSError:
        beats.close()
        raise


def ask(step: str, tag: str = "-", job: str = "-", attempt: str = "0", code: str = "") -> list[str]:
    used = broker if BROKERED and step not in CHANGES else link
    try:
        if used is broker:
            return _ask_broker(step, job)
        if STORE == "mongodb":
            return _ask_mongodb(step, tag, job, code)
        if BROKERED and step not in LUA:
            row = link.ask(*CHANGES[step].format(tag=tag, job=job, code=code).split())
            return {"check": [] if row else [job], "read": row or [str(BALANCE)]}.get(step, [])
        if STORE in ("postgres", "mysql"):
            for procedure in PROCEDURES if (STORE, step) == ("mysql", "setup") else ():
                link.ask(procedure)
            tagged, text = f"'{tag}' <> ''", (MYSQL if STORE == "mysql" else SQL)[step]
            this = f"id = {job} AND {tagged}"
            return link.ask(text.format(tag=tagged, this=this, job=job, attempt=attempt, code=code))
        if step in LUA:
            return link.ask("EVAL", LUA[step], 1, "jobs", tag, time.time(), job)
        return link.ask(*COMMANDS[step].format(tag=tag, job=job, code=code).split())
    except OSError:
        used.close()
        raise


def _ask_mongodb(step: str, tag: str, job: str, code: str) -> list[str]:
    """An order is there only once it has been changed."""
    now, tagged = int(time.time()), {"step": {"$ne": "lease < now()" if step == "reap" else tag}}
    expired = {"status": {"$in": [RUNNING, STAGED]}, "lease": {"$lt": now}}
    ready = {"$or": [{"status": QUEUED}, *([expired] if BY_LEASE else [])]}
    this = {"_id": int(job)} if job != "-" else ready
    if step in ("claim", "take", "pop"):
        take = {"$set": {"status": RUNNING, "lease": now + LEASE}, "$inc": {"attempts": 1}}
        how = {"remove": True} if step == "pop" else {"update": take}
        found = link.ask({"findAndModify": "jobs", "query": this | tagged, **how})["value"]
        return [str(found["_id"]), str(found.get("attempts", 0) + 1)] if found else []
    if step in ("peek", "check", "read"):
        asked = {"find": "jobs" if step == "peek" else "orders", "filter": this | tagged}
        found = link.ask(asked)["cursor"]["firstBatch"].get("0", {})
        if step == "peek":
            return [str(found["_id"])] if found else []
        return [str(found.get("balance", BALANCE))] * (step == "read" or "paid" not in found)
    of_orders = {
        "zero": {"$set": {"balance": 0}},
        "mark": {"$set": {"paid": 1}},
        "add": {"$inc": {"credit": 7}},
        "set": {"$set": {"credit": 7}},
        "code": {"$set": {"code": code}},
    }
    change = of_orders.get(step) or {"$set": {"status": STATUS.get(step, QUEUED)}}
    how = {"q": expired | tagged, "multi": True} if step == "reap" else {"q": this | tagged}
    made = {"upsert": True} if step in (*of_orders, "enqueue", "requeue") else {}
    collection = "orders" if step in of_orders else "jobs"
    link.ask({"update": collection, "updates": [{**how, "u": change, **made}]})
    return []


def _ask_broker(step: str, job: str) -> list[str]:
    """It counts no attempts, so each is numbered by its time."""
    if step in ("claim", "peek", "pop"):
        taken = broker.get(no_ack=step == "pop")
        return [taken, str(time.time_ns())] if taken else []
    if step == "setup":
        broker.declare()
    if step in ("enqueue", "requeue"):
        broker.publish(job)
    broker.ack()
    return []
