"""Short exchanges of each protocol. After its opening, they may follow one another in any order."""

from pika import spec

from crashsweep.stores.kafka.framer import KafkaFramer
from crashsweep.stores.mongodb.framer import MongodbFramer
from crashsweep.stores.mysql.framer import MysqlFramer
from crashsweep.stores.postgres.framer import PostgresFramer
from crashsweep.stores.rabbitmq.framer import AmqpFramer
from crashsweep.stores.redis.framer import RedisFramer
from crashsweep.stores.sqs.framer import SqsFramer
from crashsweep.wire.http import HttpFramer
from crashsweep.wire.smtp import SmtpFramer
from tests.wire import amqp, kafka, mongodb
from tests.wire import mysql as my
from tests.wire import talk as t
from tests.wire.talk import CLIENT, SERVER, resp

FRAMERS = {
    "postgres": PostgresFramer,
    "redis": RedisFramer,
    "mysql": MysqlFramer,
    "amqp": AmqpFramer,
    "sqs": SqsFramer,
    "kafka": KafkaFramer,
    "mongodb": MongodbFramer,
    "http": HttpFramer,
    "smtp": SmtpFramer,
}


def turns(*parts):
    return [((CLIENT, SERVER)[index % 2], part) for index, part in enumerate(parts)]


OPENINGS = {
    "postgres": turns(t.SSL_REQUEST, b"N", t.STARTUP, t.AUTHENTICATED + t.IDLE),
    "redis": [],
    "mysql": turns(b"", my.greeting(), my.login(), my.packet(b"\1\3", 2) + my.packet(my.ok(), 3)),
    "amqp": turns(*amqp.OPENING),
    "sqs": [],
    "kafka": [],
    "mongodb": [],
    "http": [],
    "smtp": turns(b"", b"220 hello\r\n", b"EHLO me\r\n", b"250-you\r\n250 CHUNKING\r\n"),
}

_ARRAY = bytes.fromhex("00000001 00000000 00000017 00000001 00000001 00000004 00000007")
_OK = b"HTTP/1.1 200 OK\r\n"
_ENVELOPE = (b"MAIL FROM:<a@x.test>\r\nRCPT TO:<b@x.test>\r\n", b"250 ok\r\n250 ok\r\n")


def sqs(head, body, outcome, answer):
    request = b"POST / HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n" % (head, len(body))
    reply = b"x-crashsweep-outcome: %s\r\nContent-Length: %d\r\n\r\n" % (outcome, len(answer))
    return turns(request + body, _OK + reply + answer)


EXCHANGES = {
    "kafka": [
        turns(*kafka.produce(b"a")),
        turns(*kafka.produce(b"b", transaction="t"), *kafka.end("t")),
        turns(*kafka.fetch(b"a", b"b"), *kafka.commit(1)),
        turns(*kafka.fetch(), *kafka.join()),
    ],
    "mongodb": [
        turns(*mongodb.call({"hello": 1}, setName="rs0")),
        turns(*mongodb.call({"insert": "t", "documents": [{"a": [1, {"b": None}]}]}, n=1)),
        turns(*mongodb.call({"findAndModify": "t", "query": {"a": 1}}, value={"a": "b"})),
        turns(
            *mongodb.call({"delete": "t", "startTransaction": True, **mongodb.SESSION}, n=0),
            *mongodb.call({"commitTransaction": 1, **mongodb.SESSION}),
        ),
    ],
    "mysql": [
        turns(
            my.query(r"update t set a = 'it\'s;' # c;" + "\n; select a from t where id = 4"),
            my.answer(my.ok(1, status=my.AUTOCOMMIT | my.MORE), *my.rows(b"hi", None)),
        ),
        turns(
            *(my.query("begin"), my.answer(my.ok(status=my.AUTOCOMMIT | my.IN_TRANSACTION))),
            *(my.query("delete from t"), my.answer(my.error(1213))),
        ),
        turns(
            *(my.prepare("select a from t where b = ?"), my.prepared(1), my.execute(b"x")),
            my.answer(b"\1", my.column(8), my.eof(my.AUTOCOMMIT | my.CURSOR)),
            my.packet(b"\x1c\7\0\0\0\1\0\0\0"),
            my.answer(my.number_row(5), my.eof()),
            my.packet(b"\x19\7\0\0\0"),
        ),
        turns(
            *(my.query("load data local infile 'f' into table t"), my.answer(b"\xfbf")),
            *(my.packet(b"1\n", 2) + my.packet(b"", 3), my.packet(my.ok(1), 4)),
        ),
        turns(my.packet(b"\x0e"), my.answer(my.ok())),
    ],
    "amqp": [
        turns(*amqp.DECLARE, amqp.publish(b"a", headers={"n": [1, {"m": None}]}) + amqp.HEARTBEAT),
        turns(*amqp.CONSUME, b"", amqp.deliver(b"a"), amqp.say(spec.Basic.Nack(0, True))),
        turns(amqp.say(spec.Basic.Get(queue="jobs")), amqp.got(b""), amqp.say(spec.Basic.Ack(1))),
        turns(
            *(*amqp.opening(2), *amqp.CONFIRM, amqp.publish(b"a", 2) + amqp.publish(b"b", 2)),
            amqp.say(spec.Basic.Ack(2), 2) + amqp.say(spec.Basic.Ack(1), 2),
        ),
        turns(
            *(*amqp.opening(3), amqp.say(spec.Queue.Bind(queue="q", exchange="e"), 3)),
            amqp.say(spec.Channel.Close(404, "NOT_FOUND", 50, 20), 3),
        ),
    ],
    "sqs": [
        sqs(b"X-Amz-Target: A.ReceiveMessage\r\n", b'{"QueueUrl": "a/b"}', b"no message", b"{}"),
        sqs(b"", b"Action=SendMessage&QueueUrl=a%2Fb&MessageBody=c+d", b"OK", b"<a/>"),
    ],
    "postgres": [
        turns(
            t.query("select 'a;' /* b */; -- c"),
            t.columns(17) + t.row(b"\\x6869") + t.done("SELECT 1") + t.IDLE,
        ),
        turns(
            t.query("BEGIN"),
            t.done("BEGIN") + t.IN_TRANSACTION,
            t.run("update t set a = $1", b"1", None) + t.SYNC,
            t.ran("UPDATE 1") + t.IN_TRANSACTION,
            t.run("COMMIT") + t.FLUSH,
            t.ran("COMMIT"),
            t.SYNC,
            t.IDLE,
        ),
        turns(
            t.parse("select $1", b"s") + t.pg("D", b"Ss\0") + t.FLUSH,
            t.pg("1") + t.parameters(1007) + t.columns(1007),
            t.bind(_ARRAY, name=b"s", binary=True) + t.EXECUTE + t.SYNC,
            t.pg("2") + t.row(_ARRAY) + t.done("SELECT 1") + t.IDLE,
        ),
        turns(
            t.query("copy t from stdin"),
            t.COPY_IN,
            t.pg("d", b"1\n") + t.pg("c"),
            t.done("COPY 1") + t.IDLE,
        ),
        turns(t.run("bad") + t.SYNC + t.query(""), t.error("42601") + t.IDLE + t.pg("I") + t.IDLE),
        turns(b"", t.NOTIFICATION),
    ],
    "redis": [
        turns(resp("BRPOP", "q", "1"), resp("q", b"job\r\n\xff")),
        turns(b'PING\r\n\r\nset a "b c"\n', b"+PONG\r\n+OK\r\n"),
        turns(resp("MULTI") + resp("INCR", "a") + resp("EXEC"), b"+OK\r\n+QUEUED\r\n*1\r\n:1\r\n"),
        turns(resp("EVAL", "return 1", "0"), b"|1\r\n+a\r\n,1.5\r\n%1\r\n=5\r\ntxt:a\r\n_\r\n"),
        turns(resp("GET", "a"), b">2\r\n+invalidate\r\n*0\r\n$-1\r\n"),
        turns(resp("EVALSHA", "f", "0"), b"-NOSCRIPT no\r\n"),
        turns(
            resp("SUBSCRIBE", "c"),
            b"*3\r\n+subscribe\r\n+c\r\n:1\r\n" + resp("message", "c", "x"),
            resp("UNSUBSCRIBE"),
            b"*3\r\n+unsubscribe\r\n+c\r\n:0\r\n",
        ),
    ],
    "http": [
        turns(
            b"POST /charges?a=1 HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}",
            _OK + b"Request-Id: req_3\r\nContent-Length: 2\r\n\r\nhi",
        ),
        turns(
            b"PUT http://x.test/a HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n",
            b"HTTP/1.1 100 Continue\r\n\r\n",
            b"1\r\na\r\n0\r\n\r\n",
            _OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n",
        ),
        turns(
            b"HEAD / HTTP/1.1\r\nHost: x\r\n\r\nGET / HTTP/1.1\r\nHost: x\r\n\r\n",
            _OK + b"Content-Length: 9\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
        ),
    ],
    "smtp": [
        turns(*_ENVELOPE, b"DATA\r\n", b"354 go\r\n", b"a\r\n..\r\n.\r\n", b"250 ok req_1\r\n"),
        turns(*_ENVELOPE, b"DATA\r\n", b"354 go\r\n", b".\r\n", b"451-no\r\n451 req_2\r\n"),
        turns(*_ENVELOPE, b"BDAT 2\r\nabBDAT 1 LAST\r\nc", b"250 ok\r\n250 ok\r\n"),
        turns(b"DATA\r\n", b"503 no\r\n", b"RSET\r\n", b"250 ok\r\n"),
    ],
}
