"""MongoDB as a `Store`."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from crashsweep.hosting.host import Host
from crashsweep.hosting.program import Program
from crashsweep.model.target import Query, Service
from crashsweep.stores.base import Store, StoreServer, url_of
from crashsweep.stores.mongodb.finds import LANGUAGE, Find
from crashsweep.system.sockets import LOOPBACK

# Threads that the clock need not wake: they tidy files and memory, or follow another member.
_DORMANT = "checkpoint-clea,compact-server,ftdc,tcmallocBg,WTIdle,SyncSou,OplogApplier,"


class Mongodb(Store):
    name = prefix = "mongodb"
    aliases = ("mongo",)
    program = Program(
        names=("mongod",),
        version=r"db version v([\d.]+)",
        # Each has made a majority its default write concern, and takes no opcode but OP_MSG.
        oldest=(6,),
        package="mongodb",
        image="mongo",
        tag="8",
        folders=("opt/homebrew/opt/mongodb-community*/bin",),
        prelude=f"export CRASHSWEEP_DORMANT={_DORMANT}",
        initialiser='mkdir -p "$data"',
    )
    abilities = frozenset({"crash", "fail once"})
    rolls_back = False
    late_start = (
        "A change stream begins after the job was written, unless the worker resumes it or looks "
        "for what it has missed"
    )
    scrubbed = ("MONGODB_URL", "MONGODB_URI", "MONGO_URL", "MONGO_URI")
    language = LANGUAGE
    colors = ("#2c7a1f", "#7fd66f")

    def url(self, port: int, **login: str) -> str:
        """With no account, unless the app has its own: proving a password takes CPU time."""
        given = {**self.parts(), **login}
        if login.keys() & {"user", "password"}:
            return url_of("mongodb", port, **given)
        return f"mongodb://{LOOPBACK}:{port}/{quote(given['name'], safe='')}"

    def parts(self) -> Mapping[str, str]:
        return {"user": "crashsweep", "password": "crashsweep", "name": "app"}

    def parse_query(self, text: str) -> Query:
        # The job's names are filled in later, each with a number or within a string.
        find = Find.parse(re.sub(r"\{\w+\}", "0", text))
        words = frozenset(re.findall(r"\w+", text.lower())) | {find.collection.lower()}
        return Query(self.name, text, bool(find.sort), words, every_column=not find.columns)

    def server(self, service: Service, host: Host, *, rewinds: bool) -> StoreServer:
        from crashsweep.stores.mongodb.server import MongodbServer

        return MongodbServer(service, host, {**self.parts(), **service.login}, rewinds=rewinds)
