"""Runs a sweep's trials, each in a thread, and no more at once than there are lanes."""

import queue
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

from crashsweep.analysis.checks.judge import Check
from crashsweep.model.result import TrialResult
from crashsweep.sweep.plans import EquivalentTrials, at_a_call
from crashsweep.sweep.results import Performed
from crashsweep.sweep.runner import TrialRunner
from crashsweep.sweep.session import Session

# A group with its results, or a failure whose evidence is in.
News = tuple[EquivalentTrials, list[TrialResult]] | TrialResult


class Dispatch:
    def __init__(
        self,
        session: Session,
        checks: Sequence[Check],
        so_far: dict[str, TrialResult],
        witnessed: dict[str, Performed],
    ) -> None:
        """Each trial that has failed, if only in its first run, is kept in `so_far`."""
        self._session, self._so_far = session, so_far
        self._runner = TrialRunner(session, checks, self._aside, self._failed, witnessed)
        self._turns = threading.Semaphore(session.lanes.count)
        self._news: queue.SimpleQueue[News | BaseException] = queue.SimpleQueue()
        # A single lane is not given to a long watch before the likeliest trials have had it.
        self._may_watch = threading.Event()

    def results(
        self, order: Sequence[EquivalentTrials], deadline: float | None
    ) -> Generator[News, None, None]:
        """It ends at the deadline. Trials that are under way then end with their next run."""
        self._session.threads.submit(self._feed, order)
        try:
            left = len(order)
            while left:
                news = self._news.get(timeout=deadline and max(0, deadline - time.monotonic()))
                if isinstance(news, BaseException):
                    raise news
                left -= isinstance(news, tuple)
                yield news
        except queue.Empty:
            pass
        finally:
            self._runner.stop()
            self._may_watch.set()

    def _feed(self, order: Sequence[EquivalentTrials]) -> None:
        for group in order:
            self._turns.acquire()
            if self._runner.stopped:
                self._turns.release()
                break
            if self._session.lanes.count > 1 or not at_a_call(group):
                self._may_watch.set()
            self._session.threads.submit(self._perform, group)
        self._may_watch.set()

    def _perform(self, group: EquivalentTrials) -> None:
        try:
            self._news.put((group, self._runner.perform_all(group)))
        except BaseException as error:
            if not self._runner.stopped:
                self._news.put(error)
        finally:
            self._turns.release()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        self._turns.release()
        try:
            self._may_watch.wait()
            yield
        finally:
            self._turns.acquire()

    def _failed(self, result: TrialResult, confirmed: bool) -> None:
        self._so_far[result.id] = result
        if confirmed and result.verdict == "fail":
            if self._session.options.exitfirst:
                self._runner.stop()
            self._news.put(result)
