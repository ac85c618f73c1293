"""Prints the figures of docs/results.md. Name some of them to print only those."""

import os
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crashsweep import read_history
from crashsweep.config.load import load_target
from crashsweep.config.options import Options
from crashsweep.faults.kinds import DEFAULT_FAULTS
from crashsweep.hosting.choose import open_backend
from crashsweep.hosting.workspace import Workspace
from crashsweep.model.errors import CannotRun
from crashsweep.model.history import Idle, Operation
from crashsweep.model.result import Progress, Report
from crashsweep.model.target import Service
from crashsweep.report import jsonfile
from crashsweep.stores.registry import STORES, server_on
from crashsweep.sweep.run import Sweep
from crashsweep.sweep.session import open_session
from scenarios.examples.packages import Unavailable, install, prepare
from tests import targets
from tests.bench.measure import RELEASE, ROOT, crashsweep, release, share_servers, timed
from tests.oracle.design import Design
from tests.oracle.sweeps import write_target
from tests.processes import lane_megabytes

PEER = ROOT / "scenarios" / "peer"
BALLAST = {
    "none": "",
    "500 more tables": """do $$ begin for n in 1..500 loop
        execute format('create table t%s (id serial primary key, note text)', n);
        execute format('insert into t%s default values', n);
    end loop; end $$""",
    "a table of 200 MB": """create table big as
        select n, repeat(md5(n::text), 5) as note from generate_series(1, 1000000) n""",
}


def row(measure: str, values: str, figure: str) -> None:
    print(f"| {measure} | {values} | {figure} |", flush=True)


def ratio(measure: str, ours: float, other: float, unit: str = " s") -> None:
    values = (f"{value:,.0f}" if value >= 100 else f"{value:.2g}" for value in (ours, other))
    row(measure, " / ".join(value + unit for value in values), f"{ours / other:.2g}")


def median_trial(report: Report) -> float:
    """Of the trials that ran, and that killed a worker."""
    ran = [t for t in report.trials if not t.same_as and t.faults[0].process == "worker"]
    return statistics.median(trial.real_s for trial in ran)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def rq() -> None:
    (folder, env), words = prepare("rq-retry"), ["run", "crashsweep.toml"]
    ours, theirs = (crashsweep(each, words, folder, env) for each in (ROOT, release()))
    ratio(f"The default sweep of `rq-retry`, CPU time, over {RELEASE}", ours.cpu, theirs.cpu)
    ratio("The same, real time", ours.real, theirs.real)
    whole = "crashsweep replay '"
    ratio("The same, until a finding is printed whole", ours.until(whole), theirs.until(whole))


def recovery() -> None:
    (folder, env), words = prepare("rq-retry"), ["run", "hardened.crashsweep.toml"]
    others = ",".join(f for f in DEFAULT_FAULTS if f not in ("recovery", "store-error"))
    every, fewer = (crashsweep(ROOT, w, folder, env) for w in (words, [*words, "--fault", others]))
    assert every.until(", recovery at") and fewer.until("PASS"), every.lines
    measure = "A default sweep over one without `recovery` and `store-error`, CPU time"
    ratio(measure, every.cpu, fewer.cpu)


def sidekiq() -> None:
    try:
        folder, env = prepare("sidekiq")
    except Unavailable as reason:
        row("A trial of Sidekiq", "", str(reason))
        return

    def operations(checkout: Path, when: str, verdict: str) -> int:
        with scratch() as output:
            words = ["replay", f"kill {when} postgres UPDATE orders", "naive.crashsweep.toml"]
            words += ["--output", str(output), "--json", str(output / "report.json")]
            crashsweep(checkout, words, folder, env)
            trial = jsonfile.read(output / "report.json").trials[0]
            assert (trial.verdict, bool(trial.saved)) == (verdict, True), trial
            history = read_history(folder / str(trial.saved) / "history.jsonl")
        return len(list(history.each(Operation))) + sum(idle.count for idle in history.each(Idle))

    # No load changes a count.
    with ThreadPoolExecutor() as threads:
        runs = (ROOT, "after", "pass"), (release(), "after", "pass"), (ROOT, "before", "fail")
        done, before, stuck = threads.map(lambda run: operations(*run), runs)
    ratio(f"Operations of a Sidekiq trial whose job completes, over {RELEASE}", done, before, "")
    ratio("Those of one whose job stays stuck, over that", stuck, done, "")


def poller() -> None:
    words = ["run", "--fault", "kill", "--point", "provider *"]
    with scratch() as folder:
        targets.write(folder, env={"POLL": "1"})
        ours, theirs = (crashsweep(each, words, folder) for each in (ROOT, release()))
    assert ours.until("2 passed") and theirs.until("2 passed")
    ratio(f"Two trials of a polling worker, CPU time, over {RELEASE}", ours.cpu, theirs.cpu)


def chaos() -> None:
    # A variable of its own keeps each from what an earlier command has cached.
    env = os.environ | {"BENCH": uuid.uuid4().hex}
    ours, theirs = (timed(["make", "chaos"], each, env) for each in (ROOT, release()))
    assert not any("make: ***" in line for _, line in (*ours.lines, *theirs.lines)), ours.lines
    ratio(f"`make chaos` after set-up, CPU time, over {RELEASE}", ours.cpu, theirs.cpu)


@contextmanager
def servers() -> Iterator[Mapping[str, str]]:
    with closing(Workspace()) as workspace:
        backend = open_backend("local", workspace.folder, marker=workspace.marker)
        with closing(backend):
            urls = {}
            for name, variable in (("postgres", "DATABASE_URL"), ("redis", "REDIS_URL")):
                server = server_on(backend, Service(name))
                server.start(None)
                urls[variable] = STORES[name].url(server.host.address[1])
            yield urls


def peer() -> None:
    binaries = install(PEER / "requirements.txt") / "bin"
    env = {**os.environ, "PATH": f"{binaries}{os.pathsep}{os.environ['PATH']}"}
    ours = crashsweep(ROOT, ["run", "--fault", "kill,disconnect"], PEER, env)
    with servers() as urls:
        theirs = timed([binaries / "pytest", "-k", "TestNoKey"], PEER, {**env, **urls})
    assert ours.until("duplicate-effect") and theirs.until("2 failed")
    ratio("A `kill` and `disconnect` sweep over pytest-obligation's suite", ours.real, theirs.real)


def lanes() -> None:
    with scratch() as folder:
        targets.write_shop(folder)
        two, one = (crashsweep(ROOT, ["run", "-n", count], folder) for count in "21")
    assert two.until("PASS") and one.until("PASS")
    ratio("A default sweep in two lanes over one", two.real, one.real)


def size() -> None:
    medians = []
    for ballast in BALLAST.values():
        with scratch() as folder:
            shop = ["import sys; sys.path.insert(0, sys.argv[1]); import shop"]
            shop += ["shop.connect().execute(shop.SCHEMA + sys.argv[2])"]
            setup = [sys.executable, "-c", "; ".join(shop), str(targets.APPS), ballast]
            keys = {"worker": targets.SHOP, "enqueue": [*targets.SHOP, "{job}"], "setup": setup}
            path = targets.write(folder, services=["postgres"], **keys)
            medians.append(median_trial(targets.sweep(path, "kill")))
    for name, median in list(zip(BALLAST, medians, strict=True))[1:]:
        ratio(f"A trial with {name} over one with three small tables", median, medians[0])


def stores() -> None:
    """The oracle's worker is the same on each, and starts in a few milliseconds."""
    medians = {}
    for store in ("postgres", "kafka", "mongodb"):
        with scratch() as folder:
            path = write_target(Design(store, key="job"), folder)
            medians[store] = median_trial(targets.sweep(path, "kill"))
    for store, title in (("kafka", "Kafka"), ("mongodb", "MongoDB")):
        ratio(
            f"A `kill` trial on {title} over one on Postgres", medians[store], medians["postgres"]
        )


def memory() -> None:
    with scratch() as folder:
        path = targets.write(folder, env={"WRITES": "200", "POLL": "1"})
        with targets.recorded(path, faults=("kill",)) as session:
            Sweep(session).run_share()
            row("Peak memory of a lane, for a job of 200 writes", "", f"{lane_megabytes():.0f} MB")


def poll() -> None:
    """What a long watch is made of."""
    worker, heard = [sys.executable, str(ROOT / "tests/bench/poller.py")], list[Progress]()

    def tell(progress: Progress) -> None:
        if progress.over:
            heard.append(progress)
            raise CannotRun("the idle run is all that is timed")

    with scratch() as folder, suppress(CannotRun):
        path = targets.write(folder, worker=worker, services=["postgres"], horizon="3h")
        options = Options(lanes=1, backend="local", clock="exact")
        open_session(load_target(path), options, tell=tell).__enter__()
    [idle] = heard
    with servers() as urls:
        bare = float(subprocess.check_output([*worker, str(idle.operations)], env=urls))
    ours, straight = (1000 * total / idle.operations for total in (idle.real_s, bare))
    ratio("An idle poll over the same query sent straight", ours, straight, " ms")


FIGURES = {
    f.__name__: f
    for f in (rq, recovery, sidekiq, poller, chaos, peer, lanes, size, stores, memory, poll)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(FIGURES):
        sys.exit(f"no figure is called {unknown.pop()!r}; there are {', '.join(FIGURES)}")
    share_servers()
    print("| Measure | Values | Figure |\n|---|---|---|")
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]()
