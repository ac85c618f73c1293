"""The names of faults and checks, as flags, target files and reports spell them."""

DEFAULT_FAULTS = (
    "kill",
    "sigterm",
    "timeout",
    "disconnect",
    "freeze",
    "race",
    "http-429",
    "http-500",
)
EVERY_FAULT = (
    *DEFAULT_FAULTS,
    "sigterm-group",
    "outage",
    "restart",
    "read-only",
    "latency",
    "http-400",
    "always-500",
    "always-kill",
    "always-timeout",
    "sigterm-timeout",
    "sigterm-outage",
)
# `all` leaves out `duplicate`: some apps mean a second enqueue as a second job.
FAULTS = (*EVERY_FAULT, "duplicate")

# What `[fault.NAME] duration` may change, with its default in seconds.
DURATIONS = {
    "timeout": 120.0,
    "outage": 30.0,
    "restart": 30.0,
    "read-only": 30.0,
    "latency": 0.2,
    "http-429": 5.0,
    "freeze": float("inf"),
}

# These hit every attempt at a call, so the job cannot succeed.
EVERY_ATTEMPT = ("always-500", "always-kill", "always-timeout")

WARNINGS = (
    "stranded-claim",
    "worker-exit",
    "retry-storm",
    "retried-permanent",
    "state-differs",
    "late-timer",
)
# What the provider did. Waiting longer cannot take it back, so one run that shows it is enough.
WITNESSED = ("duplicate-effect", "wrong-effect", "unexpected-effect")
CHECKS = (
    *WITNESSED,
    "lost-effect",
    "inconsistent-state",
    "stalled-worker",
    "slow-shutdown",
    "unbounded-retry",
    *WARNINGS,
)
