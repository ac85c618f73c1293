"""A consumer of RabbitMQ with no idempotency key, and the flaws that TRAITS names."""

import json
import os
import sys
import time
from urllib.request import urlopen

import pika

TRAITS = os.environ["TRAITS"].split()
KIND = {"x-queue-type": "quorum" if "quorum" in TRAITS else "classic"}
LATER = {
    "x-message-ttl": 600_000,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "jobs",
}
# The arguments of a queue in which it puts a job that fails.
ASIDE = json.loads(os.environ.get("ASIDE", "{}"))

connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
channel = connection.channel()
channel.confirm_delivery()
channel.queue_declare("jobs", durable=True, arguments=KIND)
channel.queue_declare("later", durable=True, arguments=KIND | LATER)
if ASIDE:
    channel.queue_declare("aside", durable=True, arguments=KIND | ASIDE)
if sys.argv[1:]:
    mode = pika.BasicProperties(delivery_mode=1 if "transient" in TRAITS else 2)
    channel.basic_publish("", "later" if "delayed" in TRAITS else "jobs", sys.argv[1], mode)
    sys.exit()
for delivery, _, body in channel.consume("jobs"):
    try:
        urlopen(os.environ["PROVIDER_URL"] + "/charges", b"order=" + body)
    except OSError:
        if ASIDE:
            channel.queue_declare("aside", durable=True, arguments=KIND | ASIDE)
            channel.basic_publish("", "aside", body)
            channel.basic_ack(delivery.delivery_tag)
            continue
        # It keeps the message, or blocks its heartbeats too, until the server takes it back.
        time.sleep(7200 * ("blocks" in TRAITS))
    else:
        channel.basic_ack(delivery.delivery_tag)
