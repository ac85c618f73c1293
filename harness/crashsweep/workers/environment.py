"""The variables and the names in braces that lead a process to its own relay ports."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from crashsweep.relay.relay import LOOPBACK
from crashsweep.stores.base import Server

VARIABLES = {
    "postgres": "DATABASE_URL",
    "redis": "REDIS_URL",
    "provider": "PROVIDER_URL",
    "mail": "SMTP_URL",
}
_PREFIXES = {"postgres": "database", "redis": "redis", "provider": "provider", "mail": "smtp"}
_EXPORTED = (*VARIABLES.values(), "SMTP_HOST", "SMTP_PORT")
# libpq would follow these to the caller's own database.
_LIBPQ = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD", "PGSERVICE")


def addresses(ports: Mapping[str, int], servers: Mapping[str, Server]) -> dict[str, str]:
    names: dict[str, str] = {}
    for service, port in ports.items():
        prefix = _PREFIXES[service]
        scheme = "smtp" if service == "mail" else "http"
        url = servers[service].url(port) if service in servers else f"{scheme}://{LOOPBACK}:{port}"
        names |= {f"{prefix}_url": url, f"{prefix}_host": LOOPBACK, f"{prefix}_port": str(port)}
        if service == "postgres":
            parts = urlsplit(url)
            names["database_name"] = parts.path.lstrip("/")
            names["database_user"] = parts.username or ""
            names["database_password"] = parts.password or ""
    return names


def base_environment(names: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, less whatever leads to the caller's servers."""
    env = {k: v for k, v in os.environ.items() if k not in (*_EXPORTED, *_LIBPQ, "PGSSLMODE")}
    env |= {name: names[name.lower()] for name in _EXPORTED if name.lower() in names}
    for name in ("NO_PROXY", "no_proxy"):
        env[name] = ",".join(filter(None, [env.get(name), LOOPBACK, "localhost"]))
    # A killed process's last lines are the ones that matter.
    env.setdefault("PYTHONUNBUFFERED", "1")
    return env
