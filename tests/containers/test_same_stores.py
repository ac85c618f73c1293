"""All that is asked of local servers is asked of containers."""

from tests.rig.test_postgres import *  # noqa: F403
from tests.rig.test_redis import *  # noqa: F403
