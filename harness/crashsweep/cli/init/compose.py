"""The stores and the processes of a compose file."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import PurePath

from crashsweep.cli.init.composefile import Service, services
from crashsweep.cli.init.deployment import Declared
from crashsweep.cli.init.draft import Draft, Guess
from crashsweep.cli.init.project import CONVENTIONS, Project
from crashsweep.config import envfile
from crashsweep.hosting.binaries import refuse_old
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Service as StoreService
from crashsweep.stores.registry import STORES, programs

_REFERENCE = r"\$\w+|\$\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_WORKER = CONVENTIONS["roles"]["worker"]


def read(draft: Draft, project: Project) -> list[Declared]:
    """The stores go into the draft."""
    processes, apps, stores = [], [], CONVENTIONS["stores"]
    for path, name, service in services(draft, project):
        known = _env_file(draft, project, path.parent / ".env", {})
        image = _image(service, known)
        spelling, _, tag = image.partition("@")[0].split("/")[-1].partition(":")
        store = next((key for key in stores if re.search(stores[key]["image"], spelling)), None)
        if store and store not in draft.services:
            draft.services[store] = str(path)
            keys = _login(draft, project, store, service, known)
            keys["address"] = (port := stores[store].get("port")) and f"{name}:{port}"
            if spelling in STORES[store].flavours:
                draft.spellings[store] = spelling
            if spelling in (draft.spelt(store), stores[store].get("plain")):
                keys["version"] = _version(draft, store, tag)
            for key, value in keys.items():
                if value:
                    draft.offer(key, Guess(value, str(path)), f"service.{store}")
        elif not store and (command := service.get("command")):
            text = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
            files = service.get("env_file") or ()
            here = tuple(file for file in files if os.path.isfile(project.folder / file))  # noqa: PTH113
            if "build" in service or re.search(_WORKER, f"{name} {text}"):
                env = _environment(service, {})
                processes.append(Declared(name, text.replace("$$", "$"), path, None, env, here))
                apps.append((path, name, service, image))
    # The worker's, where they differ.
    for app in sorted(
        apps, key=lambda app: not re.search(_WORKER, f"{app[1]} {app[2]['command']}")
    ):
        _propose_image(draft, project, *app)
    return processes


def _version(draft: Draft, store: str, tag: str) -> str | None:
    version = found[0] if (found := re.match(r"\d+(\.\d+)*", tag)) else None
    try:
        for program, service in programs([StoreService(store, version)]):
            refuse_old(program, service)
    except UsageError as error:
        draft.left.append(f"the version of {store}, since {error}")
        return None
    return version


def _propose_image(
    draft: Draft, project: Project, path: PurePath, name: str, service: Service, named: str
) -> None:
    """One that only compose would name may not have been built, so it is written as a comment."""
    home = (project.folder / path).resolve().parent.name
    image: dict[str, object] = {"name": named or re.sub(r"[^\w-]", "", f"{home}-{name}".lower())}
    image |= {key: service[key] for key in ("entrypoint", "stop_signal") if service.get(key)}
    image |= {"init": True} if service.get("init") == "true" else {}
    mounts = (service.get("volumes") or {}).items()
    source = {here: to for to, here in mounts if here and (project.folder / here).is_dir()}
    image |= {"mount": source} if source else {}
    optional = not named or "$" in named
    if draft.offer("image", Guess(image if len(image) > 1 else image["name"], str(path), optional)):
        if grace := service.get("stop_grace_period"):
            draft.offer("grace", Guess(str(grace), str(path)))
        draft.left += ["image: build it, and uncomment it to sweep what you deploy"] * optional


def _login(
    draft: Draft, project: Project, store: str, service: Service, known: dict[str, str]
) -> dict[str, str | None]:
    env: dict[str, str] = {}
    for file in service.get("env_file") or ():
        env |= _env_file(draft, project, PurePath(file), known | env)
    env |= _environment(service, known)
    keys = {
        key: next((env[each] for each in env if re.fullmatch(variable, each)), None)
        for key, variable in CONVENTIONS["stores"][store]["login"].items()
    }
    # A target file is committed, and an env file often is not.
    if keys.get("password") not in (None, "", *_environment(service, {}).values()):
        del keys["password"]
        draft.left.append(f"service.{store}.password, if the app does not take it from [env]")
    return keys


def _image(service: Service, known: dict[str, str]) -> str:
    """A variable that has no value becomes `$UNSET`, so that the rest can still be read."""

    def value(reference: re.Match[str]) -> str:
        with suppress(ValueError):
            return envfile.interpolate(reference[0], known, strict=True)
        return "$UNSET"

    return re.sub(_REFERENCE, value, str(service.get("image", "")))


def _environment(service: Service, known: dict[str, str]) -> dict[str, str]:
    """Those with a value of their own, a known one, or a default."""
    values = {}
    for name, value in (service.get("environment") or {}).items():
        with suppress(ValueError, RecursionError):
            if name and isinstance(value, str):
                values[name] = envfile.interpolate(value, known, strict=True)
    return {name: value for name, value in values.items() if value}


def _env_file(
    draft: Draft, project: Project, path: PurePath, known: dict[str, str]
) -> dict[str, str]:
    try:
        return envfile.parse(project.read(path), str(path), known)
    except ValueError as error:
        draft.left += [str(error)] * (str(error) not in draft.left)
        return {}
