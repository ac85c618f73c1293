"""Finding the servers' programs on this machine, and installing those that it lacks."""

import fcntl
import os
import pwd
import re
import select
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crashsweep.hosting.program import Binary, Program
from crashsweep.model.errors import CannotRun, UsageError
from crashsweep.model.target import Service

_INSTALLED = ".crashsweep-installed"
_INSTALL_SECONDS, _ASK_SECONDS = 900, 30


def cache_folder() -> Path:
    """The user's cache. Root's must be one that a server's own account can enter."""
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if os.geteuid() == 0 and not (chosen.is_absolute() and _open_to_all(chosen)):
        return Path("/var/cache/crashsweep")
    return (chosen if chosen.is_absolute() else Path.home() / ".cache") / "crashsweep"


def account(user: str | None) -> tuple[int, int] | None:
    """The user and group for a server that has a `Program.user`, when we are root."""
    if not user or os.geteuid() != 0:
        return None
    for name in (user, "nobody", "daemon"):
        with suppress(KeyError):
            entry = pwd.getpwnam(name)
            return entry.pw_uid, entry.pw_gid
    raise CannotRun(f"the server does not run as root; add a user for it with `useradd {user}`")


def find(program: Program, service: Service) -> Binary | None:
    """The machine's own server of the version asked for, or else one installed earlier."""
    wanted = _wanted(program, service)
    for folder in _folders(program, service):
        for name in program.names:
            binary = _inspect(program, folder / name)
            if binary and binary.version[: len(wanted)] == wanted:
                return binary
    return None


def provide(program: Program, service: Service, progress: Callable[[str], None]) -> Binary:
    """Find the server, or install it."""
    if binary := find(program, service):
        return binary
    if not (program.package or program.installer):
        wanted = f"{program.names[0]} {service.version or ''}".strip()
        raise CannotRun(
            f"{wanted} was not found on this machine, and conda-forge has none. Install it, "
            f"check service.{service.name}.version, or use --backend docker."
        )
    prefix = _prefix(program, service)
    version = service.version or program.tag
    spec = f"{program.package} {version}.*" if program.package else f"{service.name} {version}"
    with installing(spec, progress):
        if find(program, service):
            pass
        elif program.installer:
            program.installer(version, prefix, progress)
            (prefix / _INSTALLED).touch()
        else:
            progress(f"installing {spec} from conda-forge into {prefix}, once")
            install(spec, prefix, progress)
    if binary := find(program, service):
        return binary
    raise CannotRun(f"{spec} is installed in {prefix}, but does not run on this machine")


@contextmanager
def installing(what: str, progress: Callable[[str], None]) -> Iterator[None]:
    """One run at a time writes to the cache's programs."""
    home = cache_folder() / "servers"
    try:
        # A server's own account must get in, whatever our umask is.
        for folder in (cache_folder(), home):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
        with (home / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                progress(f"waiting for another run that is installing into {home}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise CannotRun(
            f"cannot install {what}: {error}. Set XDG_CACHE_HOME to a folder that you can write."
        ) from error


def refuse_old(program: Program, service: Service) -> None:
    """An image's tag may go on after its numbers, or have none."""
    oldest = program.oldest
    if leading := re.match(r"\d+(\.\d+)*", service.version or ""):
        wanted = numbers(leading[0])
        if wanted < oldest[: len(wanted)]:
            raise UsageError(
                f"service.{service.name}.version is {service.version!r}; "
                f"the oldest that works is {'.'.join(map(str, oldest))}"
            )


def install(spec: str, prefix: Path, progress: Callable[[str], None]) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    downloads = prefix.parent / "downloads"
    command = [sys.executable, "-P", str(Path(__file__).with_name("install.py"))]
    with subprocess.Popen(
        [*command, spec, str(prefix), str(downloads), str(_INSTALL_SECONDS)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        umask=0o022,
    ) as installer:
        said = []
        try:
            for line in installer.stdout or ():
                if line.startswith("progress: "):
                    progress(line.removeprefix("progress: ").strip())
                else:
                    said.append(line)
        except BaseException:
            installer.kill()
            raise
    shutil.rmtree(downloads, ignore_errors=True)
    if installer.returncode:
        raise CannotRun(
            f"could not install {spec} from conda-forge:\n{''.join(said[-10:]).strip()}\n"
            "Check `version`, or put the server on PATH, or use --backend docker."
        )
    (prefix / _INSTALLED).touch()


def _wanted(program: Program, service: Service) -> tuple[int, ...]:
    if service.version is None:
        return ()
    if not re.fullmatch(r"\d+(\.\d+)*", service.version):
        raise UsageError(
            f"service.{service.name}.version is {service.version!r}; "
            'a local server needs plain numbers, such as "16" or "7.4"'
        )
    refuse_old(program, service)
    return numbers(service.version)


def _prefix(program: Program, service: Service) -> Path:
    return cache_folder() / "servers" / f"{service.name}-{service.version or program.tag}"


def _folders(program: Program, service: Service) -> Iterator[Path]:
    yield from (Path(folder).absolute() for folder in os.get_exec_path())
    if program.locator and (bindir := _ask(list(program.locator)).strip()):
        yield Path(bindir)
    for pattern in program.folders:
        yield from sorted(Path("/").glob(pattern), key=lambda p: numbers(str(p)), reverse=True)
    if (_prefix(program, service) / _INSTALLED).exists():
        yield _prefix(program, service) / "bin"


def _inspect(program: Program, path: Path) -> Binary | None:
    if not os.access(path, os.X_OK):
        return None
    if program.companion and not (path := path.resolve()).with_name(program.companion).exists():
        return None
    # Asking as its account also passes over a server inside root's home.
    command = ["/bin/sh", "-c", f"server=$0; {program.asking}", str(path)]
    found = re.search(program.version, _ask(command, account(program.user)))
    if not found or numbers(found[1]) < program.oldest:
        return None
    return Binary(path, numbers(found[1]))


def _ask(command: list[str], ids: tuple[int, int] | None = None) -> str:
    """Nothing if AppArmor confines the program: it could load no clock, nor use our folders."""
    user, group = ids or (None, None)
    with (
        suppress(OSError),
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd="/",
            user=user,
            group=group,
        ) as process,
    ):
        try:
            # By its first word it has its own profile, which shows until it is reaped.
            assert process.stdout
            select.select([process.stdout], [], [], _ASK_SECONDS)
            profile = _profile(process.pid)
            said, _ = process.communicate(timeout=_ASK_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return ""
        if not profile.endswith("(enforce)") or profile == _profile(os.getpid()):
            return said
    return ""


def _profile(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/attr/current").read_text().strip()
    return ""


def numbers(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", text))


def _open_to_all(folder: Path) -> bool:
    return all(p.stat().st_mode & stat.S_IXOTH for p in (folder, *folder.parents) if p.exists())
