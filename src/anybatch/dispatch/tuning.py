"""The dispatcher's tuning constants, each with its reason. Times are seconds."""

# Engines hand ready jobs over one by one. This pause completes a batch, so that it goes as one array.
BATCH_PAUSE = 0.03
LONGEST_BATCH = 0.5
# The time between walks over all runners. It grows by this much for each hundred of them.
WALK_INTERVAL = 0.1

# Allocations for a name whose jobs have not been seen to finish: enough for short jobs, and soon widened for long ones.
FIRST_WAVE = 32
# Many new names share this many, with at least one each.
FIRST_WAVES = 64
# With the first wave, this keeps thousands of short jobs under a hundred allocations.
MOST_FOR_SHORT_JOBS = 64
# A job that runs this long is not short, and a first wave that waits this long is widened.
LONG_JOB = 8.0
# Less work than this is done before Slurm would start another allocation.
WORTH_AN_ALLOCATION = 3.0
# From this length on, each job is worth its own place in the queue.
OWN_ALLOCATION = 60.0
# Each job that outlasts the short ones before it may stand for this many more.
OVERDUE_FACTOR = 4
# One or two short runs say little about the next.
RUNS_TO_TRUST = 3
# For an allocation whose limit is unknown. Few sites give less.
ASSUMED_TIME_LIMIT = 3600

# Jobs shorter than this end faster than files travel, so a runner is offered this much work in advance.
WORK_AHEAD = 0.2
MOST_OFFERS_AHEAD = 32
# A runner that has not taken its offer by then loses it to an idle one.
SLOW_TO_TAKE = 0.5
# An engine's import from a busy file server can take minutes, but not this long.
NO_ANSWER = 600
# A runner gives a job 20 s to clean up. After this, the scheduler ends it.
STOP_PATIENCE = 30
# An idle runner is billed, and an engine answers a job's end with the next job within these bounds.
SHORTEST_IDLE, LONGEST_IDLE = 0.5, 1.5
# While other allocations wait, perhaps for its cores.
IDLE_WHILE_QUEUED = 0.3
# The time between unasked reads of runners' reports: short after news, and long enough to spare a file server.
SHORTEST_VISIT, LONGEST_VISIT = 0.05, 20

# Jobs that become ready meanwhile go together, which spares the scheduler.
BETWEEN_SUBMISSIONS = 1.0
BETWEEN_CANCELS = 5.0
# A pending allocation with no job may get one again, so it is kept this long.
SURPLUS_PATIENCE = 2.0
# A pool that stays empty is dropped, so that a long run's walk stays short.
EMPTY_POOL = 600
# A refused write is tried again several times a second, so after this the disk has room.
FULL_DISK = 2.0
# A submission that timed out can still be carried out after a search has found nothing.
SECOND_SEARCH = 120.0
# The pauses after a call that failed, and after a refusal for too many jobs. Each doubles up to the last.
OUTAGE_PAUSE, LIMIT_PAUSE, LONGEST_PAUSE = 2.0, 5.0, 120.0

# A mistake in a request should show soon after the start.
FIRST_QUERY = 10.0
# Queries that something unexplained brings forward: this many in a burst, and then one in each period.
PROMPT_QUERIES, PROMPT_PERIOD = 10, 10.0
# A runner that the scheduler has given up is dead after four missed reports, or at once if the node saw it die.
SILENCE, SEEN_DEAD = 60.0, 1.0
# Sites answer status queries from caches, which may not know a new job for this long.
STALE = 30.0
# The longest wait for the scheduler's reason for a failure. A node's epilog can delay that.
REASON_PATIENCE = 90.0
REMINDER = 1800.0

# Free reruns of a job that the cluster loses. After that, the job itself is the likely cause.
MOST_LOSSES = 3
# Rounds of allocations that end without a job. Where jobs have run before, a node is likelier at fault than the set-up.
MOST_FAILED_STARTS, MOST_FAILED_RESTARTS = 4, 8
# One failure on a node may be chance.
FAILURES_TO_AVOID_NODE = 2
# Allocations that keep off avoided nodes and wait this long may have no other node to run on.
FORGIVE_NODES = 300.0
# Refusals in unknown words, between which the scheduler answered a query. After these, the refusal is meant.
MOST_UNEXPLAINED = 4
# Schedulers enforce a time limit no more exactly than this.
LATE = 15
# Toil's worker needs this long to save its log before a time limit.
WARNING = 30
# What a warm start can hold of a job's memory, for how long, and the limits beside which its remains still count.
WARM_MEMORY, WARM_TIME, SMALL_MEMORY = 64 * 2**20, 60, 2 * 2**30
