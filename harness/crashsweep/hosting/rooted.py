"""The backend of a lane inside the engine. Each server is its child, among an image's files."""

import re
import subprocess
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from crashsweep.hosting.binaries import numbers
from crashsweep.hosting.host import PATIENCE, QUIET_TOXIPROXY, Host
from crashsweep.hosting.local import LocalBackend, LocalHost
from crashsweep.hosting.program import Binary, Program
from crashsweep.model.errors import CannotRun
from crashsweep.model.images import TOXIPROXY, Images
from crashsweep.model.target import Service
from crashsweep.system.roots import Account, Root


class RootedBackend(LocalBackend):
    def __init__(
        self,
        images: Images,
        folder: Path,
        marker: Mapping[str, str],
        virtual: Mapping[str, str] | None,
    ) -> None:
        super().__init__(folder, marker, virtual)
        self._held = images.held

    def host(self, program: Program, service: Service) -> Host:
        image, root = self._held[service.name], Root.held_for(service.name)
        ask = f'server=$({program.finding}) && echo "$server" && {program.asking}'
        try:
            said = subprocess.run(
                ["/bin/sh", "-c", ask],
                env=image.env,
                preexec_fn=partial(root.enter, Account(), "/"),
                capture_output=True,
                text=True,
                timeout=PATIENCE,
                check=False,
            ).stdout
        except OSError:
            raise CannotRun(f"the image {image.name} has no /bin/sh") from None
        if not said:
            raise CannotRun(f"the image {image.name} has no {' or '.join(program.names)} on PATH")
        path, _, rest = said.partition("\n")
        version = numbers(found[1]) if (found := re.search(program.version, rest)) else ()
        return self._host(program, Binary(Path(path), version, root), {**image.env, **self._marker})

    def toxiproxy_host(self) -> Host | None:
        if not (image := self._held.get(TOXIPROXY)):
            return None
        env = {**QUIET_TOXIPROXY, **self._marker}
        return LocalHost(image.entrypoint, self.folder, env, root=Root.held_for(TOXIPROXY))
