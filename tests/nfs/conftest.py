import pytest

from tests.nfs.guest import PATIENCE, Guest, why_unavailable
from tests.support.needs import need

GUESTS = {"v3": {"version": "3", "cgroups": "v1"}, "v4.2": {"version": "4.2", "cgroups": "v2"}}


def pytest_collection_modifyitems(items):
    for item in items:
        if "guest" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(PATIENCE))


@pytest.fixture(scope="session", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in GUESTS])
def _booted(request, tmp_path_factory):
    reason = why_unavailable()
    need(not reason, str(reason))
    options = request.config.getoption("mount_options")
    with Guest(tmp_path_factory.mktemp("guest"), options=options, **GUESTS[request.param]) as guest:
        yield guest


@pytest.fixture
def guest(_booted):
    """NFS 3 with cgroups v1, then NFS 4.2 with cgroups v2."""
    _booted.begin()
    return _booted
