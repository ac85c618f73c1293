"""Builds a wheel from a copy of the source, and asks it whether it has the virtual clock."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = "from setuptools import build_meta; build_meta.build_wheel('dist')"
ASK = "from crashsweep.clock.virtual.idle import unavailable; print(unavailable())"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the virtual clock needs Linux")


def why_unavailable(folder: Path, **env: str) -> str:
    pytest.importorskip("setuptools", "77")
    source, site = folder / "source", folder / "site"
    built = shutil.ignore_patterns("*.so", "__pycache__", "*.egg-info")
    for name in ("harness", "reference_worker"):
        shutil.copytree(ROOT / name, source / name, ignore=built)
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in"):
        shutil.copy(ROOT / name, source)
    (source / "README.md").touch()
    subprocess.run([sys.executable, "-c", BUILD], cwd=source, env=os.environ | env, check=True)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # Without `site`, the checkout's own libraries are out of reach.
    return subprocess.check_output([sys.executable, "-Sc", ASK], cwd=site, text=True).strip()


def test_without_a_compiler_the_package_installs_and_says_what_it_lacks(tmp_path: Path) -> None:
    assert "needs a C compiler" in why_unavailable(tmp_path, CC="/bin/false")


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_with_a_compiler_both_libraries_are_built_without_a_warning(tmp_path: Path) -> None:
    assert why_unavailable(tmp_path, CFLAGS="-O0 -Wall -Werror") == "None"
