"""Registers `--executor anybatch`. Snakemake imports this at every start, so the work is elsewhere."""

import os
from dataclasses import field, make_dataclass
from typing import Any

from snakemake_interface_executor_plugins.executors.base import AbstractExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from anybatch.settings import declared

# Snakemake's command imports its plugins before it obeys --directory.
try:
    LAUNCHED_IN = os.getcwd()
except FileNotFoundError:
    LAUNCHED_IN = ""

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)

# All are text here, and unset by default, so that one reader judges flags, variables and files alike.
ExecutorSettings = make_dataclass(
    "ExecutorSettings",
    [
        (name, str, field(default=None, metadata={"help": about["help"].replace("%", "%%")}))
        for name, about in declared().items()
    ],
    bases=(ExecutorSettingsBase,),
    namespace={"__module__": __name__},
)


class Executor(AbstractExecutor):
    def __new__(cls, *arguments: Any) -> Any:
        from anybatch.engines.snakemake.executor import AnybatchExecutor

        return AnybatchExecutor(*arguments, launched_in=LAUNCHED_IN)
