"""All that is asked of a local Toxiproxy is asked of its container."""

from tests.relay.test_toxiproxy import *  # noqa: F403
