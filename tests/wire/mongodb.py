"""MongoDB's commands, each with its reply."""

from bson import Binary, Int64

from crashsweep.stores.mongodb.documents import MSG, framed, msg_body

SESSION = {"lsid": {"id": Binary(b"s" * 16, 4)}, "txnNumber": Int64(1), "autocommit": False}


def call(command, **answer):
    request = framed(MSG, msg_body(command | {"$db": "app"}), number=7)
    return request, framed(MSG, msg_body(answer | {"ok": 1.0}), number=8, answers=7)
