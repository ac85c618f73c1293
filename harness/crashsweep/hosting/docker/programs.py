"""How each server is started inside its image.

The images' own entry points start a server twice and pick their own user, so the stores get a
script. It asks nothing of an image but `sh` and the server on PATH.
"""

import shlex
from dataclasses import dataclass

from crashsweep.hosting.host import INITDB

# LD_PRELOAD under another name: only the server is to be on the virtual clock.
PRELOAD = "CRASHSWEEP_PRELOAD"
# Makes a first start end at once, so that data can be copied in.
SEEDED = "CRASHSWEEP_SEEDED"


@dataclass(frozen=True)
class Program:
    name: str
    # A folder that any user can write, and that outlives a restart of the container.
    data: str = "/tmp"
    # None keeps the image's own.
    entrypoint: tuple[str, ...] | None = None
    user: str | None = None


def _script(servers: tuple[str, ...], preparation: str = "") -> tuple[str, ...]:
    find = " || ".join(f"command -v {server}" for server in servers)
    # musl's loader ends a program whose preloaded library needs glibc, so that is tried first.
    script = f"""
        server=$({find}) || {{ echo 'the image has no {" or ".join(servers)} on PATH'; exit 1; }}
        {preparation}
        if [ -n "${PRELOAD}" ] && LD_PRELOAD=${PRELOAD} "$server" --version >/dev/null 2>&1; then
            export LD_PRELOAD="${PRELOAD}"
        fi
        exec "$server" "$@"
    """
    return ("sh", "-c", script, "sh")


_CLUSTER = "/tmp/crashsweep-data"
# A published port's clients do not come from the container's own loopback.
_MAKE_CLUSTER = f"""
        if [ ! -d {_CLUSTER} ]; then
            [ -z "${SEEDED}" ] || exit 0
            initdb {shlex.join(INITDB)} --locale=C.UTF-8 {_CLUSTER} >/dev/null || exit
            echo 'host all all all trust' >>{_CLUSTER}/pg_hba.conf
        fi
"""

STORES = {
    "postgres": Program("postgres", _CLUSTER, _script(("postgres",), _MAKE_CLUSTER), "postgres"),
    "redis": Program("redis", entrypoint=_script(("redis-server", "valkey-server"))),
}
TOXIPROXY = Program("toxiproxy")
