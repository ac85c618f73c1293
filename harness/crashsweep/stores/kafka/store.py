"""Kafka as a `Store`."""

from collections.abc import Mapping

from crashsweep.hosting.host import Host
from crashsweep.model.plan import Point
from crashsweep.model.target import Ability, Query, Service
from crashsweep.stores import queues
from crashsweep.stores.base import Store, StoreServer
from crashsweep.stores.kafka.apis import AS_A_MEMBER
from crashsweep.stores.kafka.program import KAFKA
from crashsweep.system.sockets import LOOPBACK


class Kafka(Store):
    name = prefix = "kafka"
    program = KAFKA
    abilities = frozenset({"crash", "fail once", "rebalance"})
    rolls_back = False
    has_effects = True
    late_start = (
        "A consumer with no group, or with a new one at each start, begins after the job's record "
        "unless auto.offset.reset is earliest"
    )
    scrubbed = ("KAFKA_BOOTSTRAP_SERVERS",)
    language = "TOPIC [TEXT]"
    colors = ("#4a4f57", "#c3c9d1")

    def url(self, port: int, **login: str) -> str:
        return f"kafka://{LOOPBACK}:{port}"

    def names(self, port: int, service: Service) -> Mapping[str, str]:
        return {"kafka_servers": f"{LOOPBACK}:{port}"}

    def variables(self, url: str) -> Mapping[str, str | None]:
        return {"KAFKA_BOOTSTRAP_SERVERS": url.removeprefix("kafka://")}

    def can(self, ability: Ability, point: Point) -> bool:
        if ability == "rebalance":
            return AS_A_MEMBER in point.operation
        return ability in self.abilities

    def parse_query(self, text: str) -> Query:
        return queues.parse_query(self.name, text)

    def server(self, service: Service, host: Host, *, rewinds: bool) -> StoreServer:
        from crashsweep.stores.kafka.server import KafkaServer

        return KafkaServer(service, host, rewinds=rewinds)
