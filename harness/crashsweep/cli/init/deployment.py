"""The processes that a Procfile, a unit, a crontab, uwsgi.ini or package.json declares."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath

from crashsweep.cli.init.project import Project
from crashsweep.model.durations import parse_duration

_CALENDAR = {
    "minutely": "* * * * *",
    "(hourly|daily|weekly|monthly)": r"@\1",
    r"(?:\*-\*-\* )?\*:0+/(\d+)(?::00)?": r"*/\1 * * * *",
    r"(?:\*-\*-\* )?(\d+|\*):(\d+)(?::00)?": r"\2 \1 * * *",
}


@dataclass(frozen=True)
class Declared:
    name: str
    command: str
    source: PurePath
    # `every` or `cron`. An empty one could not be read.
    schedule: Mapping[str, str] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    env_files: tuple[str, ...] = ()
    # Where it runs on the server.
    home: str = ""


def procfiles(project: Project) -> Iterator[Declared]:
    for path, text in project.named("Procfile"):
        for name, command in re.findall(r"^([\w-]+)[ \t]*:[ \t]*(\S.*)", text, re.MULTILINE):
            yield Declared(name, command, path)


def units(project: Project) -> Iterator[Declared]:
    timers = {path.stem: text for path, text in project.named(r".*\.timer")}
    for path, text in project.named(r".*\.service"):
        schedule = _timer(timers[path.stem]) if path.stem in timers else None
        pairs = re.findall(r'"(\w+)=([^"]*)"|(\w+)=(\S*)', " ".join(_values("Environment", text)))
        env = {quoted or name: value or bare for quoted, value, name, bare in pairs}
        name, home = path.stem.rstrip("@"), "".join(_values("WorkingDirectory", text)[-1:]).strip()
        for command in _values("ExecStart", text)[-1:]:
            yield Declared(name, command.lstrip("-+!"), path, schedule, env, home=home)


def crontabs(project: Project) -> Iterator[Declared]:
    line = r"^[ \t]*((?:[\d*][\w*/,-]*[ \t]+){4}[\w*/,-]+|@(?!reboot)\w+)[ \t]+(\S.*)"
    for path, text in project.named(r"crontab(\.txt)?|.*\.cron"):
        for when, command in re.findall(line, text, re.MULTILINE):
            yield Declared("", command, path, {"cron": " ".join(when.split())})


def uwsgi(project: Project) -> Iterator[Declared]:
    for path, text in project.named(r".*uwsgi.*\.ini"):
        always = re.sub(r"^if-.*?^endif", "", text, flags=re.MULTILINE | re.DOTALL)
        yield from (Declared("", command, path) for command in _values("attach-daemon", always))


def scripts(project: Project) -> Iterator[Declared]:
    for path, text in project.named(r"package\.json"):
        with suppress(ValueError, AttributeError, RecursionError):
            for name, command in json.loads(text).get("scripts", {}).items():
                wanted = re.search("start|work|consum|queue|job|cron|schedul|migrat", name)
                if wanted and isinstance(command, str) and len(path.parts) == 1:
                    # npm would stand between the process and its signals.
                    direct = command.startswith("node ")
                    role = "web" if name == "start" and "work" not in command else name
                    yield Declared(role, command if direct else f"npm run {name}", path)


def _values(key: str, text: str) -> list[str]:
    return re.findall(rf"^[ \t]*{key}[ \t]*=[ \t]*(\S.*)", text.replace("\\\n", " "), re.MULTILINE)


def _timer(text: str) -> dict[str, str]:
    for span in _values("OnUnit(?:Active|Inactive)Sec", text):
        with suppress(ValueError):
            parse_duration(span)
            return {"every": span.strip()}
    for calendar in _values("OnCalendar", text):
        for pattern, cron in _CALENDAR.items():
            if found := re.fullmatch(pattern, calendar.strip()):
                return {"cron": found.expand(cron)}
    return {}
