"""The errors that reach a user. Each message names the cause and the way out."""


class CrashsweepError(Exception):
    """The base of every error that is shown without a traceback."""

    exit_status = 3


class UsageError(CrashsweepError):
    """A bad flag, argument, target file or report file."""

    exit_status = 2


class CannotRun(CrashsweepError):
    """A command of the target does not work, or the machine lacks something."""


class RigFailure(CrashsweepError):
    """A server, Toxiproxy or the relay failed by itself. The worker is never blamed for it."""


class OwnBug(RigFailure):
    """crashsweep's own code raised. A second try could only hide that."""
