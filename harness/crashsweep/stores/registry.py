"""Every store. The target file, its schema, `doctor`, the lanes and the report all ask here."""

from collections.abc import Iterable

from crashsweep.hosting.choose import Backend
from crashsweep.hosting.program import Program
from crashsweep.model.target import Service
from crashsweep.stores.base import Store, StoreServer
from crashsweep.stores.postgres.store import Postgres
from crashsweep.stores.redis.store import Redis

STORES: dict[str, Store] = {store.name: store for store in (Postgres(), Redis())}


def spellings() -> dict[str, str]:
    """The store that each name and alias means."""
    aliases = {alias: store.name for store in STORES.values() for alias in store.aliases}
    return {name: name for name in STORES} | aliases


def programs(services: Iterable[Service]) -> list[tuple[Program, Service]]:
    return [(STORES[service.name].program, service) for service in services]


def server_on(backend: Backend, service: Service) -> StoreServer:
    """A server that is not yet started, and that ends with the backend."""
    store = STORES[service.name]
    server = store.server(service, backend.host(store.program, service), rewinds=backend.virtual)
    backend.at_close(server.stop)
    return server
