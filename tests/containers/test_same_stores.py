"""All that is asked of local servers is asked of containers."""

from tests.stores.test_postgres import *  # noqa: F403
from tests.stores.test_postgres_files import *  # noqa: F403
from tests.stores.test_redis import *  # noqa: F403
