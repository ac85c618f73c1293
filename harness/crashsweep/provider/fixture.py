"""The `provider` fixture. Importing this module costs a pytest run next to nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from crashsweep.provider.inprocess import InProcessProvider


@pytest.fixture
def provider() -> Iterator["InProcessProvider"]:
    """A fake provider that answers this test's httpx and httpx2, and refuses other ways out."""
    from crashsweep.provider.inprocess import InProcessProvider

    with InProcessProvider() as mounted:
        yield mounted
