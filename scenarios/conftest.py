import pytest

from scenarios.soak import deploy


@pytest.fixture
def site():
    """The reference's stores and provider on the real clock, for scenarios that need no fault."""
    with deploy() as deployment:
        yield deployment
