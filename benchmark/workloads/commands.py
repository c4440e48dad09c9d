"""Each line of commands.txt as one job, through the dispatcher with no engine."""

import os
import queue
import sys
from pathlib import Path

from anybatch.config import load_profile
from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.model.layers import Layer
from anybatch.model.request import Request
from anybatch.planning import Planner
from anybatch.schedulers.registry import open_scheduler

commands = Path("commands.txt").read_text().splitlines()
problems = queue.SimpleQueue()
profile = load_profile({}, os.environ, Path.cwd())
planner = Planner(profile, open_scheduler(profile.settings, os.environ), print)
plan = planner.plan("command", [Layer("the benchmark", Request(mem_per_node=500 << 20, walltime=300))])
session = Session(
    SessionOptions("benchmark", "commands", ".anybatch", lambda _, text: print(text), problems.put), planner
)
for number, line in enumerate(commands):
    command = Command(["/bin/sh", "-c", line])
    session.submit(JobSpec("command", str(number), plan, command, lambda _, failure: problems.put(failure)))
for _ in commands:
    if problem := problems.get():
        sys.exit(str(problem))
session.close()
