"""`python shop.py ID` produces an order, and `python shop.py auto|manual` consumes them."""

import os
import sys

from confluent_kafka import Consumer, Producer
from pay import post_charge

BROKER = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}


def consume(*, auto):
    settings = {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": auto}
    consumer = Consumer(BROKER | settings)
    consumer.subscribe(["orders"])
    try:
        while True:
            message = consumer.poll(1)
            if message is None or message.error():
                continue
            post_charge(message.value().decode())
            if not auto:
                consumer.commit(message, asynchronous=False)
    finally:
        # With auto-commit, this commits each record that `poll` has returned, charged or not.
        consumer.close()


def produce(order):
    failures = []
    producer = Producer(BROKER | {"enable.idempotence": True})
    producer.produce("orders", order, on_delivery=lambda error, _: failures.append(error))
    producer.flush()
    sys.exit(failures[0])


if sys.argv[1] in ("auto", "manual"):
    consume(auto=sys.argv[1] == "auto")
else:
    produce(sys.argv[1])
