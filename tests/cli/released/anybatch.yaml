# One profile for both engines and every scheduler. Copy it to a project, or to ~/.config/anybatch/.
account: lab
setup: export PIPELINE_SITE=example   # or: module load samtools

defaults:
  walltime: 1h

jobs:
  # The rule gather, and the CWL or WDL step of that name.
  "*gather*":
    queue: short
    walltime: 5m
    cpus: 2
    mem: 600MiB
