"""The cluster whose commands are on PATH, for checking a real site."""

import pytest

from anybatch.schedulers.registry import descriptors, open_scheduler
from anybatch.settings import Settings
from tests.support.cluster import Cluster


class SiteCluster(Cluster):
    """It is not ours: nothing is started or stopped, and no job is touched but by the id that a test was given."""

    enforces_memory = False
    keeps_history = False
    poll_interval = 5
    patience = 1800
    seconds_to_time_out = 600

    def start(self) -> None:
        chosen = Settings(scheduler=self.environment.get("ANYBATCH_SCHEDULER", "auto"))
        self.scheduler = open_scheduler(chosen, self.environment).name
        self.submit_program, self.status_program = descriptors()[self.scheduler].programs[:2]

    def stop(self) -> None:
        pass

    def reset(self) -> None:
        pass

    def stop_server(self) -> None:
        pytest.skip("the server of a real site is not ours to stop")

    def start_server(self) -> None:
        pass

    def live_jobs(self) -> list[str]:
        pytest.skip("the queue of a real site holds jobs that are not the test's")
