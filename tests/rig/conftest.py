import pytest

from tests.rig.fixtures import (  # noqa: F401
    backend,
    folder,
    network,
    postgres,
    redis_server,
    stores,
)


@pytest.fixture(scope="module")
def backend_name():
    return "local"
