"""What hosting must know of a server: how to find or install it, and how to start its image."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from crashsweep.hosting.host import Host
from crashsweep.system.roots import Root


@dataclass(frozen=True)
class Binary:
    path: Path
    version: tuple[int, ...]
    # The image that it is in, if it is not on this machine.
    root: Root | None = None


@dataclass(frozen=True)
class Program:
    # The server's executables, the best first, and where `asking` shows the number.
    names: tuple[str, ...]
    version: str
    oldest: tuple[int, ...]
    # Its package on conda-forge, if it has one, and its image. Either is taken at the version in
    # `tag`, which is the one that is tested, unless the target names another.
    package: str | None
    image: str
    tag: str
    # Where it may be, beside PATH: globs from the root, and a command that prints a folder.
    folders: tuple[str, ...] = ()
    locator: tuple[str, ...] = ()
    # An executable that must lie beside the server's.
    companion: str | None = None
    # For a server that refuses to run as root: the account that its packages make for it.
    user: str | None = None
    # For one that needs more than `LocalHost`. It takes the folder, the clock's variables and
    # the marker.
    local: Callable[[Binary, Path, Mapping[str, str], Mapping[str, str]], Host] | None = None
    # Shell lines, with the executable in $server. One prints its version, and starts nothing.
    asking: str = 'exec "$server" --version'
    # These come before each start, with the data folder in $data. They may `set` the arguments.
    prelude: str = ""
    # These fill $data for the first start. On this machine the result is kept for later runs.
    initialiser: str = ""
    # For one that conda-forge lacks. It takes the version, the folder to fill, and who to tell.
    installer: Callable[[str, Path, Callable[[str], None]], None] | None = None

    @property
    def finding(self) -> str:
        """A shell command that prints the executable, among an image's files."""
        path = "".join(f":/{folder}" for folder in self.folders if "*" not in folder)
        return f"PATH=$PATH{path}; " + " || ".join(f"command -v {name}" for name in self.names)
