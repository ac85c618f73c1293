"""Every number that can bear on a verdict. The JSON report prints them. Times are seconds."""

# --- The steps of the virtual clock. `--clock exact` uses none of these.

# A step up to this size counts as fine, and a timer later than this as late.
FINE = 1.0
# Some HTTP clients count half-second ticks, and never time out if those are merged.
DURING_CALL, LONGEST_CALL = 0.5, 600.0
# Steps as a share of the quiet time: just after news, while waiting, and once the job is over.
NEAR, GROWTH, TAIL = 0.25, 0.1, 1.0
# No step is longer than this share of the horizon.
LONGEST_STEP = 1 / 6
# A wait that is at least this share of a step long ends on time.
ON_TIME = 0.9
# While recording, no recovery is timed. A job that turns out to pause is recorded again.
RECORDING = 0.3
# A job that paused in its clean run gets this many steps over that pause, and a quarter more.
PAUSE_STEPS = 2000
# The polls that a replay gives a job which is not over: if a process that the fault hit has written
# since and lives on, and otherwise.
REPLAY_POLLS, REPLAY_POLLS_AFRESH = 1000, 60
# A client's heartbeats that are filled in after it last sent anything. A long step takes two.
SILENT_BEATS = 4
# While a consumer's group has a record pending, and for so long afterwards, each of its heartbeats
# comes within this share of its session.
SESSIONS_KEPT, WITHIN_A_SESSION = 120.0, 0.9

# --- What no timer brings: a minute of the day, or a count of polls.

# Some recovery runs on one poll in a thousand or two. This many leave it under 1 chance in 1,000.
POLLS = 14_000
# A request that came this often in that many polls is as unlikely to stay away from them by chance.
HEARD_OFTEN = 7
# Polling has ceased after this many steps in a row with no request.
SILENT_STEPS = 300
# Once a job has waited for this share of the horizon, its timers have had their turn.
LONG_WAIT = 1 / 12
# Much is due after just one day: the next turn of a daily task, an expiry, a reminder. Every run
# goes on this much longer, to no round hour, so that each sees those and what they set going.
DAILY_SLACK = 2 * 3600 + 5 * 60.0
# A job that has been still for this long gets a round of polls, and again at each multiple.
FIRST_ROUND, LATER_ROUNDS = 20.0, 4
# The most steps in one minute, for a loop that sleeps several times between two polls.
WAKINGS = 4
# Idle traffic this soon after a start may be the start-up, and no part of its routine.
STARTING = 60.0
# An idle worker jumps a horizon and this much, so many times, to show which requests timers send.
JUMP, JUMPS = 7 * 3600 + 37 * 60 + 17.0, 3
# The watch that counts polls starts this much earlier than the one that goes by the minute.
HEAD_START = 660.0
# An argument with more values than this is data, and no flag.
FLAG_VALUES = 4
# One this long is no name of a queue.
LONGEST_NAME = 200

# --- Waiting for a process.

# CPU seconds of silent computing that are waited for, beyond three times the clean run's longest.
COMPUTING = 30.0
# The pauses of a few milliseconds that a store may make for one reply, within one step.
SERVER_PAUSES = 10
# This many idle operations with no sleep between them are a tight loop.
TIGHT_LOOP = 3000
# A second worker is idle once it has asked for a job, and has been quiet for this long.
PEER_IDLE = 2.0
# How long it may take to ask, beyond the first worker's time; and its silence once it has acted.
PEER_PATIENCE = 60.0

# --- Schedules, requests and webhooks.

# The longest gap between two scheduled runs while nothing happens, and once the job is over.
RUN_GAP, RUN_GAP_WHEN_OVER = 3600.0, 6 * 3600.0
# The pause before a process that has exited is started again doubles from the one to the other.
RESTART_PAUSE, LONGEST_RESTART_PAUSE = 0.1, 300.0
# No scheduled run starts while this many of its kind have not ended.
OVERLAP = 3
# A scheduler is frozen from this long before the minute of its task until this long after the task
# was due. It wakes within that minute, since one that has missed the minute may rightly skip it.
FROZEN_BEFORE_A_MINUTE, FROZEN_PAST_A_TASK = 300.0, 2.0
# How long `web` has to answer. A client that retries does so this often, with doubling pauses.
WEB_TIMEOUT, CLIENT_ATTEMPTS, CLIENT_PAUSE = 60.0, 10, 1.0
# A webhook follows its call's reply by this much. Its pauses triple, from the first to the longest.
WEBHOOK_DELAY, REDELIVERY, LONGEST_REDELIVERY = 1.0, 10.0, 6 * 3600.0

# --- Finding the points.

# A job with more cannot be swept.
MAX_POINTS = 2000

# Tidying that follows the job's last operation this closely is still part of it.
AFTERMATH = 1.0
# A read, or a write with no id of the job, that comes later than this is not part of it.
RECENT = 60.0
# A write that a job repeats this often is a renewal, and does not make the job longer.
RENEWALS = 50
# A loop with more turns than this is swept at its first, a middle and its last.
TURNS = 3
# How often a turn may hold the operation that it begins with.
ALIKE_IN_A_TURN = 8
# How long a job's call is held, for an idle write to come while the worker has the job.
HELD_FOR_AN_IDLE_WRITE = 60.0
# The writes of a clean run after which the stores are read, to see what each changed.
WRITES_READ = 300
# Shorter text turns up by chance, so it is an id only as a whole argument.
LONG_ID = 8
# The ids kept for a job, and the values of a reply in which a number may be one.
MAX_IDS, MAX_RETURNED = 64, 32
# A number that an idle worker sends this often at one position is its own id, or a setting.
HABITUAL = 3
# Repeats of an operation after which it is only counted: with a job's id, and without.
REPEATS_OF_A_JOB, REPEATS_OF_NONE, REPEATS_WHILE_RECORDING = 500, 3, 5000

# --- Judging.

# The least time that a new job is given to run, and its multiple of the clean pick-up time.
PROBE_LIMIT, PICK_UPS = 300.0, 3
# How much later than a new job one that was handed back may run.
HAND_BACK = 2.0
# After this many kills, time-outs or failed calls of one job, no limit is in sight.
KILLS, TIMEOUTS, FAILED_CALLS = 30, 100, 1000
# A storm: this many attempts within this time.
STORM_ATTEMPTS, STORM_WINDOW = 10, 10.0
# No backoff: this many pauses that are equal, or this many that differ as jitter makes them.
EQUAL_PAUSES, EQUAL_RATIO, JITTERED_PAUSES, JITTERED_RATIO = 3, 1.1, 5, 2.2
# What a pause may be short by.
SLACK = 0.1
# A shorter value that each job stores anew may equal another by chance. A value with more
# candidates than this is held to none.
SHORTEST_FRESH, CANDIDATES = 4, 50
# After the horizon, the clock jumps this far to see whether an unfinished job is yet to run again.
OVERTIME = 15 * 86_400.0
# The rows of a table, or the entries of a key, that are read.
MAX_ROWS = 2000
# Further clean runs that must agree on a value before a trial is blamed for changing it.
CONTROLS = 5
# In those, the run begins this much later in the day; the workers start late; replies are slow.
LATER_IN_THE_DAY, LATE_START, SLOW_REPLY = 14 * 3600 + 37 * 60 + 11.0, 97.0, 1.1
# The runs in which a point that only some clean runs have is waited for.
TRIES = 16
# A shortcut is blamed for a failure once this many runs have it by turns with and without it.
RUNS = 8

# --- The real clock.

# An idle run or a repeated clean run ends after this long with nothing new.
REAL_QUIET = 4.0
# A job that is over must stay quiet this long before its trial stops.
REAL_LINGER = 2.0
# Without the idle detector, this much silence stands for sleep.
REAL_SILENCE = 0.25
# An operation sent this soon after the last reply follows it directly.
REAL_DIRECTLY = 0.1


def listed() -> dict[str, float]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}
