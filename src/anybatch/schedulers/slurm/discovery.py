"""Learning a Slurm site's limits, partitions and nodes."""

import grp
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from anybatch.model.site import NodeType, Queue, Site
from anybatch.schedulers.commands import Commands
from anybatch.schedulers.overrides import finding
from anybatch.schedulers.slurm.units import MIB, read_time

Fields = dict[str, str]

TIMEOUT = 20
# Slurm's default MaxArraySize is 1001, and our indices start at 1.
# https://slurm.schedmd.com/slurm.conf.html#OPT_MaxArraySize
USUAL_ARRAY_LIMIT = 1000


@dataclass(frozen=True)
class Survey:
    site: Site
    nodes: frozenset[str]
    has_accounting: bool
    """True as well when that is not known."""


def survey(commands: Commands, overrides: Mapping[str, str]) -> Survey:
    """One command, and a second only if some partition takes limits from a QOS."""
    text = commands.run(
        ["scontrol", "--all", "--oneliner"], stdin="show config\nshow partition\nshow node\nquit\n", timeout=TIMEOUT
    ).stdout
    config = dict(re.findall(r"^(\w+) += (.*?) *$", text, re.MULTILINE))
    partitions, nodes = _records(text, "PartitionName"), _records(text, "NodeName")
    policies = _policies(commands, {partition.get("QoS", "N/A") for partition in partitions} - {"N/A"})

    node_types: dict[str, dict[NodeType, None]] = defaultdict(dict)
    for node in nodes:
        for name in node.get("Partitions", "").split(","):
            node_types[name][_node_type(node)] = None
    preferred = commands.environment.get("SBATCH_PARTITION", "").partition(",")[0]
    queues = tuple(
        _queue(each, policies.get(each.get("QoS", ""), {}), tuple(node_types[each["PartitionName"]]), preferred)
        for each in partitions
    )
    limit = finding(overrides, "array_limit", *_array_limit(config))
    version = f"Slurm {config['SLURM_VERSION']}" if "SLURM_VERSION" in config else Site.version
    return Survey(
        Site(version, int(limit.value), queues, (limit,), config.get("JobSubmitPlugins", "(null)") != "(null)"),
        frozenset(node["NodeName"] for node in nodes),
        config.get("AccountingStorageType") not in ("accounting_storage/none", "(null)"),
    )


def _records(text: str, key: str) -> list[Fields]:
    """The lines that start with `key=`. Free text comes late in a line, so a field's first value is the real one."""
    # Built without readline, scontrol leaves its prompt in front of each answer's first line.
    lines = re.findall(rf"^(?:scontrol: )*({key}=.*)", text, re.MULTILINE)
    return [dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", line))) for line in lines]


def _policies(commands: Commands, names: set[str]) -> dict[str, Fields]:
    if not names:
        return {}
    argv = ["scontrol", "--oneliner", "show", "assoc_mgr", "flags=qos", f"qos={','.join(sorted(names))}"]
    records = _records(commands.run(argv, timeout=TIMEOUT).stdout, "QOS")
    return {record["QOS"].partition("(")[0]: record for record in records}


def _array_limit(config: Fields) -> tuple[int, str | None]:
    size = _number(config.get("MaxArraySize"))
    if size is None:
        return USUAL_ARRAY_LIMIT, None
    tasks = re.findall(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", ""))
    return max(1, min([size - 1, *map(int, tasks)])), "scontrol show config"


def _node_type(node: Fields) -> NodeType:
    # Such as gpu:a100:4(S:0-1),shard:8
    resources = [entry.split(":") for entry in re.sub(r"\(.*?\)", "", node.get("Gres", "")).split(",")]
    gpus = [[word for word in entry[1:] if word != "no_consume"] for entry in resources if entry[0] == "gpu"]
    memory = _number(node.get("RealMemory"))
    return NodeType(
        cpus=_number(node.get("CPUEfctv") or node.get("CPUTot")),
        # 1 MiB is what a node has when the site does not schedule memory.
        memory=(memory - (_number(node.get("MemSpecLimit")) or 0)) * MIB if memory and memory > 1 else None,
        gpus=sum(int(entry[-1]) if entry and entry[-1].isdecimal() else 1 for entry in gpus),
        gpu_models=tuple(sorted({entry[0] for entry in gpus if len(entry) > 1})),
    )


def _queue(partition: Fields, policy: Fields, node_types: tuple[NodeType, ...], preferred: str) -> Queue:
    name = partition["PartitionName"]
    per_job, per_node = (_amounts(policy.get(key, "")) for key in ("MaxTRESPJ", "MaxTRESPN"))
    minutes = _number(policy.get("MaxWallPJ"))
    cpus = _least(_number(partition.get("MaxCPUsPerNode")), per_node.get("cpu"))
    memory = _least(_number(partition.get("MaxMemPerNode")), per_node.get("mem"))
    accounts, qos = partition.get("AllowAccounts", "ALL"), partition.get("AllowQos", "ALL")
    price = re.search(r"(?i)\bcpu=(\d+(?:\.\d+)?)", partition.get("TRESBillingWeights", ""))
    capped = (
        NodeType(
            _least(node.cpus, cpus),
            _least(node.memory, memory and memory * MIB),
            _least(node.gpus, per_node.get("gres/gpu")),
            node.gpu_models,
        )
        for node in node_types
    )
    return Queue(
        name,
        default=name == preferred if preferred else partition.get("Default") == "YES",
        usable=_is_usable(partition),
        accounts=None if accounts == "ALL" else tuple(accounts.split(",")),
        priority=_number(partition.get("PriorityTier")) or 0,
        max_walltime=_least(read_time(partition.get("MaxTime", "")), minutes and minutes * 60),
        default_walltime=read_time(partition.get("DefaultTime", "")),
        max_nodes=_least(_number(partition.get("MaxNodes")), _number(partition.get("TotalNodes")), per_job.get("node")),
        max_cpus=_least(_number(partition.get("TotalCPUs")), per_job.get("cpu")),
        max_memory=per_job["mem"] * MIB if "mem" in per_job else None,
        max_gpus=per_job.get("gres/gpu"),
        node_types=tuple(dict.fromkeys(capped)),
        qos=None if qos == "ALL" else tuple(qos.split(",")),
        min_nodes=_number(partition.get("MinNodes")) or 1,
        denied_accounts=tuple(filter(None, partition.get("DenyAccounts", "").split(","))),
        preemptible=partition.get("PreemptMode", "OFF") not in ("OFF", "GANG"),
        whole_nodes=partition.get("OverSubscribe") == "EXCLUSIVE" or partition.get("ExclusiveUser") == "YES",
        cpu_price=float(price[1]) if price else 1,
    )


def _is_usable(partition: Fields) -> bool:
    """Whether we may pick it. A job can still name any partition, and then sbatch is the judge."""
    if partition.get("State", "UP") != "UP" or partition.get("ReqResv") == "YES":
        return False
    if partition.get("Hidden") == "YES" and partition.get("Default") != "YES":
        return False
    if os.getuid() == 0:
        return partition.get("DisableRootJobs") != "YES"
    groups = partition.get("AllowGroups", "ALL")
    return partition.get("RootOnly") != "YES" and (groups == "ALL" or any(map(_is_member, groups.split(","))))


def _is_member(group: str) -> bool:
    with suppress(KeyError):
        return grp.getgrnam(group).gr_gid in (os.getgid(), *os.getgroups())
    return False


def _amounts(text: str) -> dict[str, int]:
    return {name: int(amount) for name, amount in re.findall(r"([^,=]+)=(\d+)", text)}


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


def _least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
