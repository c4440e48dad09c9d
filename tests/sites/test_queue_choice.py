"""A queue is picked with care, and the scheduler has the last word."""

from dataclasses import replace

import pytest

from anybatch import RequestError
from anybatch.config import Profile
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType, Queue
from anybatch.planning import Planner
from anybatch.schedulers.base import Rejected
from tests.model.bench import HOUR, Bench, layer
from tests.slurm.scripted import row, scripted

MAIN = Queue("main", default=True, max_walltime=HOUR)


@pytest.mark.parametrize(
    ("queue", "because"),
    [
        (Queue("night", preemptible=True), "is preemptible"),
        (Queue("night", whole_nodes=True), "hands out whole nodes"),
        (Queue("night", cpu_price=10), "costs more"),
        (Queue("cpu-debug"), "is meant for tests"),
        (Queue("Interactive"), "is meant for interactive work"),
        (Queue("copyq"), "is meant for transfers"),
        (Queue("gpuv100"), "is meant for jobs with GPUs"),
        (Queue("booster", node_types=(NodeType(gpus=4),)), "is meant for jobs with GPUs"),
    ],
)
def test_a_special_queue_is_picked_only_if_it_is_allowed(queue, because):
    assert Bench(queues=[MAIN, queue, Queue("zlong")]).plan(walltime="2h").queue == "zlong"
    with pytest.raises(RequestError, match=f"{queue.name} {because}, and is picked only if the choose_from setting"):
        Bench(queues=[MAIN, queue]).plan(walltime="2h")
    assert Bench(queues=[MAIN, queue], choose_from=("main", queue.name)).plan(walltime="2h").queue == queue.name
    assert Bench(queues=[MAIN, queue]).plan(walltime="2h", queue=queue.name).queue == queue.name


def test_real_slurm_is_read_and_asked(start_slurm):
    partitions = [
        "night MaxTime=3-0 OverSubscribe=EXCLUSIVE",
        "dear MaxTime=4-0 TRESBillingWeights=CPU=10",
        "condo MaxTime=5-0",
        "wide MaxTime=6-0 MinNodes=2",
        "long MaxTime=14-0",
    ]
    conf = [f"PartitionName={line} Nodes=ALL" for line in partitions]
    slurm = start_slurm(accounting=True, conf=[*conf, "AccountingStorageEnforce=associations,qos"])
    slurm.run("sacctmgr", "--immediate", "add", "qos", "condo")
    slurm.run("scontrol", "update", "PartitionName=condo", "AllowQos=condo")
    slurm.run("scontrol", "update", "PartitionName=main", "MaxTime=60")
    scheduler = slurm.open()
    planner = Planner(Profile(), scheduler, print)
    plans = [planner.plan("a", [layer(walltime=f"{hours}h", mem=f"{hours}00MB")]) for hours in range(30, 60)]
    assert {plan.shape.queue for plan in plans} == {"long"}
    assert scheduler.commands.calls["sbatch"] == 1
    assert slurm.live_jobs() == []


def test_slurm_says_whether_it_has_a_filter_and_what_it_would_do(start_slurm):
    scheduler = start_slurm(conf=["JobSubmitPlugins=all_partitions"]).open()
    assert scheduler.site.routes
    assert scheduler.try_out(Shape(queue="short")) == "short"
    with pytest.raises(Rejected, match=r"(?i)invalid partition"):
        scheduler.try_out(Shape(queue="none"))


@pytest.mark.parametrize(
    ("routed", "settings", "named"),
    [("hidden", {}, None), ("main", {}, "day"), (None, {}, "day"), ("hidden", {"choose_from": ("day",)}, "day")],
)
def test_a_site_that_routes_a_job_well_is_left_to_it(routed, settings, named):
    bench = Bench(queues=[MAIN, Queue("day")], **settings)
    bench.scheduler.site = replace(bench.scheduler.site, routes=True)
    bench.scheduler.try_out = lambda shape: shape.queue or routed
    assert bench.plan(walltime="2h").shape.queue == named


def test_a_choice_that_the_scheduler_refuses_gives_way_to_the_next():
    def try_out(shape):
        if shape.queue == "day":
            raise Rejected("Invalid account")

    bench = Bench(queues=[MAIN, Queue("day", max_walltime=24 * HOUR), Queue("week")])
    bench.scheduler.try_out = try_out
    assert bench.plan(walltime="2h").queue == "week"


def test_a_wait_for_a_barred_qos_is_hopeless():
    reason = "Job's QOS not permitted to use this partition (fat allows condo not normal)"
    assert scripted(squeue=row(state="PENDING", reason=reason)).status({"7": "ours"})["7"].hopeless
