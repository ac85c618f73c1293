"""Under `private-engine` the images are stand-ins. Otherwise they are the official ones."""

import os
from contextlib import closing

import pytest

from crashsweep.hosting.choose import prepare
from crashsweep.hosting.docker.daemon import find_engine
from crashsweep.model.errors import CannotRun
from crashsweep.model.target import Service
from crashsweep.stores.registry import programs


@pytest.fixture(scope="session")
def engine():
    try:
        found = find_engine()
        prepare("docker", programs([Service("postgres"), Service("redis")]), print)
    except CannotRun as error:
        if "PRIVATE_ENGINE" in os.environ:
            raise
        pytest.skip(f"{error} tests/containers/private-engine starts one.")
    with closing(found):
        yield found


@pytest.fixture(scope="session")
def native(engine):
    """The engine, if it shares our network and processes."""
    if engine.apart and "PRIVATE_ENGINE" not in os.environ:
        pytest.skip(engine.apart)
    assert not engine.apart
    return engine


@pytest.fixture(scope="module")
def backend_name(engine):
    return "docker"
