"""Each order leads to one record of `receipts`.

python shop.py plain | transactional | ID
"""

import os
import sys

from confluent_kafka import Consumer, Producer

BROKER = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
GROUP = {"group.id": "receipts", "auto.offset.reset": "earliest", "enable.auto.commit": False}


def orders(consumer):
    consumer.subscribe(["orders"])
    while True:
        message = consumer.poll(1)
        if message is not None and not message.error():
            yield message.value().decode()


def send(producer, topic, value):
    failures = []
    producer.produce(topic, value, on_delivery=lambda error, _: failures.append(error))
    producer.flush()
    if failures[0]:
        sys.exit(failures[0])


def plain():
    consumer, producer = Consumer(BROKER | GROUP), Producer(BROKER | {"enable.idempotence": True})
    for order in orders(consumer):
        send(producer, "receipts", f'{{"order": {order}}}')
        consumer.commit(asynchronous=False)


def transactional():
    """Any error ends the process, and its successor aborts what it has left open."""
    consumer, producer = Consumer(BROKER | GROUP), Producer(BROKER | {"transactional.id": "shop"})
    producer.init_transactions()
    for order in orders(consumer):
        producer.begin_transaction()
        send(producer, "receipts", f'{{"order": {order}}}')
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


if sys.argv[1].isdecimal():
    send(Producer(BROKER | {"enable.idempotence": True}), "orders", sys.argv[1])
else:
    globals()[sys.argv[1]]()
