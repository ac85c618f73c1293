"""Short exchanges of each protocol. After its opening, they may follow one another in any order."""

from crashsweep.stores.postgres.framer import PostgresFramer
from crashsweep.stores.redis.framer import RedisFramer
from crashsweep.wire.http import HttpFramer
from crashsweep.wire.smtp import SmtpFramer
from tests.wire import talk as t
from tests.wire.talk import CLIENT, SERVER, resp

FRAMERS = {"postgres": PostgresFramer, "redis": RedisFramer, "http": HttpFramer, "smtp": SmtpFramer}


def turns(*parts):
    return [((CLIENT, SERVER)[index % 2], part) for index, part in enumerate(parts)]


OPENINGS = {
    "postgres": turns(t.SSL_REQUEST, b"N", t.STARTUP, t.AUTHENTICATED + t.IDLE),
    "redis": [],
    "http": [],
    "smtp": turns(b"", b"220 hello\r\n", b"EHLO me\r\n", b"250-you\r\n250 CHUNKING\r\n"),
}

_ARRAY = bytes.fromhex("00000001 00000000 00000017 00000001 00000001 00000004 00000007")
_OK = b"HTTP/1.1 200 OK\r\n"
_ENVELOPE = (b"MAIL FROM:<a@x.test>\r\nRCPT TO:<b@x.test>\r\n", b"250 ok\r\n250 ok\r\n")

EXCHANGES = {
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
