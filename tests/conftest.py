"""The clusters that tests run on, and the isolation that they run in."""

import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pytest
from hypothesis import settings

from tests.nfs.guest import NEVER_EXPIRES
from tests.support.cluster import Cluster
from tests.support.isolation import isolate
from tests.support.needs import need
from tests.support.site import SiteCluster
from tests.support.slurm import SlurmCluster, why_unavailable
from tests.support.wrappers import Wrappers

STAND_INS = {
    "lsf": "tests.lsf.cluster:LsfCluster",
    "pbs": "tests.pbs.cluster:PbsCluster",
    "torque": "tests.pbs.cluster:TorqueCluster",
}
CONFORMANCE = Path(__file__).parent / "conformance"

# On a busy machine a deadline fails at random.
settings.register_profile("anybatch", derandomize=True, deadline=None, database=None)
settings.load_profile("anybatch")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--real-cluster",
        action="store_true",
        help="Run only the conformance suite, on the cluster whose commands are on PATH. "
        "The nodes must see this checkout and the --basetemp directory.",
    )
    parser.addoption(
        "--mount-options", default=NEVER_EXPIRES, help="For the NFS tests. '' gives the kernel's defaults."
    )
    parser.addoption(
        "--ordinary-user", action="store_true", help="Run the NFS workloads without root, and with Python on NFS."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "schedulers(*names): the schedulers that the cluster fixture stands for")
    # Started in the background, we inherit these as ignored, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    if not config.getoption("real_cluster"):
        isolate()
        for name in [name for name in os.environ if name.startswith("ANYBATCH_") and name != "ANYBATCH_REQUIRE_ALL"]:
            del os.environ[name]
    elif not config.option.basetemp:
        # The usual place, /tmp, is each node's own.
        parent = config.rootpath / ".anybatch"
        parent.mkdir(exist_ok=True)
        config.option.basetemp = tempfile.mkdtemp(prefix="conformance-", dir=parent)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cluster" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("schedulers")
        names = marker.args if marker else ("slurm", *STAND_INS)
        metafunc.parametrize("cluster", ["site"] if metafunc.config.getoption("real_cluster") else names, indirect=True)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("real_cluster"):
        config.hook.pytest_deselected(items=[item for item in items if CONFORMANCE not in item.path.parents])
        items[:] = [item for item in items if CONFORMANCE in item.path.parents]
        for item in items:
            item.add_marker(pytest.mark.timeout(4 * SiteCluster.patience))


def _make(kind: str, directory: Path, **options: Any) -> Cluster:
    if kind == "slurm":
        reason = why_unavailable(accounting=options.get("accounting", False))
        need(not reason, str(reason))
        return SlurmCluster(directory, **options)
    return SiteCluster(directory) if kind == "site" else resolve_name(STAND_INS[kind])(directory)


@pytest.fixture(scope="session")
def _shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Cluster]]:
    """Each kind of cluster starts when first needed, and serves this process's tests one after another."""
    started: dict[object, Cluster] = {}
    with ExitStack() as stack:

        def get(kind: str, **options: Any) -> Cluster:
            key = (kind, *options.items())
            if key not in started:
                started[key] = stack.enter_context(_make(kind, tmp_path_factory.mktemp(kind), **options))
            return started[key]

        yield get


def _lend(cluster: Cluster) -> Iterator[Any]:
    yield cluster
    cluster.reset()


@pytest.fixture
def cluster(request: pytest.FixtureRequest, _shared: Callable[..., Cluster]) -> Iterator[Cluster]:
    """Real Slurm, then each stand-in. Narrow it with `@pytest.mark.schedulers("lsf")`."""
    yield from _lend(_shared(request.param))


@pytest.fixture
def slurm(_shared: Callable[..., Cluster]) -> Iterator[SlurmCluster]:
    """Real Slurm with no accounting."""
    yield from _lend(_shared("slurm"))


@pytest.fixture
def slurm_with_accounting(_shared: Callable[..., Cluster]) -> Iterator[SlurmCluster]:
    yield from _lend(_shared("slurm", accounting=True))


@pytest.fixture
def start_slurm(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Any]]:
    """A Slurm for this test alone: `start_slurm(conf=["MinJobAge=2"], accounting=True)`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(_make("slurm", tmp_path_factory.mktemp("slurm"), **options))


@pytest.fixture
def wrappers(tmp_path_factory: pytest.TempPathFactory) -> Callable[[Cluster], Wrappers]:
    """`wrappers(cluster)` gives a place for scripts ahead of that cluster's commands."""
    return lambda cluster: Wrappers(tmp_path_factory.mktemp("wrappers"), cluster.environment)
