"""Every store. The target file, its schema, `doctor`, the lanes and the report all ask here."""

from collections.abc import Iterable, Mapping

from crashsweep.hosting.choose import Backend
from crashsweep.hosting.program import Program
from crashsweep.model.secrets import keep_secret
from crashsweep.model.target import Service, Target
from crashsweep.stores.base import Store, StoreServer
from crashsweep.stores.kafka.store import Kafka
from crashsweep.stores.mongodb.store import Mongodb
from crashsweep.stores.mysql.store import Mysql
from crashsweep.stores.postgres.store import Postgres
from crashsweep.stores.rabbitmq.store import Rabbitmq
from crashsweep.stores.redis.store import Redis
from crashsweep.stores.sqs.store import Sqs

STORES: dict[str, Store] = {
    store.name: store
    for store in (Postgres(), Redis(), Mysql(), Rabbitmq(), Sqs(), Kafka(), Mongodb())
}


def spellings() -> dict[str, str]:
    """The store that each name and alias means."""
    aliases = {alias: store.name for store in STORES.values() for alias in store.aliases}
    return {name: name for name in STORES} | aliases


def keep_secrets_of(target: Target, inherited: Mapping[str, str]) -> None:
    """The words that the harness itself uses for its stores are none, whatever holds them."""
    public = [*spellings(), *(part for store in STORES.values() for part in store.parts().values())]
    for variables in (inherited, target.env_file, target.env, *(c.env for c in target.cases)):
        keep_secret(variables, public)


def service_of(spelling: str) -> Service:
    store = STORES[spellings()[spelling]]
    return Service(store.name, flavour=spelling if spelling in store.flavours else None)


def programs(services: Iterable[Service]) -> list[tuple[Program, Service]]:
    """Of those that need a server from elsewhere."""
    every = ((_program(service), service) for service in services)
    return [(program, service) for program, service in every if isinstance(program, Program)]


def server_on(backend: Backend, service: Service) -> StoreServer:
    """A server that is not yet started, and that ends with the backend."""
    program = _program(service)
    host = (
        backend.host(program, service)
        if isinstance(program, Program)
        else backend.own_host(program)
    )
    server = STORES[service.name].server(service, host, rewinds=backend.virtual)
    backend.at_close(server.stop)
    return server


def _program(service: Service) -> Program | tuple[str, ...]:
    store = STORES[service.name]
    return store.flavours.get(service.flavour or "", store.program)
