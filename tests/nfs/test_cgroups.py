"""Memory as a real kernel accounts for it."""

import json

from tests.support.needs import PROJECT

DRIVER = """
import json, os, sys
from pathlib import Path
from tests.runner.session import leading

with leading(Path.cwd(), os.environ) as leader:
    for script in json.load(open("scripts")):
        outcome = leader.run(script, mem="300MiB").outcome
        print(json.dumps([outcome.cause, outcome.ended.exit_code, outcome.ended.peak_memory >> 20]))
"""
HOLD = "python -S -c 'import os, time; x = b\"x\" * ({} << 20); {}; time.sleep(4)'"


def run(guest, *scripts):
    guest.write("scripts", json.dumps(scripts))
    guest.write("driver.py", DRIVER)
    return [json.loads(line) for line in guest.run(f"PYTHONPATH={PROJECT} python driver.py").splitlines()]


def test_a_process_that_the_kernel_kills_fails_a_job_that_exits_zero(guest):
    hog = HOLD.format(600, "pass")
    child, step, small_step, plain = run(
        guest, f"{hog}; true", f"srun {hog}; true", 'srun --mem=100 bash -c "sleep 3; tail /dev/zero"; true', "exit 3"
    )
    assert child[:2] == step[:2] == small_step[:2] == ["out of memory", 0]
    assert plain[:2] == ["exit code", 3]


def test_the_peak_counts_shared_pages_once_and_steps_too_and_no_earlier_job(guest):
    forks = HOLD.format(150, "os.fork(); os.fork(); os.fork()")
    writes = "dd if=/dev/zero of=big bs=1M count=100; sleep 2"
    forking, step, small = run(guest, forks, f"srun {HOLD.format(150, 'pass')}", writes)
    assert forking[0] == step[0] == small[0] == "success"
    assert 150 <= forking[2] < 200
    assert 150 <= step[2] < 200
    assert small[2] < 40


WARM_DRIVER = """
import os
from pathlib import Path
from anybatch.dispatch.jobs import Command
from tests.runner.session import leading

with leading(Path.cwd(), {**os.environ, "BALLAST": str(60 << 20)}) as leader:
    result = leader.run(Command(["tight.py"], "toy_engine"), mem="400MiB")
    print(result.outcome.cause, result.text.split(), sum("runs again" in text for text in leader.said))
"""


def test_a_job_that_fits_only_without_the_warm_start_runs_again_cold(guest):
    guest.write("tight.py", 'print("warm" if warm else "cold", flush=True)\nheld = b"x" * (344 << 20)\n')
    guest.write("driver.py", WARM_DRIVER)
    said = guest.run(f"PYTHONPATH={PROJECT}:{PROJECT}/tests/runner/modules python driver.py")
    assert said.split("\n")[0] == "success ['warm', 'cold'] 1"
