"""Kafka's requests, each with its response. The batches are a real client's."""

from aiokafka.record.default_records import DefaultRecordBatchBuilder

from crashsweep.stores.kafka import apis


def batch(*values, compression=0):
    builder = DefaultRecordBatchBuilder(2, compression, False, -1, -1, -1, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, 0, None, value, [])
    return bytes(builder.build()) if values else b""


def orders(**partition):
    return [{"name": "orders", "partitions": [partition]}]


def exchange(api, asked, answer, version=None):
    version = api.versions[-1] if version is None else version
    return api.ask(version, 7, asked), api.answer(version, 7, answer)


def produce(value, transaction=None, error=0):
    asked = {"transaction": transaction, "acks": -1, "topics": orders(records=batch(value))}
    return exchange(apis.PRODUCE, asked, {"topics": orders(error=error)})


def fetch(*values, offset=0):
    answer = {"topics": orders(records=batch(*values))}
    return exchange(apis.FETCH, {"topics": orders(offset=offset)}, answer)


def commit(offset, error=0):
    asked = {"group": "billing", "member": "m", "topics": orders(offset=offset)}
    return exchange(apis.OFFSET_COMMIT, asked, {"topics": orders(error=error)})


def end(transaction, *, commits=True):
    return exchange(apis.END_TXN, {"transaction": transaction, "commits": commits}, {})


def join(session=45):
    protocols = [{"name": "range", "metadata": b"\0\0\0\0\0\1\0\6orders"}]
    asked = {"group": "billing", "session": session * 1000, "kind": "consumer"}
    return exchange(apis.JOIN_GROUP, asked | {"protocols": protocols}, {"member": "m"})


def heartbeat():
    return exchange(apis.HEARTBEAT, {"group": "billing", "member": "m"}, {})
