"""The `crashsweep` command."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from crashsweep.cli.arguments import parser
from crashsweep.model.errors import CrashsweepError

INTERRUPTED = 3
# Seconds that an interrupted run has to report and clean up, before a signal can cut that short.
GRACE = 10.0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if sys.platform == "win32":
        print("crashsweep needs signals and Unix processes. On Windows, use WSL.", file=sys.stderr)
        return 3
    _interrupt_on_signals()
    module, _, function = arguments.command.partition(":")
    try:
        status: int = getattr(import_module(f"crashsweep.cli.{module}"), function)(arguments)
        sys.stdout.flush()
        return status
    except CrashsweepError as error:
        from crashsweep.cli.output import complain

        complain(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        print("crashsweep: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED


def _interrupt_on_signals() -> None:
    """Signals often come in pairs: `timeout` signals the command, and then its group.

    A second KeyboardInterrupt would land in the `finally` clauses that the first is running, and
    those of `threading` then release a lock that they have not taken back.
    """
    deaf_until = 0.0

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal deaf_until
        if (now := time.monotonic()) >= deaf_until:
            deaf_until = now + GRACE
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a sweep outlives its terminal.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
