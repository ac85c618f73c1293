"""The services of compose files, as Compose puts them together."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import yaml

from crashsweep.cli.init.draft import Draft
from crashsweep.cli.init.project import Project

Service = dict[str, Any]

_FILE = r"(docker-)?compose.*\.ya?ml"
_USUAL = r"(docker-)?compose\.ya?ml"
_OVERRIDE = r"(docker-)?compose\.override\.ya?ml"
# Under this, a table lists the keys whose values replace those that it is laid over.
_WHOLE = "!override"


class _Loader(yaml.BaseLoader):
    """Every scalar stays as it is written."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        table = super().construct_mapping(node, deep)
        tags = {key.value: value.tag for key, value in node.value}
        table |= {key: "" for key, tag in tags.items() if tag == "!reset"}
        whole = [key for key, tag in tags.items() if tag == "!override"]
        return table | ({_WHOLE: whole} if whole else {})


def services(draft: Draft, project: Project) -> Iterator[tuple[PurePath, str, Service]]:
    """`environment`, `env_file` and `volumes` are tables, with paths from the project's folder."""
    files: dict[PurePath, dict[str, tuple[PurePath, Service]]] = {}
    paths = (path for path, _ in project.named(_FILE))
    for path in sorted(paths, key=lambda p: (len(p.parts), not re.fullmatch(_USUAL, p.name))):
        usual = (p for p in files if p.parent == path.parent and re.fullmatch(_USUAL, p.name))
        base = next(usual, path) if re.fullmatch(_OVERRIDE, path.name) else path
        try:
            declared = _declared(project, path)
            found = {name: _extended(project, path, declared, name) for name in declared}
        except (yaml.YAMLError, TypeError, ValueError, KeyError, AttributeError, RecursionError):
            draft.left.append(f"{path} could not be read as a compose file")
            continue
        whole = files.setdefault(base, {})
        for name, own in found.items():
            source, under = whole.get(name, (path, {}))
            whole[name] = path if own.keys() & {"command", "image"} else source, _laid(under, own)
    for whole in files.values():
        yield from ((path, name, service) for name, (path, service) in whole.items())


def _declared(project: Project, path: PurePath) -> dict[str, Service]:
    given = yaml.load(project.read(path), _Loader)["services"]
    return {name: _merged(each) for name, each in given.items() if each and name != _WHOLE}


def _merged(table: Service) -> Service:
    bases = table.get("<<", [])
    whole: Service = {}
    for base in reversed(bases if isinstance(bases, list) else [bases]):
        whole |= _merged(base)
    own = {k: _merged(v) if isinstance(v, dict) else v for k, v in table.items() if k != "<<"}
    return whole | own


def _extended(
    project: Project, path: PurePath, declared: dict[str, Service], name: str, *trail: object
) -> Service:
    if (path, name) in trail:
        raise ValueError(f"{name} extends itself")
    own, trail = _tabled(path.parent, declared[name]), (*trail, (path, name))
    if not (base := own.pop("extends", None)):
        return own
    base = base if isinstance(base, dict) else {"service": base}
    if "file" in base:
        path = PurePath(os.path.normpath(path.parent / base["file"]))
        declared = _declared(project, path)
    return _laid(_extended(project, path, declared, base["service"], *trail), own)


def _tabled(folder: PurePath, service: Service) -> Service:
    """What merges entry by entry becomes a table. An empty text in its place was reset."""

    def here(path: str) -> str:
        return os.path.normpath(folder / path)

    tables = ("environment", "env_file", "volumes")
    own: Service = service | {key: {} for key in tables if service.get(key) == []}
    if (given := own.get("environment")) and not isinstance(given, dict):
        own["environment"] = dict(str(each).partition("=")[::2] for each in given)
    if given := own.get("env_file"):
        files = given if isinstance(given, list) else [given]
        own["env_file"] = {here(f["path"] if isinstance(f, dict) else f): "" for f in files}
    if given := own.get("volumes"):
        mounts = (each.split(":") for each in given if isinstance(each, str) and ":" in each)
        own["volumes"] = {to: here(of) if of.startswith(".") else "" for of, to, *_ in mounts}
    return own


def _laid(under: Service, over: Service) -> Service:
    whole = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(under.get(key), dict)
        whole[key] = under[key] | value if both and key not in over.get(_WHOLE, ()) else value
    return whole
