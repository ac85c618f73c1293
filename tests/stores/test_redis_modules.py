"""A real Redis, laid out as in the official image."""

import subprocess
from contextlib import closing

import pytest

from crashsweep.hosting import binaries
from crashsweep.hosting.choose import open_backend
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES
from tests.servers import client, started

MODULE = """
int RedisModule_OnLoad(void **context) {
    void (*name)(void *, const char *, int, int);
    ((int (*)(const char *, void *))context[0])("RedisModule_SetModuleAttribs", &name);
    name(context, "bundled", 1, 1);
    return 0;
}
"""


@pytest.mark.parametrize("named", [False, True])
def test_a_module_that_comes_with_the_server_is_loaded_once(folder, monkeypatch, named):
    real = binaries.provide(STORES["redis"].program, Service("redis"), print).path
    module = folder / "lib/redis/modules/bundled.so"
    for made in (module.parent, folder / "bin"):
        made.mkdir(parents=True)
    (folder / "bin/redis-server").symlink_to(real)
    build = ["cc", "-shared", "-fPIC", "-xc", "-o", module, "-"]
    subprocess.run(build, input=MODULE, text=True, check=True)
    monkeypatch.setenv("PATH", str(folder / "bin"))
    service = Service("redis", settings={"loadmodule": str(module)} if named else {})
    with closing(open_backend("local", folder)) as backend:
        assert "bundled" in str(client(started(backend, service)).module_list())
