"""Builds the virtual clock, and packs the reference worker for `crashsweep demo`.

Where the clock cannot be built, the package still installs, with the real clock.
"""

import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

CLOCK = Path("harness/crashsweep/clock/virtual")
# The shim defines every function that it wants from librt, so the linker would drop that.
LIBRARIES = ["-Wl,--no-as-needed", "-ldl", "-lpthread", "-lrt"]


def library(name: str) -> Extension:
    """A plain shared library, for LD_PRELOAD or ctypes. It uses nothing of Python's."""
    return Extension(
        f"crashsweep.clock.virtual._{name}",
        sources=sorted(path.as_posix() for path in (CLOCK / name).glob("*.c")),
        depends=sorted(path.as_posix() for path in CLOCK.rglob("*.h")),
        define_macros=[("_GNU_SOURCE", None)],
        extra_compile_args=[
            "-std=gnu11",
            "-Wextra",
            "-O2",
            "-fvisibility=hidden",
            # Fortified headers define some of the functions that the shim replaces.
            "-U_FORTIFY_SOURCE",
            "-Werror=implicit-function-declaration",
        ],
        # Nothing is left to bind inside a signal handler, and a missing symbol fails the build.
        extra_link_args=["-Wl,-z,now", "-Wl,-z,defs", "-Wl,-Bsymbolic-functions", *LIBRARIES],
        # Gives the file one name under every version of Python.
        py_limited_api=True,
        optional=True,
    )


class BuildWithReference(build_py):
    """As data, since a top-level `reference_worker` would collide with a user's own copy."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            inside = Path(self.build_lib, "crashsweep/cli/demo-files/reference_worker")
            shutil.rmtree(inside, ignore_errors=True)
            shutil.copytree(
                "reference_worker", inside, ignore=shutil.ignore_patterns("__pycache__")
            )


setup(
    ext_modules=[library("shim"), library("watch")] if sys.platform == "linux" else [],
    cmdclass={"build_py": BuildWithReference},
)
