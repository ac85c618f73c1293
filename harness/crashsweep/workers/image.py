"""The user's commands in their image: its files, its user, its folder and its entrypoint."""

import signal
from dataclasses import replace
from pathlib import Path

from crashsweep.model.images import APP, Described
from crashsweep.model.target import Image
from crashsweep.system.roots import Root
from crashsweep.workers.launcher import Launch, Launcher, Process


class ImageLauncher:
    """They stay the lane's own children, so the clock and the warm starts are the usual ones."""

    def __init__(self, inner: Launcher, chosen: Image, image: Described) -> None:
        self._inner, self._chosen, self._image = inner, chosen, image
        self._root = Root.held_for(APP)
        self.account = self._root.account(image.user)
        self._entrypoint = image.entrypoint if chosen.entrypoint is None else chosen.entrypoint
        name = (chosen.stop_signal or image.stop_signal).upper().removeprefix("SIG")
        self._stop = int(name) if name.isdecimal() else signal.Signals[f"SIG{name}"]

    def start(self, launch: Launch) -> Process:
        return self._inner.start(self.adapted(launch))

    def adapted(self, launch: Launch) -> Launch:
        def prepare() -> None:
            self._root.enter(self.account, self._image.folder)
            if launch.prepare:
                launch.prepare()

        return replace(
            launch,
            command=(*self._entrypoint, *launch.command),
            root=self._root.folder,
            folder=Path(self._image.folder),
            prepare=prepare,
            stop_signal=self._stop,
            as_pid_1=not self._chosen.init,
        )
