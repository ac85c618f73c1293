"""What a trial may do to save time. A result names those that it used."""

SHARED = "shared-result"
WARM = "warm-start"
ONE_PROBE = "one-probe"
FEWER_POLLS = "fewer-polls"
LATE = "late-timers"
FOLDED = "folded-repeats"
TIGHT_LOOP = "tight-loop"
STOPPED_EARLY = "stopped-early"

COULD_HIDE = {
    SHARED: "a fault that differs from its neighbour in something that no server sees",
    WARM: "a failure that depends on the job's id, on a file that `enqueue` writes, or on what a "
    "library saw or did before the imports ended",
    ONE_PROBE: "a worker that stalls after the fault, and has recovered by the horizon",
    FEWER_POLLS: "a repeat by the minute or by the count, of which an idle worker gave no sign",
    LATE: "a failure that needs a short timer or a heartbeat to come on time",
    FOLDED: "later repeats of an operation, from a check of your own",
    TIGHT_LOOP: "a failure that depends on how often a loop with no sleep runs",
    STOPPED_EARLY: "a repeat that comes after the job looked over",
}
