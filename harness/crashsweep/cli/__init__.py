"""The `crashsweep` command."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from crashsweep.cli.arguments import parser
from crashsweep.model.errors import CrashsweepError

INTERRUPTED = 3


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if sys.platform == "win32":
        print("crashsweep needs signals and Unix processes. On Windows, use WSL.", file=sys.stderr)
        return 3
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a sweep outlives its terminal.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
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
