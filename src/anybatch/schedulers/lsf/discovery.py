"""Which LSF this is and how it reads a request: what is discovered, assumed, or overridden by the `site` setting."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anybatch.model.site import Finding
from anybatch.schedulers.commands import Commands, Reply
from anybatch.schedulers.lsf.units import UNITS
from anybatch.schedulers.overrides import COUNT, OVERRIDDEN, finding, one_of

_IBM = re.compile(r"^\W*((?:IBM )?(?:Spectrum |Platform )?LSF)\b *([^\d\n]*?) *(\d+(?:\.\d+)*(?: Update \d+)?)", re.M)
_FORK = re.compile(r"^\W*(openlava|volclava)\b[^\d\n]*(\d+(?:\.\d+)*)", re.M | re.I)


@dataclass(frozen=True)
class Product:
    name: str = "LSF"
    edition: str | None = None
    version: str | None = None

    @property
    def is_fork(self) -> bool:
        """A fork descends from an LSF far older than 9.1, and numbers its versions afresh."""
        return "LSF" not in self.name

    @property
    def is_volclava(self) -> bool:
        return self.name == "volclava"

    def since(self, *level: int) -> bool:
        """Whether this is known to be IBM's LSF, at that level or later."""
        if self.is_fork or not self.version:
            return False
        return tuple(map(int, re.findall(r"\d+", self.version))) >= level

    def before(self, *level: int) -> bool:
        """Whether this is known to lack what IBM's LSF gained at that level."""
        return self.is_fork or (self.version is not None and not self.since(*level))

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.edition, self.version or "of unknown version")))


def read_product(banner: str) -> Product | None:
    """None for anything else, such as the `lsid` that Slurm ships."""
    if ibm := _IBM.search(banner):
        return Product(ibm[1], ibm[2] or None, ibm[3])
    if fork := _FORK.search(banner):
        return Product(fork[1].lower(), None, fork[2])
    return None


PATIENCE = 20
PATIENCE_AFTER_SILENCE = 3

_ASSIGNMENT = re.compile(r"""^[ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^#\n]*))""", re.M)


def read_parameters(text: str) -> dict[str, str]:
    """The `KEY=value` lines of a file, or of `bparams` or `showconf`. The last assignment of a key counts."""
    return {key.upper(): "".join(spellings).strip() for key, *spellings in _ASSIGNMENT.findall(text)}


@dataclass(frozen=True)
class Source:
    name: str
    values: Mapping[str, str]


class Inquiry:
    """Runs the commands of one discovery. Once one has hung, the rest get little time."""

    def __init__(self, commands: Commands) -> None:
        self.environment = commands.environment
        self._commands = commands
        self._patience = PATIENCE

    def run(self, *argv: str) -> Reply:
        reply = self._commands.run(argv, env={"LSB_NTRIES": "2"}, timeout=self._patience)
        if reply.code is None:
            self._patience = PATIENCE_AFTER_SILENCE
        return reply

    def output(self, *argv: str) -> str:
        """Empty if the command is missing, forbidden, or cut short."""
        reply = self.run(*argv)
        return reply.stdout if reply.code == 0 else ""


@dataclass(frozen=True)
class Parameters:
    """The sources for one configuration file's settings, the most trusted first."""

    sources: tuple[Source, ...]
    complete: str | None
    """The first source that would have shown any key that is set."""

    def find(self, *keys: str) -> tuple[list[str], str | None]:
        """The keys' values in the first source that has any of them, and who says so. None if nobody can."""
        for source in self.sources:
            if any(source.values.get(key) for key in keys):
                return [source.values.get(key, "") for key in keys], source.name
        return [""] * len(keys), self.complete


def read_configuration(inquiry: Inquiry, cluster: str | None) -> tuple[Parameters, Parameters]:
    """The settings of lsf.conf, and those of lsb.params. What the daemons say beats the files."""
    every_parameter = _ask(inquiry, "bparams", "-a")
    bparams = every_parameter or _ask(inquiry, "bparams", "-l")
    daemons = _ask(inquiry, "lsadmin", "showconf", "lim") + _ask(inquiry, "badmin", "showconf", "mbd")

    environment = inquiry.environment
    directories = [*filter(None, [environment.get("LSF_CONFDIR")]), environment.get("LSF_ENVDIR") or "/etc"]
    conf_files = _read(Path(directory, "lsf.conf") for directory in directories)
    conf = _parameters(bparams + daemons + conf_files, complete=daemons + conf_files)

    (live, batch, base), _ = _parameters(conf_files + daemons, []).find(
        "LSF_LIVE_CONFDIR", "LSB_CONFDIR", "LSF_CONFDIR"
    )
    batch = environment.get("LSB_CONFDIR") or batch
    places = []
    if cluster:
        roots = [live and Path(live, "lsbatch"), batch, *(top and Path(top, "lsbatch") for top in (base, *directories))]
        places = [Path(root, cluster, "configdir") for root in roots if root]
    if batch:
        places.append(Path(batch))  # The forks keep every file in one directory.
    params_file = _read(place / "lsb.params" for place in places)[:1]
    return conf, _parameters(bparams + daemons + params_file, complete=every_parameter + params_file)


def _parameters(sources: list[Source], complete: list[Source]) -> Parameters:
    return Parameters(tuple(sources), complete[0].name if complete else None)


def _ask(inquiry: Inquiry, *argv: str) -> list[Source]:
    values = read_parameters(inquiry.output(*argv))
    return [Source(" ".join(argv), values)] if values else []


def _read(paths: Iterable[Path]) -> list[Source]:
    sources = []
    for path in dict.fromkeys(paths):
        with suppress(OSError):
            sources.append(Source(str(path), read_parameters(path.read_text(errors="replace"))))
    return sources


SITE_KEYS = {
    "version": (r"((open|volc)lava )?\d+(\.\d+)*", "a version such as 10.1.0.14 or 'volclava 2.2'"),
    "unit": one_of(*UNITS, "unset"),
    "unit_suffix": one_of("yes", "no"),
    "tmp_unit": one_of(*UNITS),
    "memory_reservation": one_of("node", "slot"),
    "reservation_suffix": one_of("yes", "no"),
    "memory_limit": one_of("node", "job", "slot", "cgroup"),
    "gpus": (r"-gpu|[a-z_]\w*", "-gpu, none, or the name of the resource that counts GPUs"),
    "status_format": one_of("json", "delimited", "table"),
    "array_limit": COUNT,
    "queue_limits": one_of("yes", "no"),
    "host_sizes": one_of("yes", "no"),
}


@dataclass(frozen=True)
class Conventions:
    product: Product
    limit_unit: str
    """Of a bare number after `-M`. http://www.ccs.miami.edu/hpc/lsf/9.1.1/lsf_command_ref/bsub.1.html"""
    requirement_unit: str
    """Of a bare `mem` in `select` and `rusage`."""
    unit_suffix: bool
    tmp_unit: str
    reserves_per_slot: bool
    reservation_suffix: bool
    memory_limit: str
    gpus: str
    status_format: str
    array_limit: int
    queue_limits: bool
    host_sizes: bool
    findings: tuple[Finding, ...]


class _Findings(list[Finding]):
    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._overrides = {
            key: value if key == "gpus" else value.upper() if value.upper() in UNITS else value.lower()
            for key, value in overrides.items()
        }

    def settle(self, key: str, value: str, source: str | None) -> str:
        """Note a finding, and return its value: the user's, if they gave one."""
        self.append(finding(self._overrides, key, value, source))
        return self[-1].value

    def settle_switch(self, key: str, value: bool, source: str | None) -> bool:
        return self.settle(key, "yes" if value else "no", source) == "yes"


def discover_conventions(inquiry: Inquiry, overrides: Mapping[str, str]) -> Conventions:
    findings = _Findings(overrides)
    # The banner comes before `lsid` turns to the master, so it counts even when the command then fails.
    banner = inquiry.run("lsid").text
    cluster = re.search(r"My cluster name is (\S+)", banner)
    conf, params = read_configuration(inquiry, cluster[1] if cluster else None)

    product = read_product(banner) or Product()
    by_version = "lsid" if product.version else None
    version = findings.settle("version", str(product), by_version)
    if "version" in overrides:
        product, by_version = read_product(version) or Product(version=version), OVERRIDDEN

    (written_unit,), source = conf.find("LSF_UNIT_FOR_LIMITS")
    unit = f"{written_unit[:1].upper()}B"
    # volclava has no unit below MB, whatever lsf.conf says, and always applies the unit to tmp as well.
    if product.is_volclava and (unit == "KB" or unit not in UNITS):
        unit = "MB"
    unit = findings.settle("unit", unit if unit in UNITS else "unset", source)
    requirement_unit = "MB" if unit == "unset" else unit
    unit_suffix = findings.settle_switch("unit_suffix", product.since(10, 1, 0, 6), by_version)
    (tmp_follows,), source = conf.find("LSF_ENABLE_TMP_UNIT")
    tmp_unit = requirement_unit if _is_on(tmp_follows) or product.is_volclava else "MB"
    tmp_unit = findings.settle("tmp_unit", tmp_unit, source)

    per_slot, source = params.find("RESOURCE_RESERVE_PER_TASK", "RESOURCE_RESERVE_PER_SLOT")
    reservation = findings.settle("memory_reservation", "slot" if any(map(_is_on, per_slot)) else "node", source)
    (array_size,), source = params.find("MAX_JOB_ARRAY_SIZE")
    array_limit = findings.settle("array_limit", array_size if array_size.isdecimal() else "1000", source)
    (cloud_hosts,), cloud_source = conf.find("LSB_RC_EXTERNAL_HOST_FLAG")

    return Conventions(
        product=product,
        limit_unit="KB" if unit == "unset" else unit,
        requirement_unit=requirement_unit,
        unit_suffix=unit_suffix,
        tmp_unit=tmp_unit,
        reserves_per_slot=reservation == "slot",
        reservation_suffix=findings.settle_switch("reservation_suffix", False, "the default"),
        memory_limit=findings.settle("memory_limit", *_memory_limit(conf)),
        gpus=findings.settle("gpus", "none" if product.before(10, 1) else "-gpu", by_version),
        status_format=findings.settle("status_format", _status_format(product), by_version),
        array_limit=max(1, int(array_limit)),
        queue_limits=findings.settle_switch("queue_limits", True, "the default"),
        # Where LSF rents hosts on demand, those present now say nothing about what a job can get.
        host_sizes=findings.settle_switch("host_sizes", not cloud_hosts, cloud_source or "the default"),
        findings=tuple(findings),
    )


def _is_on(value: str) -> bool:
    return value[:1].upper() == "Y"


def _memory_limit(conf: Parameters) -> tuple[str, str | None]:
    (enforced,), source = conf.find("LSB_RESOURCE_ENFORCE")
    if "memory" in enforced.lower():
        return "cgroup", source
    switches, source = conf.find("LSB_JOB_MEMLIMIT", "LSB_MEMLIMIT_ENFORCE")
    # In doubt, the job's total: too high a limit kills nothing.
    return "job" if source is None or any(map(_is_on, switches)) else "node", source


def _status_format(product: Product) -> str:
    if product.since(10, 1, 0, 2):
        return "json"
    return "table" if product.before(9, 1) else "delimited"
