import pytest

from tests.servers import (  # noqa: F401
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
