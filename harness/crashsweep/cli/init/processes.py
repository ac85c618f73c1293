"""From the processes that a project deploys to `worker`, `web`, `setup` and sidecars."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from crashsweep.cli.init.deployment import Declared
from crashsweep.cli.init.draft import Draft, Guess
from crashsweep.cli.init.project import CONVENTIONS, Project

_PORT = re.compile(r"\$PORT\b|\$\{PORT(:?-\d+)?\}")
_VARIABLE = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class _Process:
    declared: Declared
    words: tuple[str, ...]
    role: str | None


def guess(draft: Draft, project: Project, declared: Iterable[Declared]) -> None:
    found: dict[tuple[str, ...], _Process] = {}
    for each in declared:
        try:
            for process in _processes(project, each):
                found.setdefault(process.words, process)
        except ValueError:
            draft.left.append(f"a command in {each.source} could not be read: {each.command}")
    # Where none is named as a worker, the first that keeps running is taken for one.
    for process in sorted(
        found.values(), key=lambda p: (p.role != "worker", p.declared.schedule is not None)
    ):
        if process.role != "ignored":
            _place(draft, process)


def _place(draft: Draft, process: _Process) -> None:
    declared, words, role = process.declared, process.words, process.role
    if not all(word.isprintable() for word in words):
        return
    command = shlex.join(words)
    if any("$" in word for word in words):
        spelt = (f'"{word}"' if "$" in word else shlex.quote(word) for word in words)
        command = shlex.join(["sh", "-c", f"exec {' '.join(spelt)}"])
    command = re.sub(r"'([\w.:=-]*\{web_port\})'", r"\1", command)
    name = declared.name or next((w for w in reversed(words) if w.isidentifier()), "other")
    value = {"command": command, **declared.schedule} if declared.schedule else command
    one = Guess(value, str(declared.source))
    if declared.schedule == {}:
        draft.left.append(f"the schedule of {name}, in {declared.source}: add `every` or `cron`")
        one = replace(one, optional=True)
    if role in ("web", "setup"):
        used = draft.offer(role, Guess(command, one.source))
    elif role == "scheduler" or one.optional or not (used := draft.offer("worker", one)):
        # A sweep is shorter without the processes that take no part in the job.
        wanted = role == "scheduler" or bool(declared.schedule)
        name = f"{name}-2" if name.lower() in ("worker", "web", "enqueue") else name
        used = draft.offer(name, replace(one, optional=not wanted), "sidecar") and wanted
    if not used:
        return
    for key, text in declared.env.items():
        if key != "PATH":
            draft.offer(key, Guess(text, one.source), "env")
    if declared.env_files:
        draft.offer("env_file", Guess(declared.env_files, one.source))
    for word in words:
        if word.startswith("/"):
            draft.left.append(f"{word}, from {declared.source}, is not in this project")


def _processes(project: Project, declared: Declared) -> Iterator[_Process]:
    """A line's last command, and any migration that comes before it."""
    commands = list(_commands(_PORT.sub("{web_port}", declared.command)))
    for at, words in enumerate(commands, 1):
        env = dict(declared.env)
        while words and ((pair := _VARIABLE.fullmatch(words[0])) or words[0] in ("exec", "env")):
            env |= {pair[1]: pair[2]} if pair and "$" not in pair[2] else {}
            words = words[1:]
        if words:
            words = _listening(_here(project, words, declared.home))
            role = _role(f"{declared.name if at == len(commands) else ''} {' '.join(words)}")
            if at == len(commands) or role == "setup":
                yield _Process(replace(declared, env=env), tuple(words), role)


def _commands(line: str) -> Iterator[list[str]]:
    line = re.sub(r"\s\d?>>?\s*\S+", "", line)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    words: list[str] = []
    for word in (*lexer, ";"):
        if word.strip(";&|") or not word:
            words.append(word)
            continue
        if len(words) == 3 and words[0].endswith("sh") and re.fullmatch(r"-\w*c", words[1]):
            yield from _commands(words[2].replace("\\\n", "").replace("\n", ";"))
        elif words:
            yield words
        words = []


def _here(project: Project, words: list[str], home: str) -> list[str]:
    """With a server's paths made this project's, and its programs taken from the PATH."""
    program, *rest = (
        w if w[:1] != "/" or "/bin/" in w else project.local(w, home) or w for w in words
    )
    if program.startswith("/") and "/bin/" in program:
        program = PurePath(program).name
    if program.endswith(".py"):
        return ["python", program.removeprefix("./"), *rest]
    return [re.sub(r"^python3[\d.]*$", "python", program), *rest]


def _listening(words: list[str]) -> list[str]:
    if "runserver" in words:
        return [*words[: words.index("runserver") + 1], "--noreload", "{web_port}"]
    if not (server := next(filter(None, map(CONVENTIONS["servers"].get, words)), None)):
        return words
    kept = (
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in server["drop"] and word.partition("=")[0] not in server["drop"]
    )
    return [*(word for word in kept if word != "--reload"), *server["add"].split()]


def _role(text: str) -> str | None:
    roles: dict[str, str] = CONVENTIONS["roles"]
    return next((role for role in roles if re.search(roles[role], text, re.IGNORECASE)), None)
