"""How the app finds its stores: the variables that it reads, or addresses that are written in."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from crashsweep.cli.init.draft import Draft, Guess
from crashsweep.cli.init.project import CONVENTIONS, MANIFEST, Project
from crashsweep.stores.registry import STORES

_READ = re.compile(
    r"""(?:\b(?:[gG]etenv|LookupEnv|(?:ENV|env\w*)(?:\.\w+)?|config)\s*[(\[]\s*["']"""
    r"|\bprocess\.env\.)([A-Z][A-Z\d_]*)"
)
_URL = (
    r"""://(?:(?P<user>[\w.-]+):(?P<password>[\w.-]+)@|[^@/\s"']*@)?"""
    r"""(?P<host>[\w.-]+)(?P<port>:\d+)?["'/]"""
)


def django(draft: Draft, project: Project) -> PurePath | None:
    """Gives the path of manage.py."""
    for path, _ in project.search(r"\bexecute_from_command_line\b"):
        if path.name == "manage.py":
            draft.offer("setup", Guess(f"python {path} migrate", str(path)))
            return path
    return None


def find_stores(draft: Draft, project: Project, manage: PurePath | None) -> None:
    files = dict(_settings(project, manage)) or project.sources
    for store, known in CONVENTIONS["stores"].items():
        clients = {**dict(project.named(MANIFEST)), **(files if manage else {})}
        for path, text in clients.items() if known.get("rival") not in draft.services else ():
            if re.search(rf"^[^#\n]*({known['client']})", text, re.IGNORECASE | re.MULTILINE):
                draft.services.setdefault(store, str(path))
        for path, _ in project.search(rf"^[^#\n]*{known['opens']}") if "opens" in known else ():
            draft.services.setdefault(store, str(path))


def guess(draft: Draft, project: Project, manage: PurePath | None) -> None:
    files, taken = dict(_settings(project, manage)) or project.sources, set[str]()
    for store, values in CONVENTIONS["variables"].items():
        if store not in draft.services:
            continue
        read = {name: path for path, text in files.items() for name in _READ.findall(text)}
        read |= {name: path for name, path in _already(draft) if name not in read}
        led = "port" not in CONVENTIONS["stores"][store] or store in draft.led
        for name, path in ((name, path) for name, path in read.items() if name not in taken):
            if value := next((v for v in values if re.search(rf"(^|_)({values[v]})$", name)), None):
                led |= value.endswith(("_url}", "_port}", "_servers}"))
                taken.add(name)
                draft.tables.get("env", {}).pop(name, None)
                # Every command has this one already.
                if name not in (
                    f"{STORES[store].prefix.upper()}_URL",
                    *STORES[store].variables(""),
                ):
                    draft.offer(name, Guess(value, str(path)), "env")
        for path, text in files.items():
            for name, word in re.findall(rf"""["']([A-Z_]+)["'][)\]] == ["']({store}\w*)""", text):
                draft.offer(name, Guess(word, str(path)), "env")
        if not led:
            _written_in(draft, store, files)


def _already(draft: Draft) -> Iterator[tuple[str, PurePath]]:
    return ((k, PurePath(v.source or "")) for k, v in draft.tables.get("env", {}).items())


def _settings(project: Project, manage: PurePath | None) -> Iterator[tuple[PurePath, str]]:
    named = r"""DJANGO_SETTINGS_MODULE["'],\s*["']([\w.]+)"""
    if manage and (found := re.search(named, project.sources[manage])):
        package = manage.parent.joinpath(*found[1].split(".")).parent
        for path, text in project.sources.items():
            if path.is_relative_to(package) and re.search("settings|config", str(path)):
                yield path, text


def _written_in(draft: Draft, store: str, files: dict[PurePath, str]) -> None:
    known, table = CONVENTIONS["stores"][store], f"service.{store}"
    usual = Guess(f"localhost:{known['port']}", "the store's usual port")
    for path, text in files.items():
        if found := re.search(rf"\b{known['scheme']}[\w+]*{_URL}", text):
            usual = Guess(found["host"] + (found["port"] or f":{known['port']}"), str(path))
            for key in ("user", "password") if "password" in known["login"] else ():
                if found[key]:
                    draft.offer(key, replace(usual, value=found[key]), table)
        if block := re.search(rf"""\{{[^{{}}]*["']ENGINE["'][^,]*{store}[^{{}}]*""", text):
            given = dict(
                re.findall(r"""["'](\w+)["']:\s*["']?([\w.-]+)["']?\s*(?:,|$)""", block[0])
            )
            address = f"{given.get('HOST', 'localhost')}:{given.get('PORT', known['port'])}"
            usual = Guess(address, str(path))
            for key, name in (("user", "USER"), ("password", "PASSWORD"), ("database", "NAME")):
                if name in given and key in known["login"]:
                    draft.offer(key, replace(usual, value=given[name]), table)
    if draft.offer("address", usual, table) and usual.source not in [*map(str, files)]:
        draft.left.append(f"how the app finds {store}: give its address under [{table}], or [env]")
