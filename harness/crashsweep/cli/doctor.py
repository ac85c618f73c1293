"""`crashsweep doctor`: what a sweep would run on, and how to get better. It starts nothing."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from crashsweep.cli import output
from crashsweep.clock.virtual.idle import unavailable
from crashsweep.hosting import binaries, toxiproxy
from crashsweep.hosting.docker import images
from crashsweep.hosting.docker.daemon import Engine, NoEngine, find_engine
from crashsweep.hosting.program import Program
from crashsweep.model.target import Service
from crashsweep.report.text import visible
from crashsweep.stores.registry import STORES

_OURS = "a fake that comes with crashsweep"


@dataclass(frozen=True)
class Part:
    name: str
    used: str
    advice: tuple[str, ...] = ()


def doctor(_: Namespace) -> int:
    try:
        engine = find_engine()
    except NoEngine as error:
        parts = [*_local(error), _network(None), _clock(None)]
    else:
        with closing(engine):
            parts = [*_containers(engine), _network(engine), _clock(engine)]
    for part in parts:
        output.show(f"{part.name:<9} {visible(part.used)}")
        for line in part.advice:
            output.show(f"{'':<9}   {visible(line)}")
    return 0


def _local(why: NoEngine) -> Iterator[Part]:
    better = "Start Docker or Podman on this machine to run the images that you deploy."
    yield Part("backend", "local", (f"Not containers, since {why.cause}.", better))
    for name, store in STORES.items():
        if not isinstance(store.program, Program):
            yield Part(name, _OURS)
        elif binary := binaries.find(store.program, Service(name)):
            yield Part(name, f"{'.'.join(map(str, binary.version))}, {binary.path}")
        else:
            source = "conda-forge's" if store.program.package else "it, and what it runs on,"
            where = f"A run that uses it installs {source} into {binaries.cache_folder()}."
            yield Part(name, "not installed", (where,))


def _containers(engine: Engine) -> Iterator[Part]:
    yield Part("backend", "docker")
    for name, store in STORES.items():
        if isinstance(store.program, Program):
            yield Part(name, _image(engine, images.of(store.program, Service(name))))
        else:
            yield Part(name, _OURS)


def _network(engine: Engine | None) -> Part:
    if engine and not engine.apart:
        return Part("network", f"toxiproxy, {_image(engine, images.toxiproxy_image())}")
    if path := toxiproxy.find():
        return Part("network", f"toxiproxy, {path}")
    how = "A run builds it with Go, which it takes from conda-forge if need be."
    otherwise = f"Failing that, the relay cuts links itself. {toxiproxy.HOW_TO_GET}."
    return Part("network", "toxiproxy, not installed", (how, otherwise))


def _clock(engine: Engine | None) -> Part:
    why = unavailable()
    if not why and engine and engine.apart:
        why = f"{engine.apart}; --backend local has the virtual clock"
    if not why:
        return Part("clock", "virtual")
    better = "A target with `image` runs inside the container engine, and has the virtual clock."
    cope = "Until then, shorten your worker's timers, and set `horizon` to just above them."
    return Part("clock", "real", (f"Not virtual, since {why}.", better, cope))


def _image(engine: Engine, image: str) -> str:
    return f"the image {image}" + ("" if images.present(engine, image) else ", not yet pulled")
