import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from crashsweep.clock.virtual.idle import unavailable
from tests.clock.lab import PROGRAMS, Lab

PR_SET_CHILD_SUBREAPER = 36


@pytest.fixture
def folder() -> Iterator[Path]:
    """Unlike tmp_path, open to the account that runs Postgres."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def lab(folder: Path) -> Iterator[Lab]:
    if reason := unavailable():
        pytest.skip(reason)
    lab = Lab(folder)
    yield lab
    lab.close()
    # Other tests do not expect to adopt orphans.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@pytest.fixture(scope="session")
def node() -> str:
    return shutil.which("node") or pytest.skip("Node is not installed")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """Builds a C program of `programs/`, once."""
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler")
    folder = tmp_path_factory.mktemp("programs")

    def build(name: str) -> Path:
        if not (program := folder / name).exists():
            flags = ["-O1", "-D_GNU_SOURCE", "-pthread", "-lrt", "-ldl"]
            subprocess.run([compiler, PROGRAMS / f"{name}.c", "-o", program, *flags], check=True)
        return program

    return build
